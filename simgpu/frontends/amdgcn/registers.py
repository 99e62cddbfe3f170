"""What the registers hold at a place in the program, in terms of SSA values.

Nothing is split, merged or packed until it is read. So a wide value stays whole, a lane mask stays an i1, a write under
EXEC costs nothing if only its own lanes read it, and a basic block has parameters only for what it needs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from simgpu.frontends.amdgcn import masks
from simgpu.frontends.amdgcn.masks import Mask
from simgpu.frontends.amdgcn.values import WORD, ValueBuilder, words
from simgpu.program import indices
from simgpu.program.packing import bit_size
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.types import I1, I32, Type

_MAX_LAYERS = 12  # of writes under different masks, before the older ones are merged


class Name(NamedTuple):
    """One register of 32 bits, or one of the bits SCC and VSKIP."""

    file: str
    number: int = 0

    @property
    def is_vector(self) -> bool:
        return self.file in ("v", "a")


SCC, VSKIP, M0 = Name("scc"), Name("vskip"), Name("m0")


def spelled(names: Sequence[Name]) -> str:
    """A run of registers, as assembly has it."""
    (file, first), last = names[0], names[-1].number
    if file in ("v", "a", "s", "ttmp"):
        return f"{file}{first}" if first == last else f"{file}[{first}:{last}]"
    return file + ("_lo", "_hi")[first] if first == last and file in ("vcc", "exec", "flat_scratch") else file


class Word(NamedTuple):
    """32 bits of a value; or, in SCC and VSKIP, an i1."""

    value: Value
    position: int = 0


class MaskWord(NamedTuple):
    """The bits of 32 of a mask's lanes."""

    mask: Mask
    position: int
    is_mask: bool = True


class Unwritten(NamedTuple):
    name: Name


@dataclass(frozen=True, eq=False, slots=True)
class Masked:
    """A vector register that was written in only some lanes."""

    lanes: Mask
    new: Cell
    old: Cell
    layers: int


class Incoming(NamedTuple):
    """What the register held on whichever path led to the join."""

    join: Join
    name: Name
    was_mask: bool  # on some path, so that it is best taken as one


Cell: TypeAlias = Word | MaskWord | Unwritten | Masked | Incoming
Cells: TypeAlias = dict[Name, Cell]  # a register that is left out is unwritten


class Need(NamedTuple):
    """What a parameter of a block stands for."""

    names: tuple[Name, ...]
    type: Type  # an i1 is a lane mask, or one of the single bits
    active_only: bool = False  # only the lanes that EXEC holds at the join matter


@dataclass(eq=False)
class Join:
    """A place where paths meet. Reading what differs between them gives its block a parameter."""

    block: BasicBlock
    exec: Mask = True
    parameters: dict[Need, Value] = field(default_factory=dict)


def words_of(value: Value) -> list[Cell]:
    return [Word(value, position) for position in range(max(bit_size(value.type) // WORD, 1))]


def is_mask(cell: Cell) -> bool:
    return isinstance(cell, MaskWord) or (isinstance(cell, Incoming) and cell.was_mask)


def seen_by(lanes: Mask, cell: Cell) -> Cell:
    """The cell, less the writes and the old contents that those lanes cannot see."""
    while isinstance(cell, Masked):
        if masks.within(lanes, cell.lanes):
            cell = cell.new
        elif masks.both(lanes, cell.lanes) is False:
            cell = cell.old
        else:
            break
    return cell


class RegisterFile(ValueBuilder):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.cells: Cells = {}
        self.unfilled: list[tuple[Join, Need]] = []  # parameters that the edges have yet to be given sources for

    def cell(self, name: Name) -> Cell:
        return self.cells.get(name) or Unwritten(name)

    def mask_names(self, file: str, number: int = 0) -> list[Name]:
        return [Name(file, number + word) for word in range(self.wave // WORD)]

    def mask_cells(self, mask: Mask) -> list[Cell]:
        if isinstance(mask, bool):
            return [Word(self.constant(-mask % (1 << WORD), I32))] * (self.wave // WORD)
        return [MaskWord(mask, word) for word in range(self.wave // WORD)]

    def put(self, name: Name, cell: Cell, lanes: Mask = True) -> None:
        if isinstance(cell, Word) and cell.value.integer is not None and cell.value.type != I1:
            # Equal constants must be one value, to be seen as equal where paths meet.
            cell = Word(self.constant((cell.value.integer >> WORD * cell.position) % (1 << WORD), I32))
        if lanes is True:
            self.cells[name] = cell
        elif lanes is not False:
            old = seen_by(masks.inverse(lanes), self.cell(name))
            layers = 1 + sum(each.layers for each in (cell, old) if isinstance(each, Masked))
            merged = Masked(lanes, cell, old, layers)
            self.cells[name] = merged if layers < _MAX_LAYERS else Word(self.gather([merged], I32))

    def gather(self, cells: Sequence[Cell], type: Type, lanes: Mask = True) -> Value:
        """The contents of some cells as one value. It is right at least in those lanes."""
        runs: list[list[Cell]] = []
        for cell in (seen_by(lanes, cell) for cell in cells):
            if runs and _continues(runs[-1][-1], cell):
                runs[-1].append(cell)
            else:
                runs.append([cell])
        if len(runs) == 1:
            return self._run(runs[0], type, lanes)
        return self.concatenate([self._run(run, words(len(run)), lanes) for run in runs], type)

    def mask_in(self, cells: Sequence[Cell]) -> Mask:
        """Of scalar registers with a bit for each lane."""
        first = cells[0]
        if isinstance(first, MaskWord) and list(cells) == self.mask_cells(first.mask):
            return first.mask
        if (whole := next((each for each in (True, False) if list(cells) == self.mask_cells(each)), None)) is not None:
            return whole
        if isinstance(first, Incoming) and all(map(_continues, cells, cells[1:])):
            return masks.of(self.parameter(first.join, Need(tuple(self.mask_names(*first.name)), I1)))
        return self.unpacked(self.gather(cells, words(len(cells))))

    def parameter(self, join: Join, need: Need) -> Value:
        if need not in join.parameters:
            join.parameters[need] = self.value(need.type)
            self.unfilled.append((join, need))
        return join.parameters[need]

    def _run(self, run: list[Cell], type: Type, lanes: Mask) -> Value:
        first, cells = run[0], list[Any](run)
        match first:
            case Word():
                return first.value if type == I1 else self.part(first.value, first.position * WORD, type)
            case MaskWord():
                return self.repack(self.packed(first.mask, first.position), type)
            case Incoming():
                active_only = first.name.is_vector and masks.within(lanes, first.join.exec)
                return self.parameter(first.join, Need(tuple(cell.name for cell in cells), type, active_only))
            case Unwritten():
                reason = f"nothing has been written to {spelled([cell.name for cell in cells])} in those lanes"
                return self.once((*run, type), partial(self.undef, type, reason, kind="uninitialized"))
            case Masked():
                return self.repack(self.once((*run, lanes), partial(self._merged, cells, type, lanes)), type)

    def _merged(self, run: list[Masked], type: Type, lanes: Mask) -> Value:
        written = run[0].lanes
        new = self.gather([cell.new for cell in run], type, masks.both(lanes, written))
        old = self.gather([cell.old for cell in run], type, masks.both(lanes, masks.inverse(written)))
        return indices.select(self, self.lanes_of(written), new, old)


def _continues(cell: Cell, following: Cell) -> bool:
    """Whether the two are best read as one."""
    if isinstance(cell, Word):
        return following == Word(cell.value, cell.position + 1)
    if isinstance(cell, Masked):
        return isinstance(following, Masked) and following.lanes == cell.lanes
    if isinstance(cell, Incoming):
        return isinstance(following, Incoming) and following.join is cell.join and _are_adjacent(cell, following)
    return isinstance(cell, Unwritten) and isinstance(following, Unwritten) and _are_adjacent(cell, following)


def _are_adjacent(cell: Incoming | Unwritten, following: Incoming | Unwritten) -> bool:
    return following.name == (cell.name.file, cell.name.number + 1)
