"""Sums of products, with the error that any order of adding them can make."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import expm1, frexp, prod
from typing import Any, NamedTuple

import numpy as np

from simgpu.ir.core import Block
from simgpu.numerics.dtypes import Array
from simgpu.verify.reference.evaluator import Evaluator
from simgpu.verify.reference.floats import F32, F64
from simgpu.verify.reference.intervals import Format, Interval, format_of, widen
from simgpu.verify.reference.recent import Recent
from simgpu.verify.reference.tolerance import Cores

_RECENT = Recent[tuple[Interval, bool]](size_of=lambda entry: 2 * entry[0].low.nbytes)
_GRAIN_BITS = 40  # values that cover more bits than this are taken to lie on no common grid


class Factor(NamedTuple):
    """One side of the products. It has an axis for every loop, of length 1 along those that it does not depend on."""

    values: Interval
    scale: Array | None = None  # powers of two


def dot(a: Array, b: Array, loops: dict[int, int]) -> Array:
    """Sums `a * b` along `loops` (axis: length) as one batch of matrix products. Those axes are kept, with length 1."""
    a, b = (np.broadcast_to(x, [loops.get(axis, size) for axis, size in enumerate(x.shape)]) for x in (a, b))
    kept = [axis for axis in range(a.ndim) if axis not in loops]
    batch = [axis for axis in kept if a.shape[axis] == b.shape[axis]]
    rows = [axis for axis in kept if axis not in batch and b.shape[axis] == 1]
    columns = [axis for axis in kept if axis not in batch + rows]

    def matrices(x: Array, *groups: list[int]) -> Array:
        order = [axis for group in groups for axis in group]
        rest = [axis for axis in range(x.ndim) if axis not in order]
        return x.transpose(order + rest).reshape([prod(x.shape[axis] for axis in group) for group in groups])

    product = matrices(a, batch, rows, list(loops)) @ matrices(b, batch, list(loops), columns)
    shape = [(b if axis in columns else a).shape[axis] for axis in batch + rows + columns] + [1] * len(loops)
    return product.reshape(shape).transpose(np.argsort(batch + rows + columns + list(loops)))


def integer_dot(a: Array, b: Array, loops: dict[int, int]) -> Array:
    """Modulo 2^64. NumPy multiplies matrices quickly only in floats."""
    a, b = widen(a), widen(b)
    sizes = [max(-int(x.min(initial=0)), int(x.max(initial=0))) for x in (a, b)]
    if prod(sizes) * prod(loops.values()) < 2**53:
        return dot(a.astype(F64), b.astype(F64), loops).astype(np.int64)
    (a, b), half = (a, b) if sizes[0] >= sizes[1] else (b, a), max(sizes).bit_length() // 2
    return (integer_dot(a >> half, b, loops) << half) + integer_dot(a & (2**half - 1), b, loops)


def sum_of_products(
    evaluator: Evaluator, factors: Sequence[Factor], start: Interval, loops: dict[int, int], dtype: np.dtype[Any]
) -> Interval:
    """`start` plus the products of one or two factors along `loops`, accumulated in `dtype` or better."""
    cores = evaluator.tolerance.cores(*(x.values.low.dtype for x in factors)) if len(factors) == 2 else Cores()
    arrays = [*start.ends, *(array for x in factors for array in (None, *x.values.ends, None, x.scale))]
    total, is_exact = _RECENT.get(
        arrays, (*loops.items(), dtype, cores), lambda: _sum(factors, start, loops, dtype, cores)
    )
    evaluator.seen.terms = max(evaluator.seen.terms, prod(loops.values()))
    evaluator.seen.reorders |= not is_exact
    return evaluator.unsigned_zeros(total)


def _sum(
    factors: Sequence[Factor], start: Interval, loops: dict[int, int], dtype: np.dtype[Any], cores: Cores
) -> tuple[Interval, bool]:
    """It comes with False if the terms are known exactly, and their order still matters.

    No partial sum exceeds the sum of the positive terms, or of the negative ones, whichever is larger. Each addition
    rounds one of them, so n of them are off by at most `(1 + u)^n - 1` times that. To this come the rounding of the
    products, what the matrix cores drop as they align them, and the doubt in the factors themselves.
    """
    format, count, is_exact = format_of(dtype), prod(loops.values()), True
    one = Factor(Interval.point(np.ones((1,) * factors[0].values.low.ndim)))
    a, b, c = (_Terms(factor, cores) for factor in (factors[0], (*factors, one)[1], Factor(start)))

    total = dot(a.middle, b.middle, loops) + c.middle + 0.0
    products = dot(a.size, b.size, loops)
    doubt: Any = 0.0 if c.radius is None else c.radius
    for x, y in ((a, b), (b, a)):
        if x.radius is not None:
            doubt = doubt + dot(x.radius, y.size, loops)
    peak = (products + c.size + np.abs(total) + doubt) / 2

    unit = format.unit + format_of(F64).unit  # the second is for this function's own arithmetic
    rounding = expm1(min((count + 2) * unit, 700)) * peak + (unit + cores.loss) * products
    underflow = (count + 1) * max(format.spacing, 0 if dtype == F64 else format_of(F32).normal)
    error = doubt + rounding + underflow
    if a.radius is None and b.radius is None and c.radius is None:
        exact = _is_exact(a, b, c, peak, format, cores)
        is_exact = bool(exact.all())
        error = np.where(exact, 0, error)
    low, high = total - error, total + error
    open = ~(peak + error <= format.largest)  # it overflows in some order, if not in all
    if not (a.is_finite and b.is_finite and c.is_finite):
        special, unsure = _special_sums(a, b, c, loops)
        low, high = (np.where(np.isfinite(special), end, special) for end in (low, high))
        open = open & ~np.isnan(special) | unsure
    return Interval.between(low, high).unless(open).maybe_rounded(dtype), is_exact


def _special_sums(a: _Terms, b: _Terms, c: _Terms, loops: dict[int, int]) -> tuple[Array, Array]:
    """Each sum where a NaN or an infinity decides it, and a mask of the sums that may or may not be so decided."""
    special = dot(a.signs, b.signs, loops) + c.signs
    unsure = c.unknown
    for x, y in (a, b), (b, a):
        unsure = unsure | x.unknown.any(tuple(loops), keepdims=True)
        if (infinite := np.isinf(x.signs)).any() and (vanishes := y.may_vanish).any():
            unsure = unsure | (dot(infinite.astype(F32), vanishes.astype(F32), loops) > 0)
    return special, unsure


class _Terms:
    """The values of a factor as middles and radii, in which those that are not finite count as 0."""

    def __init__(self, factor: Factor, cores: Cores) -> None:
        values = self.values = factor.values.wide()
        self.normal: Any = format_of(factor.values.low.dtype).normal if cores.flushes or cores.loss else 0.0
        if factor.scale is not None:  # the scaled value may be formed as an f32, or never
            self.values = values.map(lambda end: end * factor.scale).maybe_rounded(F32)
            self.normal = np.maximum(self.normal * factor.scale, format_of(F32).normal * cores.flushes)
            values = self.values
        self.finite = np.isfinite(values.low) & np.isfinite(values.high)
        self.is_finite = bool(self.finite.all())
        if not self.is_finite:
            values = values.map(lambda end: np.where(self.finite, end, 0))
        self.middle, self.radius = values.low, None
        if not values.is_point:
            self.middle, self.radius = values.low / 2 + values.high / 2, values.high / 2 - values.low / 2
        self.size = np.abs(self.middle) if self.radius is None else np.abs(self.middle) + self.radius
        if (subnormal := (self.size < self.normal) & (self.size > 0)).any():
            if cores.flushes:
                self.radius = np.where(subnormal, self.size, 0) + (0 if self.radius is None else self.radius)
            self.size = np.where(subnormal, self.normal, self.size)  # the cores align by exponent fields
        self.largest = float(self.size.max(initial=0))

    @cached_property
    def unknown(self) -> Array:
        """Where it may be finite, or not."""
        return ~self.finite & (self.values.low < self.values.high)

    @cached_property
    def signs(self) -> Array:
        """NaNs and infinities, and the signs of all else."""
        return np.where(self.finite | self.unknown, np.sign(self.middle), self.values.low).astype(F32)

    @property
    def may_vanish(self) -> Array:
        """Where it is not known whether an infinity times this is a NaN."""
        low, high = self.values.low, self.values.high
        return (low <= self.normal) & (high >= -self.normal) & ((low != 0) | (high != 0))

    def grain(self) -> float:
        """The largest power of two of which every value is a multiple; 0 if none is worth having."""
        if not 2.0**-900 < self.largest < np.inf:
            return np.inf if self.largest == 0 else 0.0
        step = 2.0 ** (frexp(self.largest)[1] - _GRAIN_BITS)
        scaled = self.middle * (1 / step)
        whole = scaled.astype(np.int64)
        bits = int(np.bitwise_or.reduce(whole, axis=None))
        return (bits & -bits) * step if np.array_equal(whole, scaled) else 0.0


def _is_exact(a: _Terms, b: _Terms, c: _Terms, peak: Array, format: Format, cores: Cores) -> Array:
    """Where every partial sum, in any order, is a number of the accumulator's format."""
    if cores.signs_matter and any(np.signbit(x.middle).any() for x in (a, b, c)):
        return np.zeros(peak.shape, bool)
    grain = min(a.grain() * b.grain(), c.grain())
    aligns = grain >= format.normal and a.largest * b.largest <= grain * 2.0**cores.fraction_bits
    return np.asarray((peak <= grain * 2.0**format.precision) & aligns)


def is_sum(body: Block) -> bool:
    """Whether a region adds its two arguments, and does nothing else."""
    (op, *rest), yielded = body.ops, body.ops[-1].operands
    adds = op.name in ("arith.addf", "arith.addi") and set(op.operands) == set(body.arguments)
    return adds and len(rest) == 1 and list(yielded) == [op.result]


def in_any_order(
    evaluator: Evaluator, sums: Interval, terms: Sequence[Interval], reach: Array, count: Any, dtype: np.dtype[Any]
) -> Interval:
    """Sums of `count` of the `terms` each, whose magnitudes add up to `reach`, with what another order could give."""
    format = format_of(dtype)
    are_whole = all(each.is_point and np.array_equal(each.low, np.rint(widen(each.low))) for each in terms)
    if not (are_whole and reach.max(initial=0) <= 2**format.precision):
        sums = sums.blurred(0, np.expm1(count * format.unit) * reach)
        evaluator.seen.reorders |= all(each.is_point for each in terms)
    evaluator.seen.terms = max(evaluator.seen.terms, int(np.max(count, initial=1)))
    return evaluator.unsigned_zeros(sums).unless(reach > format.largest / 2)
