"""Sets of elements, lanes and lines, in few words."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from math import prod

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.trace.records import Named

_BOXES, _RUNS = 4, 6  # that are spelled out


def elements_at(buffer: Named, offsets: Array) -> Array:
    """The flat indices of the elements that those bytes are part of."""
    sharing = np.arange(max(8 // buffer.element_bits, 1))
    return np.unique(np.asarray(offsets).reshape(-1, 1) * 8 // buffer.element_bits + sharing)


def index_of(buffer: Named, flat: Array | int) -> tuple[Array, ...]:
    """Like `np.unravel_index`, with no limit on the first axis."""
    inner = buffer.shape[1:]
    return tuple(
        np.asarray(flat) // max(prod(inner[axis:]), 1) % (max(inner[axis - 1], 1) if axis else 2**62)
        for axis in range(len(inner) + 1)
    )


def element_name(buffer: Named, flat: int) -> str:
    return f"{buffer.name}[{', '.join(map(str, index_of(buffer, flat)))}]"


def describe(buffer: Named, elements: Array) -> str:
    """`arg0[17, 0:512]`, or a few such boxes."""
    boxes = _boxes(np.stack(index_of(buffer, elements), axis=-1))
    named = [f"{buffer.name}[{', '.join(map(_slices, box))}]" for box in boxes[:_BOXES]]
    rest = sum(prod(map(len, box)) for box in boxes[_BOXES:])
    return ", ".join(named) + f" and {rest} more of {buffer.name}" * bool(rest)


def listed(noun: str, numbers: Iterable[int]) -> str:
    """`lane 3`, or `lanes 0-15, 32`."""
    values = sorted(set(map(int, numbers)))
    runs = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in _runs(values)]
    if len(runs) > _RUNS:
        runs = [*runs[: _RUNS - 2], "...", runs[-1]]
    return f"{noun}{'s' * (len(values) > 1)} {', '.join(runs)}"


def _boxes(indices: Array) -> list[list[list[int]]]:
    """Products of a set of indices per axis, which together make up the sorted rows of `indices`."""
    axes = [np.unique(column).tolist() for column in indices.T]
    if prod(map(len, axes)) == len(indices):
        return [axes]
    alike: dict[bytes, tuple[list[int], Array]] = {}
    for rows in np.split(indices, np.flatnonzero(np.diff(indices[:, 0])) + 1):
        alike.setdefault(rows[:, 1:].tobytes(), ([], rows[:, 1:]))[0].append(int(rows[0, 0]))
    return [[firsts, *box] for firsts, rest in alike.values() for box in _boxes(rest)]


def _slices(values: Sequence[int]) -> str:
    runs = _runs(values)
    steps = set(np.diff(values).tolist())
    if len(runs) > 2 and len(steps) == 1:
        return f"{values[0]}:{values[-1] + 1}:{steps.pop()}"
    texts = [f"{run[0]}:{run[-1] + 1}" if len(run) > 1 else str(run[0]) for run in runs]
    if len(texts) > _RUNS:
        texts = [*texts[: _RUNS - 2], "...", texts[-1]]
    return texts[0] if len(texts) == 1 else f"{{{', '.join(texts)}}}"


def _runs(values: Sequence[int]) -> list[list[int]]:
    return [[value for _, value in run] for _, run in groupby(enumerate(values), lambda pair: pair[1] - pair[0])]
