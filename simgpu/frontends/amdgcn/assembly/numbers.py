"""Whether a number becomes an inline constant or a literal, and with which bits. The choices are LLVM's."""

import struct
from functools import cache

import numpy as np

from simgpu.frontends.amdgcn.constants import WIDE, inline_constants
from simgpu.numerics.formats import BF16, F16, F32

_HALVES = ("b16", "f16", "bf16")
_RECIPROCAL_OF_TWO_PI = 248  # its code


def bits_of(value: int | float, type: str, *, absolute: bool = False, negated: bool = False) -> int | None:
    """At the width of the type. None if it does not fit."""
    width = 64 if type in WIDE else 16 if type in _HALVES else 32
    if isinstance(value, float):
        return _float_bits((abs(value) if absolute else value) * (-1.0 if negated else 1.0), type)
    if not -(1 << width - 1) <= value < 1 << width:
        return None
    if absolute or negated:
        sign = 1 << width - 1
        return (value % (1 << width) & ~(sign * absolute)) ^ sign * negated
    return value % (1 << (32 if type == "b16" else width))  # whose constants are those of 32 bits


def inline_code(bits: int, type: str) -> int | None:
    """An f64 may be given by its high word."""
    codes = _codes(type)
    return codes.get(bits, codes.get(bits << 32) if type == "f64" else None)


def literal_of(bits: int, type: str, *, is_float: bool) -> int | None:
    """An f64 keeps its high word. An integer that is given for one is that word."""
    if type not in WIDE:
        return bits
    if is_float:
        return bits >> 32 if type == "f64" else None
    return bits % 2**32 if bits < 2**32 or bits >= 2**64 - 2**31 else None


@cache
def _codes(type: str) -> dict[int, int]:
    modulus = 2**16 if type in ("f16", "bf16") else 2**64
    return {bits % modulus: code for code, bits in inline_constants(type).items()}


def _float_bits(value: float, type: str) -> int | None:
    """It may be rounded, but may not overflow or underflow."""
    if type in WIDE:
        return int.from_bytes(struct.pack("<d", value), "little")
    if type.endswith("bf16") and round(value, 4) == 0.1592:  # which the hardware truncates
        return inline_constants(type)[_RECIPROCAL_OF_TWO_PI]
    if type == "b16" and _float_bits(value, "f16") is None:  # though it gets the bits of the f32
        return None
    format = BF16 if type.endswith("bf16") else F16 if type.endswith("f16") else F32
    with np.errstate(all="ignore"):
        rounded = np.array(value).astype(format.dtype)
    size = abs(float(rounded))
    if size != abs(value) and not 2.0**format.least_exponent <= size < np.inf:
        return None
    return int(rounded.view(f"u{rounded.itemsize}"))
