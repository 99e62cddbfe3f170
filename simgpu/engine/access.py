"""One buffer's share of a memory step: which bytes each lane touches, and the moving of them."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

import numpy as np

from simgpu.engine.storage import Storage
from simgpu.engine.transfer import gather, scatter
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer, Space
from simgpu.program.values import THREAD_AXES


@dataclass(slots=True)
class Access:
    """Each lane's bytes fall into equal runs. The arrays broadcast to `[workgroup, wave, lane, run]`."""

    storage: Storage
    offsets: Array  # int64: where each run starts in the buffer; its last axis is whole
    size: int  # bytes in a run
    active: Array  # the runs that really happen: executed, unmasked and within every bound
    clamped: Array | None = None  # runs that a buffer resource drops, which is legal
    stray: Array | None = None  # runs outside the buffer, which is not
    next_buffer: Buffer | None = None  # the pointer's own, if it was at a seam and has stepped back into this one


def read(
    storage: Storage, offsets: Array, size: int, threads: tuple[int, ...], start: int, limit: int
) -> tuple[Array, int]:
    """`[workgroup, wave, lane, byte]` from `start + offsets`, and how many runs were left zero as past `limit`."""
    space = storage.buffer.space
    if space is Space.PRIVATE:
        shape, rows = threads, prod(threads)
        table = _rows(offsets, threads + offsets.shape[THREAD_AXES:], THREAD_AXES)
    else:
        rows = threads[0] if space is Space.LDS else len(offsets)
        shape, table = (rows, *offsets.shape[1:THREAD_AXES]), _rows(offsets, offsets.shape, 1)
    out = np.empty((rows, table.shape[1] * size), np.uint8)
    missed = gather(storage.address + start, storage.stride, limit, table, size, out)
    if missed:
        out.fill(0)
        gather(storage.address + start, storage.stride, limit, table, size, out)
    return out.reshape(*shape, -1), missed


def write(
    storage: Storage, offsets: Array, active: Array, data: Array, threads: tuple[int, ...], start: int, limit: int
) -> int:
    """Stores `data`, `[workgroup, wave, lane, byte]`. Returns how many active runs were dropped as past `limit`."""
    space, runs = storage.buffer.space, offsets.shape[-1]
    shape = threads
    if space is not Space.PRIVATE:
        for axis in (1, 2):  # lanes that all store the same thing to the same place need do so only once
            if active.shape[axis] > 1 == offsets.shape[axis] == data.shape[axis]:
                active = np.logical_or.reduce(active, axis, keepdims=True)
        shape = tuple(map(max, offsets.shape[:THREAD_AXES], active.shape, data.shape))
    outer = THREAD_AXES if space is Space.PRIVATE else 1
    rows = prod((threads if space is Space.LDS else shape)[:outer])
    return scatter(
        storage.address + start,
        storage.stride,
        rows,
        limit,
        _rows(offsets, (*shape, runs), outer),
        _rows(active, (*shape, runs), outer),
        data.shape[-1] // runs,
        _rows(data, (*shape, data.shape[-1]), outer),
    )


def _rows(values: Array, shape: tuple[int, ...], outer: int) -> Array:
    """A contiguous table with a row per copy of the buffer, or a single row where all would be alike."""
    if values.shape != shape:
        if prod(values.shape[:outer]) == 1:
            shape = values.shape[:outer] + shape[outer:]
        if values.shape != shape:
            whole = np.empty(shape, values.dtype)
            whole[...] = values
            values = whole
    if not values.flags.carray:  # Numba would compile the kernels again for a read-only array
        values = values.copy()
    return values.reshape(prod(shape[:outer]), -1)
