"""The instructions around the iteration that divides n by d: they keep it in range, and put right its special cases.

They follow what was measured on gfx1100 and gfx1201, where that differs from AMD's pseudocode.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from simgpu.numerics import arithmetic
from simgpu.numerics.convert import convert, widen
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.numerics.exponents import exponent_field, scale
from simgpu.numerics.formats import F16, F32, F64, FORMATS
from simgpu.numerics.rounding import Rounding, directed


class _Limits(NamedTuple):
    step: int  # operands are scaled by 2 to this power
    far: int  # a difference of exponents that calls for it
    tiny: int  # the exponent of a numerator whose remainder could underflow


LIMITS = {F32: _Limits(64, 96, 24), F64: _Limits(128, 768, 53)}


def prescale(value: Array, d: Array, n: Array, rounding: Rounding) -> Array:
    """`v_div_scale`. The value is d or n."""
    format = FORMATS[value.dtype]
    step, far, tiny = LIMITS[format]
    below, above = exponent_field(d), exponent_field(n)
    is_d, huge, small = bits_of(value) == bits_of(d), below >= 2 * format.bias - 1, above - below <= -far
    cases = [
        (above - below >= far, step * is_d),
        (below == 0, step),
        (huge & small, -step * is_d),
        (huge, -step),
        (small, step * ~is_d),
        (above <= tiny, step),
    ]
    return np.where((d == 0) | (n == 0), _invalid(value), scale(value, np.select(*zip(*cases)), rounding))


def needs_postscale(d: Array, n: Array) -> Array:
    """The flag of `v_div_scale`: only one of the two is scaled."""
    return np.abs(exponent_field(n) - exponent_field(d)) >= LIMITS[FORMATS[d.dtype]].far


@np.errstate(all="ignore")
def fma_and_postscale(a: Array, b: Array, c: Array, flags: Array, rounding: Rounding) -> Array:
    """`v_div_fmas`. It rounds once, after it has scaled."""
    is_nearest = rounding is Rounding.NEAREST_EVEN
    result = arithmetic.fma(a, b, c) if is_nearest else arithmetic.rounded(arithmetic.fma, rounding, a, b, c)
    a, b, c, flags, result = np.broadcast_arrays(a, b, c, flags, result)
    if not flags.any():
        return result
    format, chosen = FORMATS[a.dtype], flags & np.isfinite(a) & np.isfinite(b) & np.isfinite(c)
    a, b, c, result = a[chosen], b[chosen], c[chosen], result.copy()
    powers = np.where(exponent_field(c) > format.bias, 1, -1) * LIMITS[format].step
    if format is F32:
        total = np.ldexp(arithmetic.fma_to_odd(a, b, c), powers)
        scaled, is_zero = convert(total, a.dtype, rounding), total == 0
    else:
        nearest, errors = np.array([*map(_scaled_f64, a, b, c, powers.tolist())]).reshape(-1, 2).T
        scaled, is_zero = directed(nearest, errors, rounding), (nearest == 0) & (errors == 0)
    result[chosen] = np.where(is_zero, result[chosen], scaled)  # which has the sign of an exact zero
    return result


@np.errstate(all="ignore")
def fix_up(quotient: Array, d: Array, n: Array, rounding: Rounding) -> Array:
    """`v_div_fixup`."""
    format, dtype = FORMATS[d.dtype], d.dtype
    underflows = (exponent_field(n) - exponent_field(d) < -format.bias - format.fraction_bits) & (format is not F16)
    below, above = widen(d), widen(n)
    one = np.where(np.signbit(below) != np.signbit(above), dtype.type(-1), dtype.type(1))
    result = arithmetic.copy_sign(quotient, one)
    far = np.array(4 * format.bias)
    for where, power in ((~np.isfinite(widen(quotient)), far), (underflows, -far)):
        if where.any():
            result = np.where(where, scale(one, power, rounding), result)
    is_special = ~np.isfinite(below) | ~np.isfinite(above) | (below == 0) | (above == 0)
    return np.where(is_special, arithmetic.divide(n, d), result) if is_special.any() else result


def _invalid(like: Array) -> Array:
    format = FORMATS[like.dtype]
    return np.array(format.nan, format.code_dtype).view(like.dtype)


def _scaled_f64(a: float, b: float, c: float, power: int) -> tuple[float, int]:
    """The nearest f64, and the sign of what it lacks."""
    exact = (Fraction(a) * Fraction(b) + Fraction(c)) * Fraction(2) ** power
    try:
        nearest = float(exact)
    except OverflowError:
        nearest = math.inf if exact > 0 else -math.inf
    return nearest, (exact > nearest) - (exact < nearest)
