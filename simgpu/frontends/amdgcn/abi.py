"""The state that a wave starts in: what the kernel descriptor asks the hardware to put in its registers."""

from collections.abc import Iterator

from simgpu.errors import InputError
from simgpu.frontends.amdgcn import masks
from simgpu.frontends.amdgcn.allocation import allocated
from simgpu.frontends.amdgcn.descriptor import Descriptor
from simgpu.frontends.amdgcn.kernarg import DWORD, Kernarg, unmodelled
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.memories import SCRATCH_DESCRIPTOR, Memories
from simgpu.frontends.amdgcn.mode import Field, ModeRegister
from simgpu.frontends.amdgcn.module import Kernel, Module
from simgpu.frontends.amdgcn.registers import VSKIP, Cell, Name, Word, words_of
from simgpu.frontends.amdgcn.terms import Unsigned
from simgpu.hardware import ids, packets, pointers
from simgpu.program import indices
from simgpu.program.buffers import Buffer, Space
from simgpu.program.inputs import Ask, Input
from simgpu.program.types import I1, I32

DYNAMIC_STACK_BYTES = 16384  # for each lane, where the compiler could not bound the stack
MAX_SCRATCH_BYTES = 1 << 18  # for each lane
_PRELOAD_SKIP = 256  # bytes of code that load the preloaded arguments on old firmware
# A workgroup may span compute units: RDNA says so in rsrc1 (WGP_MODE), and CDNA in rsrc3 (TG_SPLIT).
_SPREADS, _SPLITS = Field(29), Field(16)


def start_wave(build: Lifter, module: Module, kernel: Kernel) -> None:
    descriptor, target = kernel.descriptor, build.target
    memories = _allocate(build, module, kernel)
    build.address = kernel.entry + _PRELOAD_SKIP * bool(descriptor.preloaded_dwords)
    build.mode = ModeRegister(descriptor.mode(target.major))
    build.register_counts = allocated(descriptor, target, build.wave)
    if target.has("unified_registers"):
        build.first_agpr = descriptor.accum_offset

    user = [
        *_user_sgprs(build, descriptor),
        *(memories.kernarg.cell_at(DWORD * n) for n in descriptor.preloaded_dwords),
    ]
    _fill(build, "s", 0, user)
    _fill(build, "s", descriptor.user_sgpr_count, [Word(each.value) for each in _system_sgprs(build, descriptor)])
    if target.major >= 12:
        x, y, z = (_word(build, ids.workgroup_id(build, axis)) for axis in range(3))
        wave = _word(build, ids.wave_id(build))
        _fill(build, "ttmp", 7, [Word(each.value) for each in (y | z << 16, wave << 25, x)])

    threads = [_word(build, ids.thread_id(build, axis)) for axis in range(min(descriptor.workitem_ids, 3))]
    if target.has("packed_thread_ids"):
        threads = [sum((each << 10 * axis for axis, each in enumerate(threads)), _word(build, 0))]
    _fill(build, "v", 0, [Word(each.value) for each in threads])

    for name, pointer in (("shared", memories.lds), ("private", memories.scratch)):
        base = Unsigned(build, pointers.address_of(build, pointer))
        _fill(build, f"{name}_base", 0, words_of(base.value))
        _fill(build, f"{name}_limit", 0, words_of((base | 0xFFFFFFFF).value))
    flat = build.constant_array(build.workgroup.thread_ids, indices.INDEX)
    _fill(build, "exec", 1, [Word(build.constant(0, I32))])
    _fill(build, "exec", 0, build.mask_cells(masks.of(indices.compare(build, "ult", flat, build.workgroup.threads))))
    build.put(VSKIP, Word(build.constant(0, I1)))
    build.refresh_exec()


def _allocate(build: Lifter, module: Module, kernel: Kernel) -> Memories:
    descriptor, target, memories = kernel.descriptor, build.target, build.state(Memories)
    lds = descriptor.lds_bytes + build.assume(Input(Ask.SHARED_BYTES))
    if lds > target.lds_bytes:
        raise InputError(f"the kernel needs {lds} bytes of LDS, but {target} has {target.lds_bytes}")
    if descriptor.scratch_bytes > MAX_SCRATCH_BYTES:
        raise InputError(f"a lane may have {MAX_SCRATCH_BYTES:,} bytes of scratch, not {descriptor.scratch_bytes:,}")
    scratch = descriptor.scratch_bytes + DYNAMIC_STACK_BYTES * descriptor.has_dynamic_stack
    memories.kernarg = Kernarg(build, kernel)
    memories.lds = build.allocate(Buffer("lds", Space.LDS, lds, (lds,)))
    memories.scratch = build.allocate(Buffer("scratch", Space.PRIVATE, scratch, (scratch,)))
    memories.unmapped = module
    memories.has_scratch_descriptor = "private_segment_buffer" in descriptor.user_sgprs
    memories.shares_cache = (
        not _SPREADS.of(descriptor.rsrc1) if target.major >= 10 else not _SPLITS.of(descriptor.rsrc3)
    )
    memories.keeps_other_half = not (target.has("sram_ecc") and module.features.get("sramecc", True))
    return memories


def _user_sgprs(build: Lifter, descriptor: Descriptor) -> Iterator[Cell]:
    for name, count in descriptor.user_sgprs.items():
        match name:
            case "private_segment_buffer":
                yield from (Word(build.constant(word, I32)) for word in SCRATCH_DESCRIPTOR)
            case "dispatch_ptr":
                lds = build.buffers[build.state(Memories).lds.buffer.integer or 0].size
                packet = packets.dispatch_packet(build, descriptor.scratch_bytes, lds)
                yield from words_of(pointers.address_of(build, packet))
            case "queue_ptr":
                yield from words_of(unmodelled(build, "the runtime's queue"))
            case "kernarg_segment_ptr":
                yield from words_of(build.state(Memories).kernarg.address)
            case "private_segment_size":
                yield Word(build.constant(descriptor.scratch_bytes, I32))
            case _:  # the dispatch's id, and the base of flat scratch
                yield from [Word(build.constant(0, I32))] * count


def _system_sgprs(build: Lifter, descriptor: Descriptor) -> Iterator[Unsigned]:
    if build.target.major < 12:
        yield from (_word(build, ids.workgroup_id(build, axis)) for axis in descriptor.workgroup_ids)
    if descriptor.has_workgroup_info:
        wave = _word(build, ids.wave_id(build))
        info = (wave == 0).where(_word(build, 1 << 31), 0) | build.workgroup.waves
        yield info | wave << 20 if build.target.major >= 10 else info
    if descriptor.has_scratch and not build.target.has("architected_scratch"):
        yield _word(build, 0)  # the wave's offset


def _word(build: Lifter, index: indices.Index) -> Unsigned:
    return Unsigned(build, indices.resize(build, indices.as_value(build, index), I32))


def _fill(build: Lifter, file: str, first: int, cells: list[Cell]) -> None:
    for number, cell in enumerate(cells, first):
        build.put(Name(file, number), cell)
