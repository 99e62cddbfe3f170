"""Moves, selections and swaps within a lane."""

from dataclasses import replace

from simgpu.errors import InputError
from simgpu.frontends.amdgcn.instruction import Instruction, Register
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.vector.forms import each, vector, with_operands
from simgpu.frontends.amdgcn.meanings.vector.operands import Operands
from simgpu.frontends.amdgcn.registers import M0
from simgpu.frontends.amdgcn.registry import meaning
from simgpu.frontends.amdgcn.terms import Bit, Unsigned
from simgpu.program.ssa import Value
from simgpu.program.types import I32


@meaning("v_nop", "v_clrexcp", "v_pipeflush")
def nop(build: Lifter, instruction: Instruction) -> None:
    """Exception flags are not kept, so there are none to clear."""


@with_operands(*each("v_mov_{}", "b16 b32 b64"), *each("v_accvgpr_{}_b32", "read write mov"))
def mov(build: Lifter, operands: Operands) -> None:
    (result,), (source,) = operands.results, operands.sources
    if operands.instruction.extension or source.type == "b16" or source.abs or source.neg:
        operands.give(result, operands.term(Unsigned, source))
    else:
        build.copy(result, source)


@with_operands("v_pk_mov_b32")
def pk_mov(build: Lifter, operands: Operands) -> None:
    """Each source gives one register, which `op_sel` picks."""
    first, second = operands.sources
    if operands.instruction.modifier("neg_lo") or operands.instruction.modifier("neg_hi"):
        raise InputError("its neg_lo and neg_hi are not modelled")
    cells = build.cells_of(first)[operands.flag("op_sel", 0)], build.cells_of(second)[operands.flag("op_sel", 1)]
    build.write_cells(operands.results[0], cells)


@vector("v_cndmask_b16", "v_cndmask_b32")
def cndmask(a: Unsigned, b: Unsigned, mask: Bit) -> Unsigned:
    return mask.where(b, a)


@with_operands("v_swap_b16", "v_swap_b32")
def swap(build: Lifter, operands: Operands) -> None:
    first, second = operands.instruction.operands
    assert isinstance(first, Register) and isinstance(second, Register)
    a, b = Unsigned.read(build, first), Unsigned.read(build, second)
    if first.number != second.number:
        b.write(first)
        a.write(second)
    elif first.half != second.half:  # two writes to one register would each keep the old other half
        halves = (b, a) if second.half else (a, b)
        operands.write_halves(replace(first, type="b32", half=None), *(half.value for half in halves))


# With M0 added to the numbers of registers


def _offsets(build: Lifter, operands: Operands) -> tuple[Value | None, Value | None]:
    """For the source and for the destination."""
    m0 = Unsigned(build, build.read_named(M0))
    kind = operands.instruction.mnemonic.split("_")[1]
    if kind == "swaprel" or "_2_" in operands.instruction.mnemonic:
        return m0.low(10).value, (m0 >> 16).low(10).value
    return None if kind == "movreld" else m0.value, None if kind == "movrels" else m0.value


@with_operands(*each("v_{}_b32", "movreld movrels movrelsd movrelsd_2"))
def movrel(build: Lifter, operands: Operands) -> None:
    source, destination = _offsets(build, operands)
    operands.write(operands.results[0], operands.read(operands.sources[0], I32, source), destination)


@with_operands("v_swaprel_b32")
def swaprel(build: Lifter, operands: Operands) -> None:
    (first, second), (source, destination) = operands.instruction.operands, _offsets(build, operands)
    build.write(first, build.read(second, I32, index=source), index=destination)
    build.write(second, build.read(first, I32, index=destination), index=source)
