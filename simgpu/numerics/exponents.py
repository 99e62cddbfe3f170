"""Taking a float apart, classifying it, and scaling it by a power of two."""

from functools import cache

import numpy as np

from simgpu.numerics.arithmetic import apply
from simgpu.numerics.convert import convert, widen
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.numerics.formats import F64, FORMATS
from simgpu.numerics.rounding import Rounding, directed

TWO_OVER_PI_BITS = 1201  # of its fraction, in the hardware's table
# By sign, the classes of zeros, subnormals, normals, infinities, signalling NaNs and quiet NaNs.
_CLASSES = np.array([[6, 7, 8, 9, 0, 1], [5, 4, 3, 2, 0, 1]], np.uint8)


def exponent_field(values: Array) -> Array:
    """As it is encoded, so 0 for a subnormal."""
    format = FORMATS[values.dtype]
    return ((bits_of(values) & format.magnitude_mask) >> format.fraction_bits).astype(np.int32)


def significand(values: Array) -> Array:
    """From a half up to 1, as C's frexp gives it."""
    return apply(lambda wide: np.frexp(wide)[0], values)


@np.errstate(all="ignore")
def exponent(values: Array) -> Array:
    """What goes with `significand`. It is zero for an infinity or a NaN."""
    wide = widen(values)
    return np.frexp(np.where(np.isfinite(wide), wide, 0))[1].astype(np.int64)


@np.errstate(all="ignore")
def scale(values: Array, powers: Array, rounding: Rounding = Rounding.NEAREST_EVEN) -> Array:
    """Times 2 to some signed powers, rounded once."""
    format = FORMATS[values.dtype]
    enough = 2 * (format.bias + format.fraction_bits + 1)  # to take any value out of range
    powers = np.clip(powers.astype(np.int64), -enough, enough).astype(np.int32)
    wide = convert(values, np.float64)
    nearest = np.where(np.isnan(wide), wide + wide, np.ldexp(wide, powers))
    if format is not F64:
        return convert(nearest, values.dtype, rounding)
    return directed(nearest, wide - np.ldexp(nearest, -powers), rounding)


def is_of_class(values: Array, masks: Array) -> Array:
    """A mask has a bit for each class: two kinds of NaN, then from minus infinity up to plus infinity."""
    format, codes = FORMATS[values.dtype], bits_of(values)
    starts = [1, 1 << format.fraction_bits, format.overflow, format.overflow + 1, format.overflow | format.quiet_bit]
    kinds = np.searchsorted(np.array(starts, codes.dtype), codes & format.magnitude_mask, side="right")
    return masks >> _CLASSES[(codes > format.magnitude_mask).view(np.uint8), kinds] & 1 != 0


def segment_of_two_over_pi(values: Array, segments: Array) -> Array:
    """53 bits of 2/pi, from where they start to matter in the product with an f64."""
    return np.vectorize(_segment, otypes=[np.float64])(exponent_field(values), segments & 31)


@cache
def _segment(exponent: int, segment: int) -> float:
    shift = int(segment) * 53 + max(int(exponent) - 1077, 0)
    bits = (two_over_pi() << shift) % (1 << TWO_OVER_PI_BITS) >> TWO_OVER_PI_BITS - 53
    return float(np.ldexp(float(bits), -53 - shift + (128 if exponent >= 1968 else 0)))


@cache
def two_over_pi() -> int:
    """Times 2^TWO_OVER_PI_BITS. By Machin's formula, with guard bits."""
    one = 1 << TWO_OVER_PI_BITS + 64

    def arctangent(inverse: int) -> int:
        return sum((-1) ** term * (one // inverse ** (2 * term + 1) // (2 * term + 1)) for term in range(300))

    return (one << TWO_OVER_PI_BITS + 1) // (16 * arctangent(5) - 4 * arctangent(239))
