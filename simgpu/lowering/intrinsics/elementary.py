"""The elementary functions of f64, within OpenCL's limits on error. Narrower floats use them too, and round once more.

Each reduces its argument to a short range, and sums a series there. They are written to be short, not fast.
"""

import math
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import pairwise

import numpy as np

from simgpu.lowering.formulas import Operand, Term
from simgpu.program.types import F64, I64

_FRACTION, _BIAS = 52, 1023
_LN2 = math.log(2)
_LN2_HIGH = round(_LN2 * 2**32) / 2**32  # whose product with any exponent is exact
_LN2_LOW = float(Decimal(2).ln() - Decimal(_LN2_HIGH))
_SATURATES = 800.0  # beyond it, exp is 0 or infinite
_HUGE = 2.0**28  # beyond it, 1 is lost beside the square


def _fma(a: Term, b: Operand, c: Operand) -> Term:
    return a.op("math.fma", b, c)


def _polynomial(x: Term, coefficients: Iterable[float]) -> Term:
    """The constant term comes first."""
    *lower, top = coefficients
    total = x.like(top)
    for coefficient in reversed(lower):
        total = _fma(total, x, coefficient)
    return total


def _power_of_two(whole: Term) -> Term:
    return ((whole + (2.0**_FRACTION + _BIAS)).bits << _FRACTION).cast("bitcast", F64)


def _whole(x: Term) -> Term:
    return x.op("math.roundeven")


def _root(x: Term) -> Term:
    return x.op("math.sqrt")


# Exponentials and logarithms


def exp(x: Term, low: Operand = 0, doublings: int = 0) -> Term:
    """Of `x + low`, where `low` is tiny; times `2 ** doublings`."""
    rest = (abs(x) < _SATURATES).choose(x.like(low), 0)
    x = x.minimum(_SATURATES).maximum(-_SATURATES)
    count = _whole(x * (1 / _LN2))
    rest = _fma(count, -_LN2_HIGH, x) + _fma(count, -_LN2_LOW, rest)
    half = _whole(count * 0.5)
    series = _polynomial(rest, (1 / math.factorial(k) for k in range(14)))
    return series * _power_of_two(half) * _power_of_two(count - half + doublings)


def exp2(x: Term) -> Term:
    high = x * _LN2
    return exp(high, _fma(x, _LN2, -high) + x * (_LN2_HIGH - _LN2 + _LN2_LOW))


def expm1(x: Term) -> Term:
    return (abs(x) < 1).choose(x * _polynomial(x, (1 / math.factorial(k) for k in range(1, 19))), exp(x) - 1)


def _long_log(x: Term) -> tuple[Term, Term]:
    """The logarithm, and its rounding error. For m near 1, log(m) is 2 atanh(s), where s is (m - 1) / (m + 1)."""
    is_tiny = x < 2.0**-1000
    bits = is_tiny.choose(x * 2.0**100, x).bits
    exponent = bits - int(np.float64(math.sqrt(0.5)).view(np.int64)) >> _FRACTION
    f = (bits - (exponent << _FRACTION)).cast("bitcast", F64) - 1
    count = is_tiny.choose(exponent - 100, exponent).to(F64)
    divisor = f + 2
    s = f / divisor
    s_low = (_fma(-s, divisor, f) - s * (f - (divisor - 2))) / divisor
    square, whole = s * s, count * _LN2_HIGH
    tail = s * square * _polynomial(square, (2 / k for k in range(3, 27, 2))) + 2 * s_low * (1 + square)
    high = whole + 2 * s
    low = (whole - high + 2 * s) + _fma(count, _LN2_LOW, tail)
    total = high + low
    special = x.equals(0).choose(-math.inf, (x < 0).choose(math.nan, x))
    return ((x > 0) & (x < math.inf)).choose(total, special), low - (total - high)


def log(x: Term) -> Term:
    return _long_log(x)[0]


def log2(x: Term) -> Term:
    return log(x) / _LN2


def log10(x: Term) -> Term:
    return log(x) * math.log10(math.e)


def log1p(x: Term) -> Term:
    rounded = x + 1
    return (rounded.equals(1) | x.equals(math.inf)).choose(x, log(rounded) * (x / (rounded - 1)))


def powf(x: Term, y: Term) -> Term:
    high, low = _long_log(abs(x))
    product = y * high
    size = (y.equals(0) | x.equals(1) | x.equals(-1) & ~y.is_nan).choose(
        1, exp(product, _fma(y, high, -product) + y * low)
    )
    is_whole = _whole(y).equals(y)
    signed = (is_whole & ~_whole(y * 0.5).equals(y * 0.5)).choose(size.with_sign_of(x), size)
    return ((x < 0) & (x > -math.inf) & ~is_whole).choose(math.nan, signed)


def cbrt(x: Term) -> Term:
    high, low = _long_log(abs(x))
    third = high * (1 / 3)
    return exp(third, (_fma(third, -3, high) + low) * (1 / 3)).with_sign_of(x)


# Hyperbolic functions


def sinh(x: Term) -> Term:
    e = expm1(abs(x))
    return (abs(x) < 20).choose((e + e / (e + 1)) * 0.5, exp(abs(x), doublings=-1)).with_sign_of(x)


def cosh(x: Term) -> Term:
    half = exp(abs(x), doublings=-1)
    return half + 0.25 / half


def tanh(x: Term) -> Term:
    e = expm1(2 * abs(x).minimum(20))
    return (e / (e + 2)).with_sign_of(x)


def asinh(x: Term) -> Term:
    a = abs(x)
    return (a > _HUGE).choose(log(a) + _LN2, log1p(a + a * a / (1 + _root(_fma(a, a, 1))))).with_sign_of(x)


def acosh(x: Term) -> Term:
    return (x > _HUGE).choose(log(x) + _LN2, log1p(x - 1 + _root(x - 1) * _root(x + 1)))


def atanh(x: Term) -> Term:
    return (0.5 * log1p(2 * abs(x) / (1 - abs(x)))).with_sign_of(x)


# The error function


@cache
def _erfc_coefficients() -> list[float]:
    """Of erfc(x) exp(x²) (1 + x), which is smooth in t = (x - 3) / (x + 3). It is fitted as far as erfc is normal."""

    def smooth(t: Fraction) -> Fraction:
        x = float(3 * (1 + t) / (1 - t))
        return Fraction(Decimal(math.erfc(x)) * (Decimal(x) ** 2).exp() * (1 + Decimal(x)))

    nodes = [Fraction(0.898 * math.cos(math.pi * (k + 0.5) / 23) - 0.102) for k in range(23)]  # Chebyshev's
    differences = [smooth(t) for t in nodes]  # Newton's, in exact arithmetic
    for order in range(1, len(nodes)):
        pairs = zip(pairwise(differences[order - 1 :]), nodes, nodes[order:])
        differences[order:] = [(right - left) / (last - first) for (left, right), first, last in pairs]
    coefficients: list[Fraction] = []
    for node, difference in reversed(list(zip(nodes, differences))):
        coefficients = [
            shifted - node * own for shifted, own in zip([difference, *coefficients], [*coefficients, Fraction()])
        ]
    return list(map(float, coefficients))


def erfc(x: Term) -> Term:
    a = abs(x).minimum(28)
    square = a * a
    tail = _polynomial((a - 3) / (a + 3), _erfc_coefficients()) / (1 + a) * exp(-square, _fma(-a, a, square))
    return (x < 0).choose(2 - tail, tail)


def erf(x: Term) -> Term:
    terms = (2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(18))
    return (abs(x) < 1).choose(x * _polynomial(x * x, terms), (1 - erfc(abs(x))).with_sign_of(x))


# Circular functions


@cache
def _turns_per_radian() -> list[Fraction]:
    """1 / 2π, as a sum of 21 numbers of 53 bits each. π comes from Machin's formula."""
    one = 1 << 1200

    def arctangent(inverse: int) -> int:
        return sum((-1) ** k * (one // ((2 * k + 1) * inverse ** (2 * k + 1))) for k in range(300))

    turns = Fraction(one, 32 * arctangent(5) - 8 * arctangent(239))
    return [Fraction(int(turns * 2 ** (53 * k)) % 2**53, 2 ** (53 * k)) for k in range(1, 22)]


def sin_and_cos(x: Term) -> list[Term]:
    """The angle is summed in units of 2⁻⁶³ turns, in an integer that wraps. So no argument is too large."""
    is_finite, was_narrow = abs(x) < math.inf, bool(x.value.op and x.value.op.name == "arith.extf")
    finite, angle = is_finite.choose(x, 0), x.bits.like(0)
    for part in _turns_per_radian()[: 4 if was_narrow else None]:
        shift = 200 * (part < 2.0**-500)  # so that the part does not underflow
        scaled, factor = finite * 2.0**-shift, float(part * 2**shift)
        product = scaled * factor
        for turns in product, _fma(scaled, factor, -product):
            angle = angle + ((turns - _whole(turns)) * 2.0**63).to(I64)
    quadrant = angle + (1 << 60) >> 61
    rest = (abs(x) > 0.75).choose((angle - (quadrant << 61)).to(F64) * (math.tau * 2.0**-63), x)
    rest = is_finite.choose(rest, math.nan)
    sine = rest * _polynomial(rest * rest, ((-1) ** k / math.factorial(2 * k + 1) for k in range(9)))
    cosine = _polynomial(rest * rest, ((-1) ** k / math.factorial(2 * k) for k in range(10)))
    is_even, is_near = (quadrant & 1).equals(0), (quadrant & 2).equals(0)
    return [is_near.choose(each, -each) for each in (is_even.choose(sine, cosine), is_even.choose(cosine, -sine))]


def sin(x: Term) -> Term:
    return sin_and_cos(x)[0]


def cos(x: Term) -> Term:
    return sin_and_cos(x)[1]


def tan(x: Term) -> Term:
    sine, cosine = sin_and_cos(x)
    return sine / cosine


def atan2(y: Term, x: Term) -> Term:
    least, most = abs(x).minimum(abs(y)), abs(x).maximum(abs(y))
    ratio = least.equals(0).choose(least, least.equals(most).choose(1, least / most))
    is_far = ratio > math.tan(math.pi / 8)
    near = is_far.choose((ratio - 1) / (ratio + 1), ratio)
    angle = near * _polynomial(near * near, ((-1) ** k / (2 * k + 1) for k in range(21)))
    angle = is_far.choose(angle + math.pi / 4, angle)
    angle = (abs(y) > abs(x)).choose(math.pi / 2 - angle, angle)
    return (x.bits < 0).choose(math.pi - angle, angle).with_sign_of(y)


def atan(x: Term) -> Term:
    return atan2(x, x.like(1))


def asin(x: Term) -> Term:
    return atan2(x, _root(_fma(-x, x, 1)))


def acos(x: Term) -> Term:
    return atan2(_root(_fma(-x, x, 1)), x)
