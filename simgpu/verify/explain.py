"""Says what pattern the wrong elements of a result make, since that points to the kind of bug."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from simgpu.numerics.dtypes import Array, bits_of
from simgpu.verify.reference.intervals import format_of

_RUNS_SHOWN = 4
_ENOUGH = 4  # distinct values, below which a match between elements is likely to be chance


def explain(
    got: Array, expected: Array, wrong: Array, before: Array | None = None, slack: Array | float = 0.0
) -> list[str]:
    """`before` is what the buffer held at launch. Values within `slack` of those expected count as equal."""
    got, expected, wrong = (np.atleast_1d(array) for array in (got, expected, wrong))
    lines = list(_places(wrong))
    values, wanted = got.astype(np.float64), expected.astype(np.float64)
    slack = np.broadcast_to(slack, got.shape)
    untouched = 0 if before is None else int((bits_of(got) == bits_of(np.atleast_1d(before)))[wrong].sum())
    if untouched > wrong.sum() / 8:
        share = "they all" if untouched == wrong.sum() else f"{untouched} of them"
        return [*lines, f"{share} still hold what the buffer held before: they were never written"]
    if len(np.unique(values[wrong])) == 1 and wrong.sum() > 1:
        lines.append(f"they are all {values[wrong][0]:g}")
    elif len(np.unique(values[wrong])) >= min(_ENOUGH, wrong.sum()) > 1:
        if _same(np.sort(values[wrong]), np.sort(wanted[wrong]), slack[wrong].max()):
            transposed = got.ndim > 1 and got.shape[-1] == got.shape[-2] and _same(values.mT, wanted, slack)
            lines.append(f"they are the right values in the wrong places{': transposed' * transposed}")
        elif copy := _copied(values, wanted, wrong, slack):
            lines.append(copy)
    return [*lines, _spread(got, values[wrong], wanted[wrong])]


def _same(a: Array, b: Array, slack: Array | float) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(((a == b) | (np.abs(a - b) <= slack)).all())


def _places(wrong: Array) -> Iterator[str]:
    if wrong.all() or wrong.sum() == 1:
        return
    names = {1: ["elements"], 2: ["rows", "columns"]}.get(wrong.ndim) or [f"axis {n} at" for n in range(wrong.ndim)]
    along: list[Any] = [
        wrong.any(tuple(other for other in range(wrong.ndim) if other != axis)) for axis in range(wrong.ndim)
    ]
    parts = [f"{name} {_indices(hit)}" for name, hit in zip(names, along) if not hit.all()]
    if parts:
        fills = wrong.sum() == np.prod([hit.sum() for hit in along])
        yield f"they {'fill' if fills else 'lie in'} {' and '.join(parts)}"
    elif tile := _tile(wrong):
        yield f"they fill whole {'x'.join(map(str, tile))} tiles, the first at {np.argwhere(wrong)[0].tolist()}"
    else:
        yield "they are spread over the whole result"


def _indices(hit: Array) -> str:
    """`4-7, 12`, or `8-15 of every 16` where they repeat."""
    period = next(size for size in range(1, len(hit) + 1) if size > len(hit) // 2 or (hit[size:] == hit[:-size]).all())
    period = len(hit) if period > len(hit) // 2 else period
    edges = np.flatnonzero(np.diff(hit[:period], prepend=False, append=False)).reshape(-1, 2)
    runs = [str(start) if end == start + 1 else f"{start}-{end - 1}" for start, end in edges[:_RUNS_SHOWN]]
    return ", ".join(runs) + ", ..." * (len(edges) > _RUNS_SHOWN) + f" of every {period}" * (period < len(hit))


def _tile(wrong: Array) -> list[int] | None:
    """The largest tiles that are each wholly wrong or wholly right."""
    sizes = [
        int(np.gcd.reduce(np.nonzero(np.diff(wrong, axis=axis))[axis] + 1)) or wrong.shape[axis]
        for axis in range(wrong.ndim)
    ]
    return sizes if max(sizes) > 1 else None


def _copied(values: Array, wanted: Array, wrong: Array, slack: Array) -> str | None:
    """Whether the first wrong elements are what belongs a fixed distance away."""
    places = np.argwhere(wrong)
    first, sample = places[0], places[:16]
    with np.errstate(invalid="ignore"):
        origins = np.argwhere(np.abs(wanted - values[tuple(first)]) <= slack)
    for origin in origins[np.argsort(np.abs(origins - first).sum(1))[:64]]:
        moved = places + (origin - first)
        inside = ((moved >= 0) & (moved < wrong.shape)).all(1)
        source = tuple(moved[inside].T)
        matches = np.abs(values[tuple(places[inside].T)] - wanted[source]) <= slack[source]
        if inside[: len(sample)].all() and matches[: len(sample)].all():
            share = "they" if matches.sum() == len(places) else f"{matches.sum()} of them"
            return f"{share} are a copy of another tile: {first.tolist()} holds what belongs at {origin.tolist()}"
    return None


def _spread(got: Array, values: Array, wanted: Array) -> str:
    finite = np.isfinite(values) & np.isfinite(wanted)
    others = f"{(~finite).sum()} of them are, or should be, NaN or infinite"
    if not finite.any():
        return others
    differences, unit = (values - wanted)[finite] if finite.all() else values[finite] - wanted[finite], ""
    if got.dtype.kind not in "iub":
        format = format_of(got.dtype)
        exponents = np.frexp(np.maximum(np.abs(wanted[finite]), format.normal))[1]
        differences, unit = differences / np.ldexp(1.0, exponents - format.precision), " ULPs"
    spread = f"they are off by {differences.min():+.3g} to {differences.max():+.3g}{unit}"
    return spread if finite.all() else f"{spread}; {others}"
