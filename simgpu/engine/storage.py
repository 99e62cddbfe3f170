"""The bytes behind a buffer."""

import mmap
from collections.abc import Iterable

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer, Space


class Storage:
    """As `[copy, byte]`: one copy of a global, else one per workgroup or lane of the batch."""

    __slots__ = ("address", "buffer", "bytes", "stride")

    def __init__(self, buffer: Buffer, copies: Array) -> None:
        self.buffer = buffer
        self.bytes = copies
        self.address: int = copies.ctypes.data  # in the host
        self.stride = 0 if buffer.space is Space.GLOBAL else buffer.size

    @classmethod
    def zeroed(cls, buffer: Buffer, copies: int) -> "Storage":
        return cls(buffer, np.zeros((copies, buffer.size), np.uint8))


def extents_of(storages: Iterable[Storage]) -> list[list[Storage]]:
    """Those that share memory go together, the lowest first. Empty ones are left out."""
    extents: list[list[Storage]] = []
    end = 0
    for storage in sorted((each for each in storages if each.buffer.size), key=lambda each: each.address):
        if storage.address >= end:
            extents.append([])
        extents[-1].append(storage)
        end = max(end, storage.address + storage.buffer.size)
    return extents


def untouched(size: int) -> Array:
    """Zero bytes that cost only the small pages that are touched. NumPy would ask for huge ones."""
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)
