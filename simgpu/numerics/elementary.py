"""The elementary functions, from series. They use only correctly rounded operations, so all hosts give the same bits.

Each takes `Real`s that are finite, not zero and inside its domain. `functions` sees to the rest.
"""

from fractions import Fraction
from math import factorial, prod

import numpy as np

from simgpu.numerics import loops
from simgpu.numerics.dtypes import Array
from simgpu.numerics.exponents import TWO_OVER_PI_BITS, two_over_pi
from simgpu.numerics.jit import kernel
from simgpu.numerics.pairs import Pair, Real, alike, high, scaled, square_root, where

HALF_PI = Fraction(1 << TWO_OVER_PI_BITS, two_over_pi())
_LN2 = Fraction("0.6931471805599453094172321214581765680755")
_LN10 = Fraction("2.3025850929940456840179914546843642076011")
_TWO_OVER_ROOT_PI = Fraction("1.1283791670955125738961589031215451716881")

_OUT_OF_RANGE = 1500  # e to this power overflows, and to its negative underflows, with room to spare
_NEGLIGIBLE = 2.0**-500  # beside 1, though its square does not underflow
_FEW_TURNS = 2.0**20  # so that their count times a piece of pi is exact
_PIECE_BITS = 32
_ERF_SERIES_END, _ERFC_TERMS = 2, 60


class _Series:
    """A power series. A pair takes its first terms in full precision, and the rest are too small to need that."""

    def __init__(self, coefficients: list[Fraction], precise: int = 4) -> None:
        self._head, self._all = coefficients[:precise], np.array([*map(float, coefficients)])

    def __call__(self, x: Real) -> Real:
        if not isinstance(x, Pair):
            return loops.polynomial(loops.flat(x), self._all)
        total = loops.polynomial(loops.flat(x.high), self._all[len(self._head) :])
        for coefficient in reversed(self._head):
            total = x * total + alike(x, coefficient)
        return total


_EXPM1 = _Series([Fraction(1, factorial(n + 1)) for n in range(16)])  # over x, up to ln(2) / 2
_ATANH = _Series([Fraction(1, 2 * n + 1) for n in range(15)])  # over x, in x^2, up to 0.2
_SINE = _Series([Fraction((-1) ** n, factorial(2 * n + 1)) for n in range(11)])  # over x, in x^2, up to pi / 4
_COSINE = _Series([Fraction((-1) ** n, factorial(2 * n)) for n in range(11)])
_ERF = _Series([Fraction(2**n, prod(range(1, 2 * n + 2, 2))) for n in range(38)], 18)  # over x e^-x^2, in x^2


def _bounded(x: Real, most: float) -> Real:
    return where(np.abs(high(x)) > most, np.copysign(most, high(x)), x)


def _size(x: Real) -> Real:
    return where(high(x) < 0, -x, x)


def _signed(size: Real, like: Real) -> Real:
    return where(np.signbit(high(like)), -size, size)


def _exponential(x: Real) -> tuple[Real, Array]:
    """m and k, where e^x is (1 + m) 2^k."""
    x = _bounded(x, _OUT_OF_RANGE)
    powers = np.rint(high(x) * float(1 / _LN2))
    rest = x - powers * alike(x, _LN2)
    return rest * _EXPM1(rest), powers.astype(np.int32)


def exp(x: Real) -> Real:
    part, powers = _exponential(x)
    return scaled(1 + part, powers)


def exp2(x: Real) -> Real:
    x = _bounded(x, _OUT_OF_RANGE)
    whole = np.rint(high(x))
    rest = (x - whole) * alike(x, _LN2)
    return scaled(1 + rest * _EXPM1(rest), whole.astype(np.int32))


def expm1(x: Real) -> Real:
    part, powers = _exponential(where(high(x) < -100, -100.0, x))
    return scaled(part + (1 - scaled(alike(x, np.ones(1)), -powers)), powers)


def _twice_atanh(x: Real) -> Real:
    return 2 * x * _ATANH(x * x)


def _logarithm(x: Real) -> tuple[Real, Array]:
    """l and k, where x is e^l 2^k."""
    significands, powers = np.frexp(high(x))
    powers = powers - (significands * significands < 0.5)
    near_one = scaled(x, -powers)
    return _twice_atanh((near_one - 1) / (near_one + 1)), powers


def log(x: Real) -> Real:
    part, powers = _logarithm(x)
    return part + powers * alike(x, _LN2)


def log2(x: Real) -> Real:
    part, powers = _logarithm(x)
    return part * alike(x, 1 / _LN2) + powers


def log10(x: Real) -> Real:
    return log(x) * alike(x, 1 / _LN10)


def log1p(x: Real) -> Real:
    size = np.abs(high(x))
    return where(size < _NEGLIGIBLE, x, where(size < 0.25, _twice_atanh(x / (2 + x)), log(1 + x)))


def power(base: Real, exponent: Real) -> Real:
    """A negative base needs a whole exponent."""
    size = exp(_bounded(exponent, 1 / _NEGLIGIBLE) * log(_size(base)))
    return where((high(base) < 0) & (np.fmod(high(exponent), 2) != 0), -size, size)


def cbrt(x: Real) -> Real:
    return _signed(exp(log(_size(x)) / 3), x)


def rsqrt(x: Real) -> Real:
    if not isinstance(x, Pair):
        return 1 / np.sqrt(x)
    halves = np.frexp(high(x))[1] >> 1
    return scaled(1 / square_root(scaled(x, -2 * halves)), -halves)


def _quarter_turns(x: Real) -> tuple[Real, Array]:
    """r and k, where x is r + k pi / 2 and some whole turns."""
    is_far = np.abs(high(x)) > _FEW_TURNS
    rest, left = where(is_far, 0.0, x), HALF_PI
    counts = np.rint(high(rest) * float(1 / HALF_PI))
    for bits in range(_PIECE_BITS, 5 * _PIECE_BITS, _PIECE_BITS):
        piece = Fraction(int(left * 2**bits), 2**bits)
        rest, left = rest - counts * float(piece), left - piece
    if is_far.any():
        exact = np.zeros((3, is_far.size))
        exact[:, is_far] = np.transpose([*map(_far_quarter_turns, high(x)[is_far].tolist())])
        rest, counts = where(is_far, (alike(x, exact[0]) + exact[1]) * alike(x, HALF_PI), rest), counts + exact[2]
    return rest, counts.astype(np.int64)


def _far_quarter_turns(x: float) -> tuple[float, float, int]:
    """The fraction of one, as a pair, and their count."""
    numerator, denominator = x.as_integer_ratio()
    turns = (numerator * two_over_pi() // denominator >> TWO_OVER_PI_BITS - 200) + (1 << 199)
    rest = turns % (1 << 200) - (1 << 199)
    return float(rest) / 2.0**200, float(rest - int(float(rest))) / 2.0**200, (turns >> 200) % 4


def _sine(rest: Real, quarters: Array) -> Real:
    square = rest * rest
    size = where(quarters & 1 != 0, _COSINE(square), rest * _SINE(square))
    return where(quarters & 2 != 0, -size, size)


def sin(x: Real) -> Real:
    return _sine(*_quarter_turns(x))


def cos(x: Real) -> Real:
    rest, quarters = _quarter_turns(x)
    return _sine(rest, quarters + 1)


def tan(x: Real) -> Real:
    rest, quarters = _quarter_turns(x)
    return _sine(rest, quarters) / _sine(rest, quarters + 1)


def sin_of_turns(turns: Array, quarters_ahead: int) -> Array:
    """Of zero too. As on the hardware, only the sine of -0 is -0."""
    quarters = np.rint(4 * turns)
    result = _sine((4 * turns - quarters) * float(HALF_PI), np.fmod(quarters, 4).astype(np.int64) + quarters_ahead)
    return np.where((turns == 0) & (quarters_ahead == 0), turns, result + 0.0)


def atan2(y: Real, x: Real) -> Real:
    """Either may be zero."""
    is_steep, a, b = np.abs(high(y)) > np.abs(high(x)), _size(y), _size(x)
    powers = -np.frexp(np.maximum(high(a), high(b)))[1]
    less, more = where(is_steep, b, a), where(is_steep, a, b)
    slope, plain = scaled(less, powers + 1) / scaled(more, powers + 1), high(less) / high(more)
    for _ in range(2):  # each halves the angle
        slope = slope / (1 + square_root(1 + slope * slope))
    angle = where(plain < _NEGLIGIBLE, plain, 4 * slope * _ATANH(-(slope * slope)))
    angle = where(is_steep, alike(y, HALF_PI) - angle, angle)
    return _signed(where(high(x) < 0, alike(y, 2 * HALF_PI) - angle, angle), y)


def atan(x: Real) -> Real:
    return atan2(x, alike(x, np.ones(1)))


def asin(x: Real) -> Real:
    return atan2(x, square_root((1 - x) * (1 + x)))


def acos(x: Real) -> Real:
    return atan2(square_root((1 - x) * (1 + x)), x)


def _half_exp(x: Real) -> Real:
    part, powers = _exponential(x)
    return scaled(1 + part, powers - 1)


def sinh(x: Real) -> Real:
    size = _size(x)
    grown = expm1(size)
    return _signed(where(high(size) > 40, _half_exp(size), (grown + grown / (grown + 1)) / 2), x)


def cosh(x: Real) -> Real:
    half = _half_exp(_size(x))
    return where(np.abs(high(x)) > 40, half, half + 0.25 / half)


def tanh(x: Real) -> Real:
    grown = expm1(2 * _bounded(x, 40))
    return grown / (grown + 2)


def asinh(x: Real) -> Real:
    size = _size(x)
    near = log1p(size + size * size / (1 + square_root(1 + size * size)))
    return _signed(where(high(size) > 1 / _NEGLIGIBLE, log(size) + alike(x, _LN2), near), x)


def acosh(x: Real) -> Real:
    near = log1p(x - 1 + square_root((x - 1) * (x + 1)))
    return where(high(x) > 1 / _NEGLIGIBLE, log(x) + alike(x, _LN2), near)


def atanh(x: Real) -> Real:
    size = _size(x)
    return _signed(log1p(2 * size / (1 - size)) / 2, x)


@kernel
def _rest_of_erfc(x: Array) -> Array:
    """Its continued fraction from the third term on, as a quotient so that only one division is needed."""
    above, below = x.copy(), np.ones(x.size)
    for term in range(_ERFC_TERMS, 2, -1):
        for i in range(x.size):
            above[i], below[i] = x[i] * above[i] + term / 2 * below[i], above[i]
    return above / below


def error_function(x: Real, complement: bool) -> Real:
    """Near zero by a series whose terms do not cancel, and elsewhere by the continued fraction of the complement."""
    x = _bounded(x, 40)
    square, is_far = x * x, np.abs(high(x)) >= _ERF_SERIES_END
    bell = exp(-square) * alike(x, _TWO_OVER_ROOT_PI)
    near = x * (bell * _ERF(square))
    if not is_far.any():
        return 1 - near if complement else near
    rest, size = np.ones(is_far.size), _size(x)
    rest[is_far] = _rest_of_erfc(high(size)[is_far])
    tail = bell / (2 * size + 1 / (size + 1 / alike(x, rest)))
    if complement:
        return where(is_far, where(high(x) < 0, 2 - tail, tail), 1 - near)
    return where(is_far, _signed(1 - tail, x), near)
