"""Cuts accesses into pieces that either coincide or lie apart."""

from math import gcd
from typing import NamedTuple

import numpy as np

from simgpu.engine.access import Access
from simgpu.numerics.dtypes import Array
from simgpu.program.values import THREAD_AXES

DWORD = 4


class Pieces(NamedTuple):
    """Of one access. The arrays broadcast to `[workgroup, wave, lane, piece]`, in the order of a lane's bytes."""

    offsets: Array  # in the extent; the last axis is whole
    active: Array
    size: int

    @classmethod
    def of(cls, access: Access, start: int) -> "Pieces":
        """The access's own runs. Its buffer lies at `start` in the extent."""
        return cls(access.offsets + start if start else access.offsets, access.active, access.size)

    def alignment(self, most: int) -> int:
        """The greatest divisor of `most` at whose multiples every active piece begins and ends."""
        size = gcd(most, self.size)
        if size > 1 and np.bitwise_or.reduce(self.offsets, axis=None) % size:
            return gcd(size, int(np.bitwise_or.reduce(self.offsets * self.active, axis=None)))
        return size

    def cut(self, most: int) -> "Pieces":
        """Into aligned pieces, as large as can be up to `most`, which is a power of two."""
        size = self.alignment(most)
        if size == self.size:
            return self
        offsets = (self.offsets[..., None] + np.arange(0, self.size, size)).reshape(
            *self.offsets.shape[:THREAD_AXES], -1
        )
        active = self.active if self.active.shape[-1] == 1 else self.active.repeat(self.size // size, axis=-1)
        return Pieces(offsets, active, size)


def plain(array: Array) -> Array:
    """Numba would compile a loop again for a strided or read-only array."""
    return array if array.flags.carray else array.copy()
