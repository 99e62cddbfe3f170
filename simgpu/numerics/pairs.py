"""Double-double arithmetic: a number as the sum of two float64, which has some 100 significant bits.

A `Real` is such a pair, or a plain float64 array where that is precise enough. One formula then serves for both.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from simgpu.numerics.arithmetic import fma
from simgpu.numerics.dtypes import Array

Real: TypeAlias = Any


class Pair:
    """Of finite values."""

    __array_ufunc__ = None  # an array on the left leaves the operation to the pair

    def __init__(self, high: Any, low: Any = 0.0) -> None:
        self.high, self.low = np.atleast_1d(np.asarray(high, np.float64)), low

    def __neg__(self) -> Pair:
        return Pair(-self.high, -self.low)

    def __add__(self, other: Real) -> Pair:
        other = _pair(other)
        total = self.high + other.high
        part = total - self.high
        return _normalised(total, (self.high - (total - part)) + (other.high - part) + (self.low + other.low))

    def __mul__(self, other: Real) -> Pair:
        other = _pair(other)
        product = self.high * other.high
        return _normalised(
            product, fma(self.high, other.high, -product) + (self.high * other.low + self.low * other.high)
        )

    def __truediv__(self, other: Real) -> Pair:
        other = _pair(other)
        quotient = self.high / other.high
        return _normalised(quotient, (self - other * quotient).high / other.high)

    def __sub__(self, other: Real) -> Pair:
        return self + -other

    def __rsub__(self, other: Real) -> Pair:
        return -self + other

    def __rtruediv__(self, other: Real) -> Pair:
        return Pair(other) / self

    __radd__, __rmul__ = __add__, __mul__


def high(number: Real) -> Array:
    """The nearest float64."""
    return number.high if isinstance(number, Pair) else number


def alike(number: Real, other: Fraction | Array) -> Real:
    """`other`, as precisely as `number` is held."""
    if not isinstance(other, Fraction):
        return Pair(other) if isinstance(number, Pair) else other
    return Pair(float(other), float(other - Fraction(float(other)))) if isinstance(number, Pair) else float(other)


def where(condition: Array, chosen: Real, otherwise: Real) -> Real:
    if not condition.any():
        return otherwise
    if not isinstance(chosen, Pair) and not isinstance(otherwise, Pair):
        return np.where(condition, chosen, otherwise)
    chosen, otherwise = _pair(chosen), _pair(otherwise)
    return Pair(np.where(condition, chosen.high, otherwise.high), np.where(condition, chosen.low, otherwise.low))


def scaled(number: Real, powers: Any) -> Real:
    """Times 2 to those powers. A plain number is bound for f32, so the range of a normal float64 is enough for them."""
    if isinstance(number, Pair):
        return Pair(np.ldexp(number.high, powers), np.ldexp(number.low, powers))
    return number * (np.clip(powers, -1022, 1023).astype(np.int64) + 1023 << 52).view(np.float64)


def square_root(number: Real) -> Real:
    root = np.sqrt(high(number))
    if not isinstance(number, Pair):
        return root
    return _normalised(root, np.where(root == 0, 0, (number - Pair(root) * root).high / (2 * root)))


def _pair(number: Real) -> Pair:
    return number if isinstance(number, Pair) else Pair(number)


def _normalised(larger: Array, smaller: Array) -> Pair:
    total = larger + smaller
    return Pair(total, smaller - (total - larger))
