"""The one rounding routine, from float64 to any narrower format."""

from enum import IntEnum

import numpy as np

from simgpu.numerics.dtypes import Array, bits_of
from simgpu.numerics.formats import F32, F64, Format, Specials


class Rounding(IntEnum):
    """Numbered as MLIR numbers them."""

    NEAREST_EVEN = 0
    DOWNWARD = 1
    UPWARD = 2
    TOWARD_ZERO = 3
    NEAREST_AWAY = 4


@np.errstate(all="ignore")
def round_to(values: Array, format: Format, rounding: Rounding | Array, saturate: bool = False) -> Array:
    """Rounds float64 values once, keeping subnormals. An array of 32-bit seeds as `rounding` rounds stochastically.

    Infinity gives `format.overflow`, and so does a finite value that is too large, unless it is rounded towards zero
    or `saturate` is set. A NaN becomes quiet, and keeps its sign and the top of its payload in formats of 16 bits
    and more; a format that has no NaN gives its largest value. Zero keeps its sign if the format has a -0.
    """
    negative, finite = np.signbit(values), np.isfinite(values)
    size = np.where(finite, np.abs(values), 0.0)
    exponent = np.frexp(np.maximum(size, 2.0**format.least_exponent))[1] - 1
    fraction, whole = np.modf(np.ldexp(size, format.fraction_bits - exponent))  # in units of the result's spacing
    units = whole.astype(np.int64)

    stops: np.bool_ | Array = np.bool_(saturate)
    match rounding:
        case np.ndarray():
            step = 2.0 ** (format.fraction_bits - F32.fraction_bits)  # the seed meets the bits that an f32 would lose
            up = np.floor(fraction / step) + np.floor(rounding / 2.0**32 / step) >= 1 / step
        case Rounding.NEAREST_EVEN:
            up = (fraction > 0.5) | ((fraction == 0.5) & (units % 2 == 1))
        case Rounding.NEAREST_AWAY:
            up = fraction >= 0.5
        case _:
            outward = {Rounding.UPWARD: ~negative, Rounding.DOWNWARD: negative}.get(rounding, np.False_)
            up, stops = (fraction > 0) & outward, stops | ~outward

    # A carry out of the fraction lands in the exponent, which is where it belongs.
    magnitude = ((exponent - format.least_exponent).astype(np.int64) << format.fraction_bits) + units + up
    if format.is_scale:
        magnitude = np.maximum(magnitude - 1, 0)
    magnitude = np.where(
        finite, np.minimum(magnitude, np.where(stops, format.largest, format.overflow)), format.overflow
    )
    if format.specials is Specials.UNSIGNED_ZERO:
        negative = negative & (magnitude != 0)
    codes = magnitude | negative * format.sign_bit

    if format.specials is not Specials.NONE and not finite.all():
        nans = format.nan
        if format.has_payloads:
            payload = bits_of(values) >> F64.fraction_bits - format.fraction_bits & format.quiet_bit - 1
            nans = codes | format.quiet_bit | payload.astype(np.int64)
        codes = np.where(np.isnan(values), nans, codes)
    return np.asarray(codes).astype(format.code_dtype).view(format.dtype)


def to_odd(nearest: Array, error: Array) -> Array:
    """`nearest + error` rounded to odd, so that rounding it again, to two bits fewer or less, is as good as once."""
    inexact = (error != 0) & np.isfinite(nearest) & ~np.isnan(error)
    overshot = inexact & (np.signbit(error) != np.signbit(nearest))
    return np.asarray((bits_of(nearest) - overshot) | inexact).view(nearest.dtype)


@np.errstate(all="ignore")
def directed(nearest: Array, error: Array, rounding: Rounding) -> Array:
    """A float64 in another rounding mode. Only the sign of `error`, the exact value less `nearest`, counts."""
    if rounding is Rounding.NEAREST_EVEN:
        return nearest
    inward = np.where(np.signbit(nearest), 1.0, -1.0)
    way = {Rounding.UPWARD: 1.0, Rounding.DOWNWARD: -1.0}.get(rounding, inward)
    return np.where(error * way > 0, np.nextafter(nearest, way * np.inf), nearest)
