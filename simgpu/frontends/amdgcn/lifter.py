"""The builder that the meanings of instructions are written on: it reads and writes their operands.

All lanes of a wave stay together, and EXEC is a value. A pure step computes in every lane, and a write to a vector
register keeps the old contents where EXEC is clear. Writes take effect when the instruction ends, so every read sees
the registers as they were before it.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.amdgcn import masks
from simgpu.frontends.amdgcn.allocation import NAMEABLE, shortage
from simgpu.frontends.amdgcn.instruction import Constant, Immediate, Operand, Register
from simgpu.frontends.amdgcn.masks import Mask
from simgpu.frontends.amdgcn.mode import GPR_INDEXING, INDEXED_OPERANDS, M0_INDEX, M0_OPERANDS, ModeRegister
from simgpu.frontends.amdgcn.printer import register_name
from simgpu.frontends.amdgcn.registers import M0, SCC, VSKIP, Cell, Name, RegisterFile, Word, spelled, words_of
from simgpu.frontends.amdgcn.values import WORD
from simgpu.hardware.mode import Mode, nan_rules
from simgpu.numerics.dtypes import Array
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import bit_size
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import F16, F32, I1, I16, I32, IntegerType, Type, VectorType, width_of
from simgpu.program.values import THREAD_AXES

_MAX_MASK_SIZE = 24  # decisions; a larger mask is taken as a condition in its own right


class Lifter(RegisterFile):
    def __init__(self, *arguments: Any, traced: bool = False, observed: bool = False, **options: Any) -> None:
        super().__init__(*arguments, observed=observed or traced, **options)
        self.address = 0  # of the instruction
        self.exec: Mask = True  # the lanes that a vector instruction works in: none while VSKIP is set
        self.outcome: Value | None = None  # of a branch, a jump or a write to MODE: it chooses where the wave goes
        self.register_counts = NAMEABLE  # by file: how many the wave has
        self.first_agpr: int | None = None  # where both kinds share a file: the VGPR that is a0
        self.indices: dict[str, Value] = {}  # by role: what the latest instruction added to its registers' numbers
        self.written: list[list[Name]] = []  # by the latest instruction
        self.traced = traced
        self._mode = ModeRegister(0)
        self._writes: list[tuple[list[Name], Sequence[Cell], Mask]] = []

    @property
    def mode(self) -> ModeRegister:
        return self._mode

    @mode.setter
    def mode(self, mode: ModeRegister) -> None:
        self._mode, shared = mode, self.state(Mode)
        shared.single, shared.half_and_double = mode.flushing(F32), mode.flushing(F16)
        shared.single_rounding, shared.half_and_double_rounding = mode.rounding(F32), mode.rounding(F16)
        shared.fp16_overflow, shared.nans = mode.fp16_overflow, nan_rules(self.target, ieee=mode.ieee)

    # EXEC

    def named(self, file: str) -> Register:
        """`exec` or `vcc`, as wide as the wave, for an instruction that does not list it."""
        return Register(role=file, type="mask", file=file, count=self.wave // WORD)

    def active(self) -> Value:
        """EXEC, as an i1 whose lane axis is whole. It is what `hardware` takes for the active lanes."""
        everywhere = self.once("everywhere", lambda: self.constant_array(np.ones((1, 1, self.wave), bool), I1))
        if self.exec is True:
            return everywhere
        lanes = self.lanes_of(self.exec)
        return self.once((lanes, everywhere), lambda: self.elementwise(Opcode.BOTH, lanes, everywhere))

    def under_exec(self) -> AbstractContextManager[None]:
        """For steps that have effects or that checks judge by their lanes: accesses, matrix instructions, refusals."""
        return self.predicated(None if self.exec is True else self.lanes_of(self.exec))

    # Reading. No modifier is applied.

    def read(self, operand: Operand, type: Type, *, all_lanes: bool = False, index: Value | None = None) -> Value:
        """The operand's bits as that type; of a 16-bit type, the half that it names.

        Inactive lanes may hold anything, unless `all_lanes` is set. `index` is added to the register's number.
        """
        size = bit_size(type)
        if isinstance(operand, Constant | Immediate):
            return self._constant(operand, type)
        lanes, cells = True if all_lanes else self.exec, self.cells_of(operand, index)
        if size < WORD:
            return self.part(self.gather(cells[:1], I32, lanes), I16.width * (operand.half or 0), type)
        if size > WORD * len(cells):
            raise InputError(f"its {operand.role} has {WORD * len(cells)} bits, but {size} are needed")
        return self.gather(cells[: size // WORD], type, lanes)

    def read_mask(self, operand: Operand) -> Mask:
        """A bit for each lane, whatever EXEC is."""
        return self.mask_in(self.cells_of(operand)[: self.wave // WORD])

    def read_named(self, name: Name) -> Value:
        """SCC as an i1, or a register such as M0 as an i32."""
        return self.gather([self.cell(name)], I1 if name in (SCC, VSKIP) else I32)

    def cells_of(self, operand: Operand, index: Value | None = None) -> list[Cell]:
        if not isinstance(operand, Register):
            return words_of(self._constant(operand, IntegerType(max(self.width_of(operand), WORD))))
        if operand.file in ("null", "scc", "vccz", "execz"):
            bit = indices.resize(self, self._single_bit(operand.file), I32)
            return [
                Word(bit),
                *[Word(self.constant(0, I32))] * (max(self.width_of(operand) // WORD, operand.count) - 1),
            ]
        if operand.file in ("lds_direct", "pops_exiting_wave_id"):
            raise InputError(f"{operand.file} is for graphics, which is not modelled")
        index = self._index(operand, index)
        self._require_allocated(operand, self.exec if operand.file in "va" else True, "reads")
        if index is not None and index.integer not in range(self._reach(operand)):
            return words_of(self._indexed(operand, index))
        return [self.cell(name) for name in self.names_of(operand, index.integer or 0 if index else 0)]

    def names_of(self, register: Register, index: int = 0) -> list[Name]:
        is_aperture = register.file.endswith(("_base", "_limit"))
        count = max(self.width_of(register) // WORD, 1) if is_aperture else register.count
        numbers = range(register.number + index, register.number + index + count)
        if register.file == "v" and self.first_agpr is not None and numbers[-1] >= self.first_agpr:
            return [Name("v", n) if n < self.first_agpr else Name("a", n - self.first_agpr) for n in numbers]
        return [Name(register.file, number) for number in numbers]

    def spelling_of(self, register: Register) -> str:
        """For a message."""
        return register_name(register)

    def width_of(self, operand: Operand) -> int:
        """In bits. A packed operand counts whole."""
        if operand.type == "mask":
            return self.wave
        return int(operand.type.lstrip("pk_bfi")) * (2 if operand.type.startswith("pk_") else 1)

    # Writing

    def write(self, operand: Operand, value: Value, *, lanes: Mask | None = None, index: Value | None = None) -> None:
        """A vector register is written in the active lanes, or in `lanes`. A scalar one takes a uniform value.

        A 16-bit value goes into the half that the operand names, and the other half is kept. It is zeroed in a scalar
        register, and on gfx9 where the instruction names no half.
        """
        assert isinstance(operand, Register)
        if bit_size(value.type) == I16.width:
            keeps = operand.file in "va" and (operand.half is not None or self.target.major >= 10)
            halves = [self.constant(0, I16)] * 2
            if keeps:
                old = self.read(operand, I32, all_lanes=lanes is not None, index=index)
                halves[1 - (operand.half or 0)] = self.part(old, 0 if operand.half else I16.width, I16)
            halves[operand.half or 0] = value
            value = self.concatenate(halves, I32)
        self.write_cells(operand, words_of(value), lanes=lanes, index=index)

    def write_mask(self, operand: Operand, mask: Mask) -> None:
        """In all lanes. A compare or a carry gives `masks.both(masks.of(condition), build.exec)`."""
        if masks.size(mask) > _MAX_MASK_SIZE:
            mask = masks.of(self.lanes_of(mask))
        self.write_cells(operand, self.mask_cells(mask))

    def write_named(self, name: Name, value: Value) -> None:
        self._writes.append(([name], [Word(value)], True))

    def copy(self, destination: Operand, source: Operand) -> None:
        """A move of whole registers, which takes no step."""
        self.write_cells(destination, self.cells_of(source))

    def write_cells(
        self, operand: Operand, cells: Sequence[Cell], *, lanes: Mask | None = None, index: Value | None = None
    ) -> None:
        assert isinstance(operand, Register)
        if operand.file == "null":
            return
        if len(cells) != operand.count:
            raise InputError(f"its {operand.role} has {operand.count} registers, but it writes {len(cells)}")
        lanes = True if operand.file not in "va" else self.exec if lanes is None else lanes
        index = self._index(operand, index)
        self._require_allocated(operand, lanes, "writes", index)
        if index is None or index.integer is not None:
            self._writes.append((self.names_of(operand, index.integer or 0 if index else 0), cells, lanes))
            return
        for number in range(self._reach(operand)):
            chosen = masks.of(self.elementwise(Opcode.ICMP, index, self.constant(number, I32), type=I1, immediate="eq"))
            self._writes.append((self.names_of(operand, number), cells, masks.both(lanes, chosen)))

    # Between instructions

    def end_instruction(self, *, is_vector: bool = False) -> None:
        """Makes its writes take effect."""
        writes, self._writes = self._writes, []
        self.written = [names for names, _, _ in writes]
        skipping = self.skipping if is_vector else False
        for names, cells, lanes in writes:
            for name, cell in zip(names, cells):
                self.put(name, cell, masks.both(lanes, masks.inverse(skipping)))
        if any(names[0].file in ("exec", VSKIP.file) for names, _, _ in writes):
            self.refresh_exec()

    def abandon_instruction(self) -> None:
        self._writes.clear()

    @property
    def skipping(self) -> Mask:
        """All lanes of the waves in which VSKIP is set."""
        cell = self.cells.get(VSKIP)
        if cell is None or (isinstance(cell, Word) and cell.value.integer == 0):
            return False
        return masks.of(self.read_named(VSKIP))

    def refresh_exec(self) -> None:
        lanes = self.read_mask(self.named("exec"))
        self.cells.update(zip(self.mask_names("exec"), self.mask_cells(lanes)))
        self.exec = masks.both(lanes, masks.inverse(self.skipping))

    def _constant(self, operand: Operand, type: Type) -> Value:
        assert isinstance(operand, Constant | Immediate)
        bits, size = operand.bits if isinstance(operand, Constant) else operand.value, bit_size(type)
        if size > 2 * WORD:  # a run of registers, all of which hold the constant
            width = max(width_of(type), WORD)
            return self.repack(self.constant(bits, VectorType((size // width,), IntegerType(width))), type)
        shift = I16.width * (operand.half or 0) if size < WORD else 0
        return self.repack(self.constant((bits >> shift) % (1 << size), IntegerType(size)), type)

    def _single_bit(self, file: str) -> Value:
        if file in ("null", "scc"):
            return self.constant(0, I1) if file == "null" else self.read_named(SCC)
        return indices.negated(self, self.any_lane(self.read_mask(self.named(file.removesuffix("z")))))

    def _index(self, operand: Register, index: Value | None) -> Value | None:
        if index is None and operand.file in "va" and GPR_INDEXING.of(self.mode.bits):
            m0 = self.read_named(M0)
            index = self.once((m0, self.mode), lambda: self._gpr_index(m0))
            index = index if self.mode.indexes(operand.role) else None
        if index is not None:
            if operand.file not in self.register_counts:
                raise InputError(f"indexing from {operand.file} is not modelled")
            self.indices[operand.role] = index
        return index

    def _reach(self, register: Register) -> int:
        """How many indices, from 0 on, leave it among the wave's registers."""
        return self.register_counts[register.file] - register.number - register.count + 1

    def _require_allocated(self, register: Register, lanes: Mask, verb: str, index: Value | None = None) -> None:
        """A read by an index needs no such care: compilers make those on speculation, so it is only undefined."""
        if register.file not in NAMEABLE or (self._reach(register) > 0 and index is None):
            return
        index, reach = index or self.constant(0, I32), self.constant(max(self._reach(register), 0), I32)
        what = spelled([Name(register.file, register.number + each) for each in range(register.count)])
        what += " plus an index that leads too far" * (index.integer != 0)
        message = f"it {verb} {what}, but {shortage(register.file, self.register_counts[register.file])}"
        with self.predicated(None if lanes is True else self.lanes_of(lanes)):
            self.require(indices.compare(self, "ult", index, reach), kind="out-of-bounds", message=message)

    def _gpr_index(self, m0: Value) -> Value:
        index, operands = (
            self.elementwise(Opcode.AND, m0, self.constant(field.set(0, -1), I32)) for field in (M0_INDEX, M0_OPERANDS)
        )
        expected = self.constant(M0_OPERANDS.set(0, INDEXED_OPERANDS.of(self.mode.bits)), I32)
        cause = "choosing the operands of GPR indexing by a write to M0 is not modelled"
        self.refuse(cause, indices.compare(self, "ne", operands, expected))
        return index

    def _indexed(self, operand: Register, index: Value) -> Value:
        """The registers that an index picks as the kernel runs."""
        count, reach = operand.count, self.register_counts[operand.file] - operand.number
        names = [self.names_of(operand, number)[0] for number in range(max(reach, count))]
        candidates = self.gather([self.cell(name) for name in names], VectorType((len(names),), I32))

        def pick(registers: Array, indices: Array) -> Array:
            places = np.minimum(indices, len(names) - count)[..., None] + np.arange(count)
            return np.take_along_axis(registers, places.astype(np.intp), axis=THREAD_AXES)

        outside = Undefined(lambda _, indices: indices > len(names) - count, "the index leads past the last register")
        return self.move(pick, candidates, controls=[index], type=VectorType((count,), I32), undefined=outside)
