"""This process's device memory. It lies in the host, at the addresses that `data_ptr()` gives."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.program.heap import MAX_FREED, Allocation, Heap

_MAX_QUARANTINED = 1 << 28  # bytes


class _Quarantine:
    """Holds the bytes that were freed last. A stale pointer to them would otherwise soon lead into a new tensor."""

    def __init__(self) -> None:
        self._held: deque[Array] = deque()
        self._size = 0

    def add(self, octets: Array) -> None:
        if octets.size <= _MAX_QUARANTINED:
            self._held.append(octets)
            self._size += octets.size
        while self._size > _MAX_QUARANTINED or len(self._held) > MAX_FREED:
            self._size -= self._held.popleft().size


_heap = Heap()
_quarantine = _Quarantine()
_lock = threading.RLock()
_numbers = count(1)
_released: deque[Allocation] = deque()  # a tensor can die at any moment, in the middle of a search of the heap too


@contextmanager
def heap() -> Iterator[Heap]:
    """For one thread at a time."""
    with _lock:
        while _released:
            allocation = _released.popleft()
            _quarantine.add(allocation.bytes)
            _heap.free(allocation)
        yield _heap


def allocate(address: int, size: int, owner: object, *, is_watched: bool) -> Allocation:
    """`owner` holds those bytes. It is kept for as long as a kernel may reach them."""
    interface = {"version": 3, "data": (address, False), "shape": (size,), "typestr": "|u1"}
    octets = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
    allocation = Allocation(f"tensor{next(_numbers)}", address, octets, is_watched=is_watched)
    with heap() as allocations:
        return allocations.add(allocation)


def release(allocation: Allocation) -> None:
    _released.append(allocation)
