"""The gather and scatter behind every load and store: one address and one bounds check per run of bytes."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from simgpu.numerics.dtypes import Array
from simgpu.numerics.jit import inline, kernel


@intrinsic
def _copy(typing_context: Any, destination: Any, source: Any, size: Any) -> Any:
    """memcpy between addresses. With a constant size it becomes one move."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        destination, source = (builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2])
        cgutils.raw_memcpy(builder, destination, source, arguments[2], 1)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), generate


@inline
def _gather_row(base: int, last: int, offsets: Array, inside: bool, size: int, out: int) -> int:
    if inside:
        for position in range(offsets.size):
            _copy(out + position * size, base + np.int64(offsets[position]), size)
        return 0
    missed = 0
    for position in range(offsets.size):
        offset = offsets[position]
        if offset <= np.uint64(last):
            _copy(out + position * size, base + np.int64(offset), size)
        else:
            missed += 1
    return missed


@kernel
def gather(base: int, stride: int, limit: int, offsets: Array, size: int, out: Array) -> int:
    """Row r of `out` takes `size` bytes from each of `base + r * stride + offsets[r]`; one row of offsets serves all.

    Runs that do not end within `limit` are skipped; returns how many.
    """
    if limit < size:
        return offsets.size
    missed, last, highest = 0, limit - size, np.uint64(0)
    for offset in offsets[0]:
        highest = max(highest, offset)
    inside = len(offsets) == 1 and bool(highest <= np.uint64(last))  # then one check serves all rows
    for row in range(out.shape[0]):
        source, at = base + row * stride, offsets[row if offsets.shape[0] > 1 else 0]
        destination = np.int64(out.ctypes.data) + row * out.shape[1]
        if size == 2:
            missed += _gather_row(source, last, at, inside, 2, destination)
        elif size == 4:
            missed += _gather_row(source, last, at, inside, 4, destination)
        elif size == 8:
            missed += _gather_row(source, last, at, inside, 8, destination)
        elif size == 16:
            missed += _gather_row(source, last, at, inside, 16, destination)
        else:
            missed += _gather_row(source, last, at, inside, size, destination)
    return missed


@kernel
def scatter(
    base: int, stride: int, rows: int, limit: int, offsets: Array, active: Array, size: int, data: Array
) -> int:
    """The reverse of `gather`, for the active runs, in order. Any of the arrays may have one row for all."""
    missed = 0
    for row in range(rows):
        at, wanted = offsets[row if offsets.shape[0] > 1 else 0], active[row if active.shape[0] > 1 else 0]
        source = np.int64(data.ctypes.data) + (row if data.shape[0] > 1 else 0) * data.shape[1]
        for position in range(at.size):
            if not wanted[position]:
                continue
            if limit < size or at[position] > np.uint64(limit - size):
                missed += 1
                continue
            destination = base + row * stride + np.int64(at[position])
            if size == 4:
                _copy(destination, source + position * 4, 4)
            elif size == 16:
                _copy(destination, source + position * 16, 16)
            else:
                _copy(destination, source + position * size, size)
    return missed
