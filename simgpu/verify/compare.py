"""Compares an output with what was expected: how many elements differ, where, and by how much."""

from dataclasses import dataclass

import numpy as np

from simgpu.numerics.convert import convert
from simgpu.numerics.dtypes import FLOAT_NAMES, Array, bits_of
from simgpu.numerics.formats import FORMATS

_SHOWN = 8
_CHUNK = 1 << 20  # elements compared at a time, which bounds the memory beyond the arrays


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
    compared: int = 0  # elements

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.wrong))

    @property
    def box(self) -> list[tuple[int, int]]:
        """The least ranges of indices that hold every wrong element."""
        axes = range(self.wrong.ndim if self.first else 0)
        hit = [np.flatnonzero(self.wrong.any(tuple(other for other in axes if other != axis))) for axis in axes]
        return [(int(places[0]), int(places[-1]) + 1) for places in hit]


def compare(
    got: Array, expected: Array, rtol: float = 0, atol: float = 0, *, bitwise: bool = False, among: Array | None = None
) -> Comparison:
    """An element is right if `|got - expected| <= atol + rtol * |expected|`, or it is `expected` correctly rounded.

    Any NaN matches any other, and -0 matches +0, unless the comparison is `bitwise`. `among` gives the ascending flat
    indices of the only elements that matter.
    """
    got, expected = np.broadcast_arrays(*np.atleast_1d(got, expected))
    actual, wanted, wrong = got.reshape(-1), expected.reshape(-1), np.zeros(got.size, bool)
    first: list[tuple[int, float]] = []  # flat indices, with their distances
    worst = None
    compared = got.size if among is None else len(among)
    for start in range(0, compared, _CHUNK):
        part = slice(start, start + _CHUNK) if among is None else among[start : start + _CHUNK]
        with np.errstate(all="ignore"):
            places, distances = _differences(actual[part], wanted[part], rtol, atol, bitwise)
        if len(places):
            places = places + start if among is None else among[places + start]
            wrong[places] = True
            first += zip(places[: _SHOWN - len(first)], distances)
            if worst is None or distances.max() > worst[1]:
                worst = places[distances.argmax()], distances.max()

    def difference(place: int, distance: float) -> Difference:
        index = tuple(map(int, np.unravel_index(place, got.shape)))
        return Difference(
            index, got[index].item(), expected[index].item(), int(distance) if distance < np.inf else None
        )

    shown = [difference(*each) for each in first]
    return Comparison(wrong.reshape(got.shape), shown, None if worst is None else difference(*worst), compared)


def _differences(got: Array, expected: Array, rtol: float, atol: float, bitwise: bool) -> tuple[Array, Array]:
    """Which elements are wrong, and by how many ULPs."""
    floating = got.dtype in FLOAT_NAMES
    actual, wanted = got.astype(np.float64), expected.astype(np.float64)
    nearest = convert(wanted, got.dtype) if floating and expected.dtype != got.dtype else expected
    if bitwise:
        right = bits_of(got) == bits_of(nearest)
    else:
        right = (actual == nearest.astype(np.float64)) if floating else (got == expected)
        # A format with no NaN or infinity rounds those to numbers, which are not what was expected.
        right = np.where(np.isfinite(wanted), right, (actual == wanted) | np.isnan(actual) & np.isnan(wanted))
        if rtol or atol:
            right |= np.isfinite(wanted) & (np.abs(actual - wanted) <= atol + rtol * np.abs(wanted))
    places = np.flatnonzero(~right)
    ranks = [_ranks(values[places]) if floating else values[places] for values in (got, nearest)]
    distances = np.abs(ranks[0].astype(np.longdouble) - ranks[1].astype(np.longdouble))
    distances[np.isnan(actual[places]) | np.isnan(wanted[places])] = np.inf
    return places, distances


def _ranks(values: Array) -> Array:
    """Each float's place among those of its format, counted from zero."""
    bits, format = bits_of(values).astype(np.uint64), FORMATS[values.dtype]
    magnitudes = (bits & ~np.uint64(format.sign_bit)).view(np.int64)
    return np.where(bits & np.uint64(format.sign_bit), -magnitudes, magnitudes)
