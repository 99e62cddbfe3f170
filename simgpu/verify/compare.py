"""Compares an output with what was expected: how many elements differ, where, and by how much."""

from dataclasses import dataclass

import numpy as np

from simgpu.numerics.convert import convert
from simgpu.numerics.dtypes import FLOAT_NAMES, Array, bits_of
from simgpu.numerics.formats import FORMATS

_SHOWN = 8


@dataclass(frozen=True)
class Difference:
    index: tuple[int, ...]
    got: float
    expected: float
    ulps: int | None  # in the output's format; for integers, the plain distance; None against a NaN


@dataclass(frozen=True)
class Comparison:
    wrong: Array  # a flag per element
    first: list[Difference]
    worst: Difference | None

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.wrong))

    @property
    def box(self) -> list[tuple[int, int]]:
        """The least ranges of indices that hold every wrong element."""
        return [(int(axis.min()), int(axis.max()) + 1) for axis in np.nonzero(self.wrong)] if self.first else []


def compare(got: Array, expected: Array, rtol: float = 0, atol: float = 0, *, bitwise: bool = False) -> Comparison:
    """An element is right if `|got - expected| <= atol + rtol * |expected|`, or it is `expected` correctly rounded.

    Any NaN matches any other, and -0 matches +0, unless the comparison is `bitwise`.
    """
    got, expected = np.atleast_1d(got, expected)
    floating = got.dtype in FLOAT_NAMES
    with np.errstate(all="ignore"):
        actual, wanted = got.astype(np.float64), expected.astype(np.float64)
        nearest = convert(wanted, got.dtype) if floating and expected.dtype != got.dtype else expected
        if bitwise:
            right = bits_of(got) == bits_of(nearest)
        else:
            right = (actual == nearest.astype(np.float64)) if floating else (got == expected)
            right |= np.isnan(actual) & np.isnan(wanted)
            if rtol or atol:
                right |= np.isfinite(wanted) & (np.abs(actual - wanted) <= atol + rtol * np.abs(wanted))
        places = np.flatnonzero(~right)
        if not len(places):
            return Comparison(~right, [], None)
        ranks = [_ranks(values.ravel()[places]) if floating else values.ravel()[places] for values in (got, nearest)]
        distances = np.abs(ranks[0].astype(np.longdouble) - ranks[1].astype(np.longdouble))
        distances[np.isnan(actual.ravel()[places]) | np.isnan(wanted.ravel()[places])] = np.inf

    def difference(nth: int) -> Difference:
        index = tuple(map(int, np.unravel_index(places[nth], got.shape)))
        ulps = int(distances[nth]) if np.isfinite(distances[nth]) else None
        return Difference(index, got[index].item(), expected[index].item(), ulps)

    first = [difference(nth) for nth in range(min(len(places), _SHOWN))]
    return Comparison(~right, first, difference(int(distances.argmax())))


def _ranks(values: Array) -> Array:
    """Each float's place among those of its format, counted from zero."""
    bits, format = bits_of(values).astype(np.uint64), FORMATS[values.dtype]
    magnitudes = (bits & ~np.uint64(format.sign_bit)).view(np.int64)
    return np.where(bits & np.uint64(format.sign_bit), -magnitudes, magnitudes)
