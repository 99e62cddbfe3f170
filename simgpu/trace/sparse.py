"""A huge array of which little is used."""

import numpy as np
from numpy.typing import DTypeLike

from simgpu.engine.access import Access
from simgpu.numerics.dtypes import Array
from simgpu.program.values import THREAD_AXES

_PAGE = 4096


class Sparse:
    """At first all zero. It takes memory only for the pages that are written."""

    def __init__(self, size: int, dtype: DTypeLike) -> None:
        self._rows = np.zeros(size // _PAGE + 1, np.int32)  # by page; row 0 of the pool stays zero
        self._pool = np.zeros((2, _PAGE), dtype)
        self._used = 1

    def __getitem__(self, places: Array) -> Array:
        return self._pool[self._rows[places // _PAGE], places % _PAGE]

    def __setitem__(self, places: Array, values: Array) -> None:
        pages = places // _PAGE
        new = np.unique(pages[self._rows[pages] == 0])
        self._rows[new] = self._used + np.arange(len(new))
        self._used += len(new)
        if self._used > len(self._pool):
            self._pool = np.concatenate([self._pool, np.zeros((self._used, _PAGE), self._pool.dtype)])
        self._pool[self._rows[pages], places % _PAGE] = values


def bytes_touched(access: Access, threads: tuple[int, ...]) -> tuple[Array, Array]:
    """Each byte's offset, and whether it is really accessed, as `[workgroup, wave, lane, byte]`."""
    runs = (*threads, access.offsets.shape[THREAD_AXES], access.size)
    lanes = (..., slice(threads[2]), slice(None))
    places = np.broadcast_to(access.offsets[lanes][..., None] + np.arange(access.size), runs)
    return places.reshape(*threads, -1), np.broadcast_to(access.active[lanes][..., None], runs).reshape(*threads, -1)


def lanes_of(batch_shape: tuple[int, ...], threads: int) -> tuple[int, ...]:
    """The batch's shape, less the 63 lanes that a workgroup of one thread does not have."""
    return (batch_shape[0], 1, 1) if threads == 1 else batch_shape
