"""Moves tags as values move: through registers, and through memory.

A tag is an unsigned integer that stands beside an element, in `group.shadows[observer]`, or beside a byte of memory.
Zero says nothing, and a value whose tags are all zero has none. Where one element is made of several, the greatest tag
stands for them.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import gcd, prod

import numpy as np
from numpy.typing import DTypeLike

from simgpu.engine.access import Access, read, write
from simgpu.engine.storage import Storage
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer, Space
from simgpu.program.packing import byte_size
from simgpu.program.steps import Move
from simgpu.program.types import Type, shape_of, width_of
from simgpu.program.values import THREAD_AXES, UNIFORM


def through_move(step: Move, tags: Sequence[Array | None], values: Sequence[Array]) -> Array | None:
    """The result's tags, given each operand's tags and values. The tags of controls play no part."""
    like = next((own for own in tags[: step.moved] if own is not None), None)
    if like is None:
        return None
    moved = [
        np.zeros(UNIFORM + operand.shape, like.dtype) if own is None else own
        for operand, own in zip(step.operands[: step.moved], tags)
    ]
    return step.compute(*moved, *values[step.moved :])


def through_repack(tags: Array, source: Type, result: Type) -> Array:
    return _regroup(tags, width_of(source), width_of(result), shape_of(result))


def by_byte(tags: Array, type: Type) -> Array:
    """The tags of a value, as `[workgroup, wave, lane, byte]`."""
    return _regroup(tags, width_of(type), 8, (byte_size(type),))


def by_element(tags: Array, type: Type) -> Array:
    """The reverse of `by_byte`."""
    return _regroup(tags, 8, width_of(type), shape_of(type))


def _regroup(tags: Array, old_width: int, new_width: int, shape: tuple[int, ...]) -> Array:
    threads, unit = tags.shape[:THREAD_AXES], gcd(old_width, new_width)
    pieces = tags.reshape(*threads, -1).repeat(old_width // unit, axis=-1)
    wanted = prod(shape) * new_width // unit
    if pieces.shape[-1] < wanted:
        pieces = np.pad(pieces, [(0, 0)] * THREAD_AXES + [(0, wanted - pieces.shape[-1])])
    return pieces[..., :wanted].reshape(*threads, *shape, new_width // unit).max(axis=-1)


class TaggedMemory:
    """A tag for each byte of a buffer, at first zero. One copy serves a batch's workgroups while they agree."""

    def __init__(self, buffer: Buffer, threads: tuple[int, ...], dtype: DTypeLike) -> None:
        """`threads` is the batch's shape. A global buffer has one copy, whichever batches use it."""
        self._dtype = np.dtype(dtype)
        self._space, self._batch, self._threads = buffer.space, threads, (1, *threads[1:])
        copies = prod(self._threads) if buffer.space is Space.PRIVATE else 1
        self._storage = Storage.zeroed(replace(buffer, size=buffer.size * self._dtype.itemsize), copies)

    def load(self, access: Access) -> Array:
        """`[workgroup, wave, lane, byte]`. What inactive runs give means nothing: see `active_bytes`."""
        self._part_ways(access.offsets)
        storage, size = self._storage, access.size * self._dtype.itemsize
        return read(storage, self._offsets(access), size, self._threads, 0, storage.buffer.size)[0].view(self._dtype)

    def store(self, access: Access, tags: Array) -> None:
        """`tags` is `[workgroup, wave, lane, byte]`."""
        self._part_ways(access.offsets, access.active, tags)
        storage, octets = self._storage, np.ascontiguousarray(tags, self._dtype).view(np.uint8)
        write(storage, self._offsets(access), access.active, octets, self._threads, 0, storage.buffer.size)

    def update(self, access: Access, combine: np.ufunc, tags: Array) -> None:
        """Like `store`, but each lane's tags are combined with what is there, as an atomic does."""
        self._part_ways(access.offsets, access.active, tags)
        threads = self._batch if self._space is Space.GLOBAL else self._threads
        per_copy = {Space.GLOBAL: prod(threads), Space.LDS: prod(threads[1:]), Space.PRIVATE: 1}[self._space]
        copies = np.arange(prod(threads)).reshape(*threads, 1) // per_copy
        places = (access.offsets[..., None] + np.arange(access.size)).reshape(*access.offsets.shape[:THREAD_AXES], -1)
        copies, places, tags, active = np.broadcast_arrays(copies, places, tags, active_bytes(access))
        combine.at(self._storage.bytes.view(self._dtype), (copies[active], places[active]), tags[active])

    def _offsets(self, access: Access) -> Array:
        offsets = access.offsets.view(np.uint64)
        return offsets if self._dtype.itemsize == 1 else offsets * np.uint64(self._dtype.itemsize)

    def _part_ways(self, *arrays: Array) -> None:
        if self._threads != self._batch and self._space is not Space.GLOBAL and any(len(each) > 1 for each in arrays):
            self._threads = self._batch
            self._storage = Storage(self._storage.buffer, np.tile(self._storage.bytes, (self._batch[0], 1)))


def active_bytes(access: Access) -> Array:
    """`access.active`, made to broadcast to `[workgroup, wave, lane, byte]`."""
    return access.active if access.active.shape[-1] == 1 else access.active.repeat(access.size, axis=-1)
