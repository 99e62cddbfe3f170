"""This process's device memory. It lies in the host, at the addresses that `data_ptr()` gives."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

import numpy as np

from simgpu.program.heap import Allocation, Heap

_heap = Heap()
_lock = threading.RLock()
_numbers = count(1)
_released: deque[Allocation] = deque()  # a tensor can die at any moment, in the middle of a search of the heap too


@contextmanager
def heap() -> Iterator[Heap]:
    """For one thread at a time."""
    with _lock:
        while _released:
            _heap.free(_released.popleft())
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


def note_write(allocation: Allocation, start: int, sizes: Sequence[int], strides: Sequence[int]) -> None:
    """Of a view, in bytes."""
    if (record := allocation.written) is not None and all(sizes):
        np.ndarray(tuple(sizes), np.uint8, record, start, tuple(strides)).fill(0xFF)
        allocation.settle()
