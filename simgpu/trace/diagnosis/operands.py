"""An instruction needs one row of A in each of its rows, one column of B in each column, and the same k in both."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.trace.diagnosis.factors import Factor, departures
from simgpu.trace.ranges import index_of


def operand_faults(a: Factor, b: Factor, is_wrong: bool) -> Iterator[tuple[str, str]]:
    """`is_wrong` says that results differ from those expected."""
    matters = (a.elements >= 0).any(axis=2, keepdims=True) & (b.elements >= 0).any(axis=2, keepdims=True)
    valid = [matters & (factor.elements >= 0) for factor in (a, b)]
    axes = [factor.k_axis(own) for factor, own in zip((a, b), valid)]
    for factor, own, axis in zip((a, b), valid, axes):
        row, name = "row" if factor is a else "column", factor.buffer.name
        shape = factor.buffer.shape
        if axis == -1 and replace(factor, buffer=replace(factor.buffer, shape=shape[::-1])).k_axis(own) in (0, 1):
            yield factor.name, f"{factor.name} is transposed: {name} is {shape}, but is read as {shape[::-1]}"
            return
        fullest = own.sum(axis=3, keepdims=True).argmax(axis=2, keepdims=True)
        pattern, both = np.take_along_axis(factor.elements, fullest, 2), own & np.take_along_axis(own, fullest, 2)
        wrong = departures(factor.elements - pattern, both) != 0
        cause, doubt = f"the {row}s of {factor.name} do not take their k in one order", ""
        if axis == -1 and a.plain and b.plain and (wrong.any() or is_wrong):
            # Weights that were shuffled into the instruction's order keep their shape, and all rows look alike.
            doubt = "" if wrong.any() else f"; that is right only if {name} was shuffled in advance"
            mixed = min((departures(index, own) != 0 for index in index_of(factor.buffer, factor.elements)), key=np.sum)
            if mixed.any():
                wrong, cause = mixed, f"a {row} of {factor.name} mixes rows and columns of {name}"
            elif doubt:
                yield factor.name, f"the {row}s of {factor.name} start at different k of {name}{doubt}"
                return
        if wrong.any():
            wave, block, line, k = np.argwhere(wrong)[0]
            first = own[wave, block, line].argmax()
            held = ", but ".join(f"{factor.at(wave, block, line, each)} as k = {each}" for each in (first, k))
            yield factor.name, f"{cause}: for {row} {line} in wave {wave}, {held}{doubt}"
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
