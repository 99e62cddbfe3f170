"""Vector clocks that span a launch.

A launch has too many waves for a table of them all. But a wave can be known in other workgroups only by its releases,
so such a clock holds, for each wave that has released anything, the number of its last known release. A second
number does the same for what the wave has handed on without a release, which is less.
"""

from __future__ import annotations

from itertools import zip_longest

import numpy as np

from simgpu.engine.pages import PageTable, with_room
from simgpu.numerics.dtypes import Array

_CHUNK = 256
_NOTHING = np.zeros(_CHUNK, np.uint32)


class LaunchClock:
    """It never changes. It is held in chunks, which it shares with the clocks that it was made from."""

    __slots__ = ("_chunks",)

    def __init__(self, chunks: tuple[Array, ...] = ()) -> None:
        self._chunks = chunks

    @classmethod
    def of(cls, slot: int, release: int) -> LaunchClock:
        chunk = _NOTHING.copy()
        chunk[slot % _CHUNK] = release
        return cls((*[_NOTHING] * (slot // _CHUNK), chunk))

    def __bool__(self) -> bool:
        return bool(self._chunks)

    def __or__(self, other: LaunchClock) -> LaunchClock:
        """What either knows. It is `self` itself if the other adds nothing."""
        if other is self or not other:
            return self
        if not self:
            return other
        pairs = zip_longest(self._chunks, other._chunks, fillvalue=_NOTHING)
        chunks = tuple(mine if mine is theirs or theirs is _NOTHING else _later(mine, theirs) for mine, theirs in pairs)
        for each in (self, other):
            if len(chunks) == len(each._chunks) and all(a is b for a, b in zip(chunks, each._chunks)):
                return each
        return LaunchClock(chunks)

    def __getitem__(self, slots: Array) -> Array:
        numbers, places = np.unique(slots // _CHUNK, return_inverse=True)
        chunks = [self._chunks[number] if number < len(self._chunks) else _NOTHING for number in numbers.tolist()]
        return np.stack(chunks)[places.reshape(slots.shape), slots % _CHUNK]


def _later(first: Array, second: Array) -> Array:
    if first is _NOTHING:
        return second
    both = np.maximum(first, second)
    octets = both.tobytes()
    return first if octets == first.tobytes() else second if octets == second.tobytes() else both


class Releases:
    """All of one run, numbered from 1. Each is the clock of its own workgroup (see `Clocks`) that a wave handed on."""

    def __init__(self, waves: int, clock_shape: tuple[int, ...]) -> None:
        self.count = 0
        self._givers = np.arange(2 * waves)  # of a workgroup: each wave, with and without a release
        self._slots = PageTable()  # by giver of the launch: its place in a `LaunchClock`
        self._clocks = np.zeros((1, *clock_shape), np.uint32)

    def add(self, workgroup: int, wave: int, clock: Array, *, is_partial: bool = False) -> LaunchClock:
        """A wave's releases must be added in their order."""
        self.count += 1
        with_room(self._clocks, self.count + 1)[self.count] = clock
        giver = workgroup * len(self._givers) + 2 * wave + is_partial
        return LaunchClock.of(int(self._slots.allot(np.array(giver))), self.count)

    def clock_of(self, workgroup: int, known: LaunchClock) -> Array:
        """What a clock knows of the waves of one workgroup."""
        return self._clocks[self._known_releases(np.array(workgroup), known)].max(axis=0)

    def last_known(self, known: LaunchClock, workgroups: Array, waves: Array, streams: Array) -> Array:
        """`[position, guarantee]`: for each of those waves and streams, the last access that a clock knows of."""
        return self._clocks[self._known_releases(workgroups, known), waves[:, None], :, streams[:, None]].max(axis=1)

    def _known_releases(self, workgroups: Array, known: LaunchClock) -> Array:
        return known[self._slots.find(workgroups[..., None] * len(self._givers) + self._givers)]
