"""Lifts one statement into its host's program.

The host's lanes part and meet by themselves, so only some lanes of a wave may be here. They are the statement's EXEC.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any

from simgpu.frontends.amdgcn import masks, mode
from simgpu.frontends.amdgcn.assembly.operands import Registers
from simgpu.frontends.amdgcn.inline.constraints import names_in
from simgpu.frontends.amdgcn.inline.declarations import Declarations
from simgpu.frontends.amdgcn.inline.statement import Statement
from simgpu.frontends.amdgcn.instruction import Operand, Register
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.masks import Mask
from simgpu.frontends.amdgcn.memories import Memories
from simgpu.frontends.amdgcn.registers import SCC, VSKIP, Cell, MaskWord, Name, Unwritten, Word, words_of
from simgpu.frontends.amdgcn.values import WORD, words
from simgpu.hardware import pointers
from simgpu.hardware.mode import Mode
from simgpu.program import indices
from simgpu.program.buffers import NULL_ID, Space
from simgpu.program.builder import Builder
from simgpu.program.location import Location
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import bit_size
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.types import I1, I32, IntegerType, Type
from simgpu.program.values import Pointer


class _Guest(Builder):
    """Builds in another builder's program, from a basic block of its own that nothing leads to yet."""

    def __init__(self, host: Builder, **_: Any) -> None:
        vars(self).update(vars(host))
        self.block = self.entry_block = BasicBlock(parameters=[], operations=host.block.operations)
        self.predicate = None
        self._states = self._states | {Mode: copy(host.state(Mode)), Memories: Memories()}


class InlineLifter(Lifter, _Guest):
    def __init__(
        self,
        host: Builder,
        statement: Statement,
        declarations: Declarations,
        running: Value,
        types: Sequence[Type],
        lds_start: Callable[[], Pointer | None],
    ) -> None:
        """`running` holds in the lanes that are here. `types` are those of the outputs."""
        super().__init__(host)
        self.last: BasicBlock | None = None  # in which the statement ends, if it does. Its exit stands for what follows
        self.results: list[Value] = []
        self.left: dict[Name, Value] = {}  # in the registers that it names
        self.declarations = declarations
        self._statement, self._types, self._lds_start = statement, types, lds_start
        self._location, self._mnemonic = host.location, ""
        self._running, self._lanes = running, masks.of(running)
        self._has_branches = any(each.mnemonic.startswith("s_cbranch") for each in statement.instructions)
        self.address, self.mode = statement.start, mode.ModeRegister(mode.bits_of(host.state(Mode), self.target))
        self._first_mode = self.mode
        self.state(Memories).resolve = self._short_pointer
        self.cells = {Name("exec", 1): Word(self.constant(0, I32)), VSKIP: Word(self.constant(0, I1))}
        self.cells.update(zip(self.mask_names("exec"), self.mask_cells(self._lanes)))
        self.refresh_exec()

    @property
    def location(self) -> Location:
        """All its steps belong to the host's operation."""
        return self._location

    @location.setter
    def location(self, location: Location) -> None:
        self._mnemonic = "" if location is self._location else location.name

    def refuse(self, cause: str, where: Value | None = None) -> None:
        super().refuse(f"{self._mnemonic}: {cause}" if self._mnemonic else cause, where)

    # The start and the end

    def start(self, inputs: Mapping[int, Value], kept: Mapping[Name, Value]) -> None:
        """`inputs` are by the operand's number, and `kept` is what earlier statements have left."""
        for name, value in kept.items():
            self._hold(name, Word(value))
        for number, place in enumerate(self._statement.places):
            if isinstance(place, Registers) and place.file != "exec":
                cells = self._cells_for(inputs[number], place, number) if number in inputs else None
                for position, name in enumerate(names_in(place)):
                    self.cells[name] = Unwritten(Name(f"operand ${number}", position))
                    if cells:
                        self._hold(name, cells[position])

    def exit(self, results: Sequence[Value] = ()) -> None:
        if self.address == self._statement.end:
            self._mnemonic = ""
            if self.mode == self._first_mode:
                self._conclude()
            else:
                self.refuse("it leaves MODE changed for the code after it, which is not modelled")
        super().exit()

    def _conclude(self) -> None:
        if (dropped := masks.both(self._lanes, masks.inverse(self.exec))) is not False:
            self.refuse("it leaves EXEC changed for the code after it, which is not modelled", self.lanes_of(dropped))
        places = self._statement.places
        self.results = [
            self._result(place, type) for place, type in zip(places, self._types) if not isinstance(place, str)
        ]
        self.left = {name: self._word_in(name) for name in self.declarations.leaves}
        self.last = self.block

    def _hold(self, name: Name, cell: Cell) -> None:
        super().put(name, cell, self._lanes if name.is_vector else True)

    def _word_in(self, name: Name) -> Value:
        return self.gather([self.cell(name)], I1 if name == SCC else I32, self._lanes)

    def _cells_for(self, value: Value, place: Registers, number: int) -> list[Cell]:
        if place.file == "scc":
            return [Word(self._uniform(indices.resize(self, value, I1), number))]
        if value.type == I1 and place.file not in "va":
            return self.mask_cells(masks.both(masks.of(value), self._lanes))
        if value.type == I1:
            value = indices.resize(self, value, I32)
        if spare := -bit_size(value.type) % WORD:
            padding = self.undef(IntegerType(spare), f"operand ${number} does not fill its register", "uninitialized")
        else:
            padding = None
        if place.file not in "va":
            value = self._uniform(value, number)
        return words_of(self.concatenate([value, padding], words(place.count)) if padding else value)

    def _uniform(self, value: Value, number: int) -> Value:
        """For a value that differs by lane, LLVM's backend passes a VGPR, or in some versions the first lane's."""
        first = self._first_lane(value)
        if first is not value:
            size = bit_size(value.type)
            bits = words(size // WORD) if not size % WORD else IntegerType(size)
            differs = indices.compare(self, "ne", self.repack(first, bits), self.repack(value, bits))
            if differs.shape:
                differs = self.reduce(lambda parts: parts.any(axis=-1), differs, type=I1)
            cause = f"operand ${number} is for a scalar register, but it differs by lane: use readfirstlane"
            self.refuse(cause, differs)
        return first

    def _result(self, place: Registers, type: Type) -> Value:
        names = names_in(place)
        if place.file == "scc":
            return indices.resize(self, self._word_in(SCC), type)
        if type == I1 and place.file in "va":
            return indices.resize(self, self._word_in(names[0]), I1)
        cells = [self.cell(name) for name in names]
        if type == I1:
            return self.lanes_of(self.mask_in(cells))
        if bit_size(type) % WORD:
            return self.part(self.gather(cells, words(len(cells)), self._lanes), 0, type)
        return self.gather(cells, type, self._lanes)

    # Registers

    def cells_of(self, operand: Operand, index: Value | None = None) -> list[Cell]:
        if isinstance(operand, Register):
            for name in self.names_of(operand):
                self.declarations.read(name, is_source=not operand.role.endswith("dst"))
        return super().cells_of(operand, index)

    def spelling_of(self, register: Register) -> str:
        for number, place in enumerate(self._statement.places):
            if isinstance(place, Registers) and Name(register.file, register.number) in names_in(place):
                return f"${number}"
        return super().spelling_of(register)

    def read_named(self, name: Name) -> Value:
        self.declarations.read(name)
        return super().read_named(name)

    def put(self, name: Name, cell: Cell, lanes: Mask = True) -> None:
        self.declarations.write(name)
        if isinstance(cell, MaskWord) and self._may_be_stale(name):
            cell = Word(self.gather([cell], I32))
        super().put(name, cell, lanes)

    def cell(self, name: Name) -> Cell:
        cell = super().cell(name)
        if not self._may_be_stale(name) or isinstance(cell, Unwritten):
            return cell
        return Word(self._first_lane(self.gather([cell], I1 if name in (SCC, VSKIP) else I32)))

    def _may_be_stale(self, name: Name) -> bool:
        """Where waves meet after a branch, only the lanes that are here keep their values. So a scalar is theirs."""
        return self._has_branches and not name.is_vector and name.file != "exec"

    def _first_lane(self, value: Value) -> Value:
        contents = value.late if value.constant is None else value.constant
        if contents is not None and contents.shape[2] == 1:
            return value
        return self.move(Opcode.FIRST_LANE, value, type=value.type, controls=[self._running], across_lanes=True)

    # EXEC

    def end_instruction(self, *, is_vector: bool = False) -> None:
        for names, cells, _ in self._writes:
            if names[0].file == "exec":
                asked = dict(self.cells) | dict(zip(names, cells))
                others = masks.both(
                    self.mask_in([asked[n] for n in self.mask_names("exec")]), masks.inverse(self._lanes)
                )
                cause = "it turns on lanes that are not running here, which is not modelled"
                self.refuse(cause, self.any_lane(others))
        if self._mnemonic.startswith(("s_store", "s_atomic", "s_buffer_store", "s_buffer_atomic")):
            is_first = masks.of(indices.compare(self, "eq", self.lane_ids(), 0))
            lacks_first = self.any_lane(masks.both(is_first, masks.inverse(self._lanes)))
            self.refuse("a scalar write is not modelled in a wave that is here without its lane 0", lacks_first)
        super().end_instruction(is_vector=is_vector)

    def refresh_exec(self) -> None:
        lanes = masks.both(self.read_mask(self.named("exec")), self._lanes)
        self.cells.update(zip(self.mask_names("exec"), self.mask_cells(lanes)))
        super().refresh_exec()

    # Memory

    def _short_pointer(self, space: Space, address: Value) -> Pointer:
        """A number that comes from no variable is an address only where the kernel has just one, which lies at 0."""
        pointer = pointers.pointer_at(self, address)
        is_bare = indices.compare(self, "eq", pointer.buffer, self.constant(NULL_ID, I32))
        if is_bare.integer == 0:
            return pointer
        if space is Space.LDS and (start := self._lds_start()):
            return pointer._replace(buffer=indices.select(self, is_bare, start.buffer, pointer.buffer))
        with self.under_exec():
            self.refuse(
                f"its {space} address comes from no variable, and only the backend knows where they lie", is_bare
            )
        return pointer
