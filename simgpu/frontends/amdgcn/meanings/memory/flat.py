"""`flat_*`, `global_*` and `scratch_*`. A flat address needs no more than any other, as LDS and scratch have theirs."""

from functools import partial

from simgpu.frontends.amdgcn.instruction import Instruction, Operand
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.memory import accesses
from simgpu.frontends.amdgcn.meanings.memory.accesses import issuing, local, widened, word_or_zero
from simgpu.frontends.amdgcn.meanings.memory.widths import Width
from simgpu.frontends.amdgcn.registers import M0
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.frontends.amdgcn.values import WORD, words
from simgpu.hardware import lds, pointers
from simgpu.program import indices
from simgpu.program.buffers import Space
from simgpu.program.ssa import Value
from simgpu.program.types import I1, I64, IntegerType, VectorType
from simgpu.program.values import DWORD, Pointer


def pointer_in(build: Lifter, operand: Operand, *, is_flat: bool = False) -> Pointer:
    address = build.read(operand, I64)
    return build.once((address, Pointer, is_flat), partial(pointers.pointer_at, build, address, is_flat=is_flat))


def _address(build: Lifter, instruction: Instruction, size: int) -> Pointer:
    """A pair of VGPRs; or a pair of SGPRs, and an unsigned VGPR."""
    base, offset = instruction.operand("saddr"), instruction.modifier("offset")
    if base is None:
        own = pointer_in(build, accesses.operand_of(instruction, "vaddr"), is_flat=instruction.family == "FLAT")
        return pointers.moved(build, own, offset)
    start = pointers.moved(build, pointer_in(build, base), offset)
    return pointers.moved(build, start, widened(word_or_zero(build, instruction, "vaddr")))


def _address_by_lane(build: Lifter, instruction: Instruction, size: int) -> Pointer:
    start = pointer_in(build, accesses.operand_of(instruction, "saddr"))
    return pointers.moved(
        build, start, indices.linear(build, (build.lane_ids(), size), (instruction.modifier("offset"),))
    )


def _in_scratch(build: Lifter, instruction: Instruction, size: int) -> Pointer:
    uniform = word_or_zero(build, instruction, "saddr") + instruction.modifier("offset")
    return local(Space.PRIVATE, uniform + word_or_zero(build, instruction, "vaddr"))


accesses.register("flat", _address)
accesses.register("global", _address)
accesses.register("scratch", _in_scratch, atomics=False)
meaning("global_load_addtid_b32")(partial(accesses.load, _address_by_lane, Width(32)))
meaning("global_store_addtid_b32")(partial(accesses.store, _address_by_lane, Width(32)))


@meaning("global_load_tr_b64", "global_load_tr_b128")
def load_transposed(build: Lifter, instruction: Instruction) -> None:
    bits = 8 if instruction.mnemonic.endswith("b64") else 16
    pointer = _address(build, instruction, bits)
    with issuing(build, instruction, gives=True):
        loaded = lds.transpose_from_global(build, pointer, VectorType((256 // build.wave,), IntegerType(bits)))
    build.write(instruction.operands[0], loaded)


# Blocks of 32 registers, of which M0 has a bit for each that moves


def _block(build: Lifter, instruction: Instruction) -> tuple[Pointer, Value]:
    start = (_in_scratch if instruction.family == "SCRATCH" else _address)(build, instruction, DWORD)
    distances = indices.multiply(build, indices.iota(build, (WORD,), 0), DWORD)
    return pointers.moved(build, start, distances), build.repack(build.read_named(M0), VectorType((WORD,), I1))


@meaning("global_load_block", "scratch_load_block")
def load_block(build: Lifter, instruction: Instruction) -> None:
    (pointer, mask), block = _block(build, instruction), instruction.operands[0]
    with issuing(build, instruction, gives=True):
        loaded = build.load(pointer, words(WORD), mask=mask)
    build.write(block, indices.select(build, mask, loaded, build.read(block, words(WORD))))


@meaning("global_store_block", "scratch_store_block")
def store_block(build: Lifter, instruction: Instruction) -> None:
    (pointer, mask), data = _block(build, instruction), build.read(accesses.data_of(instruction), words(WORD))
    with issuing(build, instruction, gives=False):
        build.store(pointer, data, mask=mask)
