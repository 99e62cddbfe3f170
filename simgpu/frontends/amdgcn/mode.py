"""A wave's MODE register. It is a constant wherever it is read: code that runs under two modes is translated twice."""

from typing import NamedTuple

from simgpu.frontends.amdgcn.instruction import Constant, Immediate, Instruction, Operand
from simgpu.hardware.mode import ROUNDINGS, Mode
from simgpu.machine.targets import Target
from simgpu.numerics.rounding import Rounding
from simgpu.program.floats import Flushing
from simgpu.program.types import BF16, F16, F32, Type, element_of

MODE_ID = 1  # among the hardware registers
MAX_UNKNOWN_BITS = 4  # the widest field that may be set from a value that only running tells

_INDEXED_ROLES = ("src0", "src1", "src2", "vdst")


class Field(NamedTuple):
    """Some bits of a hardware register."""

    low: int
    width: int = 1

    def of(self, bits: int) -> int:
        return bits >> self.low & (1 << self.width) - 1

    def set(self, bits: int, value: int) -> int:
        ones = (1 << self.width) - 1
        return bits & ~(ones << self.low) | (value & ones) << self.low


ROUND, DENORM, DX10_CLAMP, IEEE, FP16_OVFL = Field(0, 4), Field(4, 4), Field(8), Field(9), Field(23)
GPR_INDEXING, VECTOR_SKIP = Field(27), Field(28)
M0_INDEX, M0_OPERANDS = Field(0, 8), Field(12, 4)
INDEXED_OPERANDS = Field(32, 4)  # not the hardware's: a copy of `M0_OPERANDS`, while GPR indexing is on


class ModeRegister(NamedTuple):
    bits: int

    def rounding(self, type: Type) -> Rounding:
        return ROUNDINGS[ROUND.of(self.bits) >> _place_of(type) & 3]

    def flushing(self, type: Type) -> Flushing:
        kept = DENORM.of(self.bits) >> _place_of(type)
        return Flushing(results=not kept & 2, operands=not kept & 1)

    @property
    def dx10_clamp(self) -> bool:
        """gfx12 has neither this bit nor the next."""
        return bool(DX10_CLAMP.of(self.bits))

    @property
    def ieee(self) -> bool:
        return bool(IEEE.of(self.bits))

    @property
    def fp16_overflow(self) -> bool:
        return bool(FP16_OVFL.of(self.bits))

    def indexes(self, role: str) -> bool:
        """Whether M0 is added to the number of a VGPR in that role."""
        is_on = GPR_INDEXING.of(self.bits) and role in _INDEXED_ROLES
        return bool(is_on and INDEXED_OPERANDS.of(self.bits) >> _INDEXED_ROLES.index(role) & 1)


def bits_of(mode: Mode, target: Target) -> int:
    """As a compiler sets it for code that computes so."""
    sides = (mode.single, mode.single_rounding, F32), (mode.half_and_double, mode.half_and_double_rounding, F16)
    rounds = sum(ROUNDINGS.index(rounding) << _place_of(type) for _, rounding, type in sides)
    kept = sum((2 * (not flushes.results) + (not flushes.operands)) << _place_of(type) for flushes, _, type in sides)
    bits = FP16_OVFL.set(DENORM.set(ROUND.set(0, rounds), kept), mode.fp16_overflow)
    return bits if target.major >= 12 else IEEE.set(DX10_CLAMP.set(bits, 1), 1)


def _place_of(type: Type) -> int:
    """f32 has the low two bits of each field; f16 and f64 share the others."""
    return 0 if element_of(type) in (F32, BF16) else 2


def hardware_register(instruction: Instruction) -> tuple[int, Field]:
    """The id and the bits that `hwreg(...)` names."""
    bits = immediate_of(instruction)
    return Field(0, 6).of(bits), Field(Field(6, 5).of(bits), Field(11, 5).of(bits) + 1)


def field_of(instruction: Instruction) -> Field | None:
    """That an `s_getreg` or an `s_setreg` names, if it is one of MODE."""
    id, bits = hardware_register(instruction)
    return Field(bits.low, min(bits.width, 32 - bits.low)) if id == MODE_ID else None


def written(mode: int, bits: Field, value: int) -> int:
    """VSKIP differs between waves, so it is held apart."""
    return VECTOR_SKIP.set(bits.set(mode, value), 0)


def after(instruction: Instruction, mode: int) -> int:
    """What MODE becomes, where the instruction itself says."""
    match instruction.mnemonic:
        case "s_round_mode":
            return ROUND.set(mode, immediate_of(instruction))
        case "s_denorm_mode":
            return DENORM.set(mode, immediate_of(instruction))
        case "s_setreg_imm32_b32" if bits := field_of(instruction):
            return written(mode, bits, number_in(instruction.operands[-1]))
        case "s_set_gpr_idx_on":
            return GPR_INDEXING.set(INDEXED_OPERANDS.set(mode, number_in(instruction.operands[-1])), 1)
        case "s_set_gpr_idx_mode":
            return INDEXED_OPERANDS.set(mode, immediate_of(instruction))
        case "s_set_gpr_idx_off":
            return GPR_INDEXING.set(INDEXED_OPERANDS.set(mode, 0), 0)
    return mode


def immediate_of(instruction: Instruction) -> int:
    return next(operand.value for operand in instruction.operands if isinstance(operand, Immediate))


def number_in(operand: Operand) -> int:
    assert isinstance(operand, Constant | Immediate)
    return operand.bits if isinstance(operand, Constant) else operand.value
