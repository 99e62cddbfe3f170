"""Arrays of intervals, and rounding them to a float format."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from simgpu.errors import InputError
from simgpu.numerics.dtypes import FLOAT_DTYPES, Array, bits_of, finfo
from simgpu.program.types import F64, FloatType, IndexType, IntegerType, Type, element_of


class Format(NamedTuple):
    precision: int  # significant bits
    normal: float  # the smallest normal number
    largest: float
    overflow: float  # what lies past the largest: infinity, NaN, or the largest again
    negative_zero: float  # what becomes of it

    @property
    def unit(self) -> float:
        """The greatest relative error of rounding to nearest."""
        return 2.0**-self.precision

    @property
    def spacing(self) -> float:
        """Between subnormals."""
        return self.normal * 2.0 ** (1 - self.precision)


@cache
def format_of(dtype: np.dtype[Any]) -> Format:
    info = finfo(dtype)
    with np.errstate(all="ignore"):
        overflow, negative_zero = np.array([np.inf, -0.0]).astype(dtype).astype(np.float64).tolist()
    return Format(info.nmant + 1, float(info.smallest_normal), float(info.max), overflow, negative_zero)


def dtype_of(type: Type) -> np.dtype[Any]:
    """Integers are held signed and sign-extended, so a true i1 is -1."""
    element = element_of(type)
    if isinstance(element, FloatType):
        return FLOAT_DTYPES[element.name]
    if isinstance(element, IntegerType | IndexType) and element.width <= 64:
        return np.min_scalar_type(-(2 ** (element.width - 1)))
    raise InputError(f"the reference does not compute with {element}")


def widen(values: Array) -> Array:
    """As float64 or int64."""
    if values.dtype.kind == "i":
        return values.astype(np.int64, copy=False)
    if values.itemsize <= 2 and values.ndim:  # several times faster than NumPy's own conversion
        return _all_values(values.dtype)[bits_of(values)]
    with np.errstate(invalid="ignore"):  # of a signalling NaN
        return values.astype(np.float64, copy=False)


@cache
def _all_values(dtype: np.dtype[Any]) -> Array:
    with np.errstate(invalid="ignore"):
        return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype).astype(np.float64)


def round_to(values: Array, dtype: np.dtype[Any], to_integer: Callable[[Array], Array] = np.rint) -> Array:
    """Float64 values, rounded once to `dtype` and held in float64 again."""
    if dtype.itemsize >= 4 and to_integer is np.rint:
        return values.astype(dtype).astype(np.float64)
    format = format_of(dtype)
    step = np.maximum(np.ldexp(1.0, np.frexp(values)[1] - format.precision), format.spacing)
    rounded = to_integer(values / step) * step
    if not np.signbit(format.negative_zero):
        rounded = rounded + 0.0
    return np.where(np.abs(rounded) > format.largest, np.copysign(format.overflow, values), rounded)


def wrap(values: Array, width: int) -> Array:
    """The low bits of int64 values, sign-extended."""
    return np.asarray(values << (64 - width) >> (64 - width))


@dataclass(frozen=True)
class Interval:
    """Each element lies between `low` and `high`. NaN at both ends is a NaN; -inf to inf is anything, NaN included.

    -0 lies below +0. The ends may be in any dtype that holds them, so that inputs stay narrow until they are needed.
    """

    low: Array
    high: Array

    @classmethod
    def point(cls, values: Any) -> Interval:
        values = np.asarray(values)
        return cls(values, values)

    @classmethod
    def between(cls, low: Any, high: Any) -> Interval:
        """Where just one end is a NaN, anything goes."""
        low, high = np.broadcast_arrays(low, high)
        if low.dtype.kind == "i":
            return cls.point(low) if np.array_equal(low, high) else cls(low, high)
        if (nan := np.isnan(low)).any() or np.isnan(high).any():
            doubt = nan != np.isnan(high)
            low, high = np.where(doubt, -np.inf, low), np.where(doubt, np.inf, np.where(nan, low, high))
        return cls.point(low) if np.array_equal(bits_of(low), bits_of(high)) else cls(low, high)

    @classmethod
    def around(cls, *candidates: Array) -> Interval:
        """The least interval that holds them all."""
        low = high = candidates[0]
        for candidate in candidates[1:]:
            low, high = np.fmin(low, candidate), np.maximum(high, candidate)  # so a NaN among numbers is at one end
        if len(candidates) > 1 and low.dtype.kind == "f" and not (low.all() and high.all()):
            signs = np.broadcast_arrays(*map(np.signbit, candidates))  # NumPy takes the two zeros as equal
            low = np.copysign(low, np.where(reduce(np.logical_or, signs), -1.0, 1.0))
            high = np.copysign(high, np.where(reduce(np.logical_and, signs), -1.0, 1.0))
        return cls.between(low, high)

    @classmethod
    def anything(cls, type: Type, shape: Sequence[int] = ()) -> Interval:
        dtype, element = dtype_of(type), element_of(type)
        half = 2 ** (element.width - 1) if isinstance(element, IntegerType | IndexType) else 0
        ends = (-half, half - 1) if dtype.kind == "i" else (-np.inf, np.inf)
        return cls(*(np.broadcast_to(end, tuple(shape)) for end in ends))

    @property
    def is_point(self) -> bool:
        return self.low is self.high

    @property
    def is_integer(self) -> bool:
        return self.low.dtype.kind == "i"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.low.shape

    @property
    def ends(self) -> tuple[Array, ...]:
        return (self.low,) if self.is_point else (self.low, self.high)

    @property
    def unbounded(self) -> Array:
        return (self.low == -np.inf) & (self.high == np.inf)

    def is_anything(self, type: Type) -> Array:
        anything = Interval.anything(type)
        return np.asarray((self.low == anything.low) & (self.high == anything.high))

    def __index__(self) -> int:
        if self.low != self.high:
            raise InputError("a size or an index is not known exactly")
        return int(self.low)

    def map(self, function: Callable[[Array], Any]) -> Interval:
        """Applies a rearrangement, or any function that never decreases."""
        low = np.asarray(function(self.low))
        return Interval(low, low if self.is_point else np.asarray(function(self.high)))

    def wide(self) -> Interval:
        return self.map(widen)

    def narrow(self, dtype: np.dtype[Any]) -> Interval:
        """Held in `dtype`, if that loses nothing."""
        if self.low.itemsize <= dtype.itemsize:
            return self
        narrow = self.map(lambda end: end.astype(dtype))
        same = all(np.array_equal(widen(new), old, equal_nan=True) for new, old in zip(narrow.ends, self.ends))
        return narrow if same else self

    def rounded(self, dtype: np.dtype[Any]) -> Interval:
        """What can be stored in `dtype`."""
        if self.is_integer or self.low.dtype == dtype:
            return self
        ends, overflow = self.wide().map(lambda end: round_to(end, dtype)), format_of(dtype).overflow
        doubt = self.unbounded
        if np.isnan(overflow):  # both ends may overflow, with numbers between them
            doubt = doubt | np.isnan(ends.low) & (self.low < 0) & (self.high > 0)
        elif np.isfinite(overflow):  # the format has no NaN
            doubt = doubt | np.isnan(ends.low)
        return (ends if ends.is_point else Interval.between(ends.low, ends.high)).unless(doubt)

    def maybe_rounded(self, dtype: np.dtype[Any]) -> Interval:
        """The result of arithmetic in `dtype`, which a compiler may fuse with its user or do in a wider type."""
        exact = self.wide()
        in_f32 = [round_to(end, np.dtype(np.float32)) for end in exact.ends if dtype.itemsize < 4]
        return Interval.around(*exact.ends, *in_f32, *exact.rounded(dtype).ends)

    def blurred(self, relative: Any, absolute: Any = 0.0) -> Interval:
        wide = self.wide()
        errors = (np.where(np.isfinite(end), np.abs(end) * relative + absolute, 0) for end in (wide.low, wide.high))
        low, high = (np.where(np.isnan(error), np.inf, error) for error in errors)
        return Interval.between(wide.low - low, -(-wide.high - high))  # so written, no error leaves -0 as it is

    def at(self, shares: Array | float, dtype: np.dtype[Any]) -> Interval:
        """The number of `dtype` that lies so far from `low` towards `high`, where both are finite."""
        wide = self.wide()
        point = round_to(np.asarray(wide.low + (wide.high - wide.low) * shares), dtype)
        return Interval.between(*(np.where(np.isfinite(point), point, end) for end in (wide.low, wide.high))).narrow(
            dtype
        )

    def either_zero(self) -> Interval:
        """With the signs of its zeros left open."""
        if self.is_integer or ((self.low != 0) & (self.high != 0)).all():
            return self
        wide = self.wide()
        return Interval(np.where(wide.low == 0, -0.0, wide.low), wide.high + 0.0)

    def unless(self, doubt: Array | np.bool, type: Type = F64) -> Interval:
        """Any value of `type` at all, where `doubt` holds."""
        if not doubt.any():
            return self
        return jointly(lambda own, any: np.where(doubt, any, own), self, Interval.anything(type))


def jointly(function: Callable[..., Any], *intervals: Interval) -> Interval:
    """Applies a function of several arrays that never decreases in any of them."""
    if len({interval.low.dtype for interval in intervals}) > 1:
        intervals = tuple(interval.wide() for interval in intervals)
    low = np.asarray(function(*(interval.low for interval in intervals)))
    if all(interval.is_point for interval in intervals):
        return Interval.point(low)
    return Interval(low, np.asarray(function(*(interval.high for interval in intervals))))


def chosen(condition: Interval, one: Interval, other: Interval) -> Interval:
    """`one` where the condition holds, and either where it may."""
    picks = [jointly(lambda x, y, end=end: np.where(end, x, y), one, other) for end in condition.ends]
    return picks[0] if condition.is_point else Interval.around(*(end for pick in picks for end in pick.wide().ends))


def zeros(type: Type, shape: Sequence[int]) -> Interval:
    return Interval.point(np.broadcast_to(np.zeros((), dtype_of(type)), tuple(shape)))
