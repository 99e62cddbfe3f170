"""Float formats, as records. A *code* is a value's bit pattern, and a *magnitude* is a code without its sign."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from simgpu.numerics.dtypes import FLOAT_DTYPES, UNSIGNED, ByFloatDtype


class Specials(Enum):
    """Which codes are not numbers."""

    IEEE = auto()  # the top exponent holds the infinities and the NaNs
    TOP_NAN = auto()  # the top magnitude is NaN; no infinity
    UNSIGNED_ZERO = auto()  # the code of -0 is the one NaN; no infinity
    NONE = auto()


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    exponent_bits: int
    fraction_bits: int
    bias: int
    specials: Specials = Specials.IEEE

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return FLOAT_DTYPES[self.name]

    @cached_property
    def code_dtype(self) -> np.dtype[Any]:
        return UNSIGNED[self.dtype.itemsize]

    @property
    def is_scale(self) -> bool:
        """E8M0 is a bare exponent: it has no sign, no zero and no subnormals."""
        return self.fraction_bits == 0

    @cached_property
    def magnitude_mask(self) -> int:
        return (1 << self.exponent_bits + self.fraction_bits) - 1

    @cached_property
    def sign_bit(self) -> int:
        return 0 if self.is_scale else self.magnitude_mask + 1

    @cached_property
    def least_exponent(self) -> int:
        """That of the least normal value."""
        return -self.bias if self.is_scale else 1 - self.bias

    @cached_property
    def largest(self) -> int:
        """The magnitude of the largest finite value."""
        reserved = {Specials.IEEE: 1 << self.fraction_bits, Specials.TOP_NAN: 1}
        return self.magnitude_mask - reserved.get(self.specials, 0)

    @cached_property
    def overflow(self) -> int:
        """The magnitude that stands for anything larger: infinity, else NaN, else the largest value."""
        return self.largest + (self.specials is not Specials.NONE)

    @cached_property
    def has_payloads(self) -> bool:
        """Whether conversions and arithmetic hand on a NaN's sign and payload. The 8-bit formats drop both."""
        return self.dtype.itemsize > 1

    @cached_property
    def quiet_bit(self) -> int:
        return 1 << self.fraction_bits - 1 if self.specials is Specials.IEEE else 0

    @cached_property
    def nan(self) -> int:
        """The NaN that the hardware makes, which is negative: 0xffc00000 in f32."""
        return self.sign_bit | self.overflow | self.quiet_bit


F64 = Format("f64", 11, 52, 1023)
F32 = Format("f32", 8, 23, 127)
F16 = Format("f16", 5, 10, 15)
BF16 = Format("bf16", 8, 7, 127)
E4M3FN = Format("f8E4M3FN", 4, 3, 7, Specials.TOP_NAN)
E5M2 = Format("f8E5M2", 5, 2, 15)
E4M3FNUZ = Format("f8E4M3FNUZ", 4, 3, 8, Specials.UNSIGNED_ZERO)
E5M2FNUZ = Format("f8E5M2FNUZ", 5, 2, 16, Specials.UNSIGNED_ZERO)
E8M0 = Format("f8E8M0FNU", 8, 0, 127, Specials.TOP_NAN)
E2M3 = Format("f6E2M3FN", 2, 3, 1, Specials.NONE)
E3M2 = Format("f6E3M2FN", 3, 2, 3, Specials.NONE)
E2M1 = Format("f4E2M1FN", 2, 1, 1, Specials.NONE)

FORMATS = ByFloatDtype(
    {each.name: each for each in (F64, F32, F16, BF16, E4M3FN, E5M2, E4M3FNUZ, E5M2FNUZ, E8M0, E2M3, E3M2, E2M1)}
)
