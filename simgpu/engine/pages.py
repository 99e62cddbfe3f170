"""Shadow state that costs only the pages that are touched, however large the memory that it describes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from simgpu.numerics.dtypes import Array
from simgpu.numerics.jit import inline, kernel

_FIRST_CAPACITY = 64
_SPARSE_PAGE_BITS = 9


class Buckets(NamedTuple):
    """A `PageTable` as compiled loops take it: a hash table with chains."""

    heads: Array  # [bucket]: the slot that begins its chain
    following: Array  # [slot]: the next in its chain
    pages: Array  # [slot]: the page that has it
    used: Array  # one number: how many slots there are, counting slot 0


class PageTable:
    """Gives each page a slot, from 1 up in the order of first touch. Slot 0 stands for all untouched pages.

    A page is any non-negative int64, so `workgroup * pages + page` serves too. The table holds no data: its user keeps
    arrays that are indexed by slot, and grows them with `with_room`. It takes 16 to 32 bytes a page, and has no lock.

    A compiled loop takes `buckets`, and calls `find_slot` or, after `reserve`, `allot_slot`.
    """

    def __init__(self) -> None:
        self.buckets = _empty(_FIRST_CAPACITY)

    @property
    def used(self) -> int:
        """How many rows an array that is indexed by slot needs."""
        return int(self.buckets.used[0])

    @property
    def pages(self) -> Array:
        """By slot."""
        return self.buckets.pages[: self.used]

    def find(self, pages: Array) -> Array:
        slots = np.empty(np.shape(pages), np.int32)
        _find_all(self.buckets, _plain(pages), slots.reshape(-1))
        return slots

    def allot(self, pages: Array) -> Array:
        """Likewise, but a page that has no slot gets one."""
        slots, pages, done = np.empty(np.shape(pages), np.int32), _plain(pages), 0
        while (done := done + _allot_while_room(self.buckets, pages[done:], slots.reshape(-1)[done:])) < len(pages):
            self.reserve(1)
        return slots

    def reserve(self, more: int) -> None:
        """Makes room for that many new pages. It may replace `buckets`; slots stay as they are."""
        if self.used + more > len(self.buckets.pages):
            pages, self.buckets = self.pages[1:], _empty(1 << (self.used + more - 1).bit_length())
            self.allot(pages)


def with_room(array: Array, rows: int) -> Array:
    """The array with at least that many rows, the new ones zero.

    It grows in place, so that no second copy is ever held. No view of it may be used afterwards.
    """
    if rows > len(array):
        array.resize((rows + rows // 16, *array.shape[1:]), refcheck=False)
    return array


class SparseArray:
    """An array without an end, at first all zero."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._table = PageTable()
        self._pool = np.zeros((1, 1 << _SPARSE_PAGE_BITS), dtype)

    def __getitem__(self, places: Array) -> Array:
        return self._pool[self._table.find(places >> _SPARSE_PAGE_BITS), places & self._pool.shape[1] - 1]

    def __setitem__(self, places: Array, values: Array) -> None:
        slots = self._table.allot(places >> _SPARSE_PAGE_BITS)
        with_room(self._pool, self._table.used)[slots, places & self._pool.shape[1] - 1] = values

    def runs(self) -> tuple[Array, Array, Array]:
        """The start, the length and the value of each run of equal values other than zero, in order."""
        slots = 1 + np.argsort(self._table.pages[1:])
        pages, pool = self._table.pages[slots], self._pool[slots]
        flat, size = pool.ravel(), pool.shape[1]
        begins = np.ones(flat.shape, bool)
        begins[1:] = flat[1:] != flat[:-1]
        begins[size::size] |= np.diff(pages) > 1
        firsts = np.flatnonzero(begins)
        lengths, values = np.diff(firsts, append=len(flat)), flat[firsts]
        starts = pages[firsts // size] * size + firsts % size
        return starts[values != 0], lengths[values != 0], values[values != 0]


def _empty(capacity: int) -> Buckets:
    heads, following = np.zeros((2, capacity), np.int32)
    return Buckets(heads, following, np.zeros(capacity, np.int64), np.ones(1, np.int64))


def _plain(pages: Array) -> Array:
    """Numba would compile the loops again for another type, or for a strided or read-only array."""
    flat = np.ravel(pages)
    return flat.astype(np.int64, copy=not flat.flags.writeable)


@inline
def _bucket(buckets: Buckets, page: int) -> np.uint64:
    """Neighbouring pages get neighbouring buckets, which is kind to caches. Groups of 16 are scattered."""
    scattered = np.uint64(page >> 4) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)  # Fibonacci hashing
    return scattered + np.uint64(page) & np.uint64(len(buckets.heads) - 1)


@inline
def find_slot(buckets: Buckets, page: int) -> int:
    slot = buckets.heads[_bucket(buckets, page)]
    while slot and buckets.pages[slot] != page:
        slot = buckets.following[slot]
    return int(slot)


@inline
def allot_slot(buckets: Buckets, page: int) -> int:
    """There must be room: see `PageTable.reserve`."""
    slot = find_slot(buckets, page)
    if not slot:
        slot, bucket = buckets.used[0], _bucket(buckets, page)
        buckets.pages[slot], buckets.following[slot] = page, buckets.heads[bucket]
        buckets.heads[bucket] = slot
        buckets.used[0] += 1
    return slot


@kernel
def _find_all(buckets: Buckets, pages: Array, slots: Array) -> None:
    last, slot = -1, 0
    for position in range(len(pages)):
        if pages[position] != last:
            last = pages[position]
            slot = find_slot(buckets, last)
        slots[position] = slot


@kernel
def _allot_while_room(buckets: Buckets, pages: Array, slots: Array) -> int:
    """Says how many of the pages it got through."""
    last, slot = -1, 0
    for position in range(len(pages)):
        if pages[position] != last:
            if buckets.used[0] == len(buckets.pages):
                return position
            last = pages[position]
            slot = allot_slot(buckets, last)
        slots[position] = slot
    return len(pages)
