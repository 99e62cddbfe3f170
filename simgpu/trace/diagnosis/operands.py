"""An instruction needs one row of A in each of its rows, one column of B in each column, and the same k in both."""

from collections.abc import Iterator

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.trace.diagnosis.factors import Factor, departures
from simgpu.trace.ranges import index_of


def operand_faults(a: Factor, b: Factor) -> Iterator[tuple[str, str]]:
    matters = (a.elements >= 0).any(axis=2, keepdims=True) & (b.elements >= 0).any(axis=2, keepdims=True)
    valid = [matters & (factor.elements >= 0) for factor in (a, b)]
    axes = [factor.k_axis(own) for factor, own in zip((a, b), valid)]
    for factor, own, axis in zip((a, b), valid, axes):
        row = "row" if factor is a else "column"
        fullest = own.sum(axis=3, keepdims=True).argmax(axis=2, keepdims=True)
        pattern, both = np.take_along_axis(factor.elements, fullest, 2), own & np.take_along_axis(own, fullest, 2)
        wrong = departures(factor.elements - pattern, both) != 0
        if axis == -1 and a.plain and b.plain:
            rows, columns = (departures(index, own) != 0 for index in index_of(factor.buffer, factor.elements))
            wrong = rows if rows.sum() < columns.sum() else columns
            cause = f"a {row} of {factor.name} mixes rows and columns of {factor.buffer.name}"
        else:
            cause = f"the {row}s of {factor.name} do not take their k in one order"
        if wrong.any():
            wave, block, line, k = np.argwhere(wrong)[0]
            first = own[wave, block, line].argmax()
            held = ", but ".join(f"{factor.at(wave, block, line, each)} as k = {each}" for each in (first, k))
            yield factor.name, f"{cause}: for {row} {line} in wave {wave}, {held}"
            return
    if len(plain_axes := [axis for axis in axes if axis is not None and axis >= 0]) == 2:
        yield from _pairing_faults(a, b, plain_axes, valid)


def _pairing_faults(a: Factor, b: Factor, axes: list[int], valid: list[Array]) -> Iterator[tuple[str, str]]:
    depths = [factor.buffer.shape[axis] for factor, axis in zip((a, b), axes)]
    if depths[0] != depths[1]:
        if depths[0] == b.buffer.shape[1 - axes[1]] and axes == [1, 1] and a.buffer is not b.buffer:
            yield (
                "transposed",
                f"B is transposed: k runs along the last axis of {b.buffer.name}, which is not as long as A's",
            )
        return
    ks = [np.where(own, index_of(f.buffer, f.elements)[axis], -1) for f, axis, own in zip((a, b), axes, valid)]
    wrong = (ks[0].max(axis=2) != ks[1].max(axis=2)) & valid[0].any(axis=2)
    if wrong.any():
        wave, block, k = np.argwhere(wrong)[0]
        first, second = (f.at(wave, block, int(own[wave, block, :, k].argmax()), k) for f, own in zip((a, b), valid))
        yield "k", f"A and B disagree about k: as k = {k} in wave {wave}, {first} of A, but {second} of B"
