"""A wave's MODE register. It is a constant wherever it is read: code that runs under two modes is translated twice."""

from typing import NamedTuple

from simgpu.numerics.rounding import Rounding
from simgpu.program.floats import Flushing
from simgpu.program.types import BF16, F32, Type, element_of

_ROUNDINGS = (Rounding.NEAREST_EVEN, Rounding.UPWARD, Rounding.DOWNWARD, Rounding.TOWARD_ZERO)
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
INDEXED_OPERANDS = Field(32, 4)  # not the hardware's: bits 15:12 of M0, while GPR indexing is on


class ModeRegister(NamedTuple):
    bits: int

    def rounding(self, type: Type) -> Rounding:
        return _ROUNDINGS[ROUND.of(self.bits) >> _place_of(type) & 3]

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


def _place_of(type: Type) -> int:
    """f32 has the low two bits of each field; f16 and f64 share the others."""
    return 0 if element_of(type) in (F32, BF16) else 2
