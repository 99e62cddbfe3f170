"""Judges what an instruction takes from inactive lanes, as IR does. No value changes: some are only marked undefined.

In IR an inactive lane has no value. Its register has one, which whole-wave code sets on purpose. So the lane counts as
undefined only where the register's latest write left it out, and nothing suggests that its old contents were meant.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from simgpu.frontends.amdgcn import masks
from simgpu.frontends.amdgcn.instruction import Instruction, Operand, Register
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.masks import Mask
from simgpu.frontends.amdgcn.registers import Cell, Masked, Unwritten, Word, seen_by, words_of
from simgpu.frontends.amdgcn.values import WORD, words
from simgpu.hardware.lanes import FROM_INACTIVE_LANE, INACTIVE_LANES, WHOLE_WAVE_ADVICE
from simgpu.program import indices
from simgpu.program.conditions import is_true
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import I32


@dataclass
class _Returned:
    """A function restores only the active lanes of the registers that it borrows. The others are still the caller's."""

    cells: set[Masked] = field(default_factory=set)


def note_return(build: Lifter) -> None:
    build.state(_Returned).cells.update(cell for cell in build.cells.values() if isinstance(cell, Masked))


def require_whole_wave(build: Lifter, instruction: Instruction) -> None:
    """A wave with no active lane is only passing through, since compilers do not branch round short code."""

    def require() -> None:
        is_idle = masks.inverse(masks.of(build.any_lane(build.exec)))
        message = f"it runs {instruction.mnemonic} while EXEC leaves out some of the wave's lanes"
        holds = build.lanes_of(masks.either(build.exec, is_idle))
        build.require(holds, kind=INACTIVE_LANES, message=message, advice=WHOLE_WAVE_ADVICE)

    if build.observed and build.exec is not True:
        build.once((require_whole_wave, build.exec), require)


def fetched(build: Lifter, operand: Operand, index: Value | None = None) -> Value:
    """All the lanes of a register, for an instruction that reads them whether or not they are active."""
    (cell, *_), active = build.cells_of(operand, index), build.exec
    if (
        build.observed
        and isinstance(cell, Masked)
        and active is not False
        and masks.within(active, cell.lanes)
        and not _is_constant(cell.old)
        and cell not in build.state(_Returned).cells
    ):
        new, old = build.gather([cell.new], I32, cell.lanes), _bits(build, [cell.old], masks.inverse(cell.lanes))
        return _spoiled(build, indices.select(build, build.lanes_of(cell.lanes), new, old), masks.inverse(cell.lanes))
    return build.gather([cell], I32)


def has_own_old(build: Lifter, instruction: Instruction) -> bool:
    """Whether what its destination holds is a fallback, for the lanes whose source is inactive.

    It is none if it was never written, or if it is the very value that is moved. But `x + moved(x)` falls back to x.
    """
    result, source, *others = (each for each in instruction.operands if each.role != "sdst")
    if not isinstance(result, Register) or result.role != "vdst" or build.width_of(result) < WORD:
        return True
    old, moved, *rest = (
        [seen_by(build.exec, build.cell(name)) for name in build.names_of(each)] if isinstance(each, Register) else []
        for each in (result, source, *others)
    )
    is_moved = old == moved and old not in rest and not _is_constant(old[0]) and "mac" not in instruction.mnemonic
    return not (is_moved or isinstance(old[0], Unwritten))


def leave_undefined(build: Lifter, register: Operand, lanes: Mask) -> None:
    """In those lanes, which wanted something of an inactive one. They keep their bits."""
    assert isinstance(register, Register)
    if build.observed and lanes is not False:
        old = _bits(build, [build.cell(name) for name in build.names_of(register)], lanes)
        build.write_cells(register, words_of(_spoiled(build, old, lanes)), lanes=lanes)


def _bits(build: Lifter, cells: Sequence[Cell], lanes: Mask) -> Value:
    """What was never written is plain zeros here, so that the inactive lane gets the blame."""
    zero, seen = Word(build.constant(0, I32)), (seen_by(lanes, cell) for cell in cells)
    return build.gather([zero if isinstance(cell, Unwritten) else cell for cell in seen], words(len(cells)), lanes)


def _spoiled(build: Lifter, value: Value, lanes: Mask) -> Value:
    undefined = Undefined(is_true(1), FROM_INACTIVE_LANE, INACTIVE_LANES)
    return build.promise(value, undefined, build.lanes_of(lanes))


def _is_constant(cell: Cell) -> bool:
    return isinstance(cell, Word) and cell.value.integer is not None
