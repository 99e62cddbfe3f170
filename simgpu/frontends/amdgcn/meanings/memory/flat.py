"""`flat_*`, `global_*` and `scratch_*`. A flat address needs no more than any other, as LDS and scratch have theirs."""

from functools import partial

from simgpu.frontends.amdgcn.instruction import Instruction, Operand
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.memory import accesses
from simgpu.frontends.amdgcn.meanings.memory.accesses import issuing, local, widened, word_or_zero
from simgpu.frontends.amdgcn.meanings.memory.widths import Width
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.hardware import lds, pointers
from simgpu.program import indices
from simgpu.program.buffers import Space
from simgpu.program.types import I16, I64, VectorType
from simgpu.program.values import Pointer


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


@meaning("global_load_tr_b128")
def load_transposed(build: Lifter, instruction: Instruction) -> None:
    pointer = _address(build, instruction, 16)
    with issuing(build, instruction, gives=True):
        loaded = lds.transpose_from_global(build, pointer, VectorType((8,), I16))
    build.write(instruction.operands[0], loaded)
