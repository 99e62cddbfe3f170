"""Vector clocks that span a launch.

A launch has too many waves for a table of them all. But a wave can be known in other workgroups only by its releases,
so such a clock holds, for each wave that has released anything, the number of its last known release. A second
number does the same for what the wave has handed on without a release, which is less.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial, reduce
from itertools import compress, count, zip_longest
from operator import is_not

import numpy as np

from simgpu.engine.pages import with_room
from simgpu.numerics.dtypes import Array

_CHUNK = 256
_NOTHING = np.zeros(_CHUNK, np.uint32)


class LaunchClock:
    """It never changes. It is held in chunks, which it shares with the clocks that it was made from."""

    __slots__ = ("_chunks",)

    def __init__(self, chunks: tuple[Array, ...] = ()) -> None:
        self._chunks = chunks

    def __bool__(self) -> bool:
        return bool(self._chunks)

    def __or__(self, other: LaunchClock) -> LaunchClock:
        """What either knows. It is `self` itself if the other adds nothing."""
        if other is self or not other:
            return self
        if not self:
            return other
        mine, theirs = self._chunks, other._chunks
        chunks = [*mine, *theirs[len(mine) :]]
        is_mine, is_theirs = len(mine) >= len(theirs), len(mine) <= len(theirs)
        # Few chunks differ, however many waves have released, so only those cost a trip of this loop.
        for number in compress(count(), map(is_not, mine, theirs)):
            chunks[number] = later = _later(mine[number], theirs[number])
            is_mine, is_theirs = is_mine and later is mine[number], is_theirs and later is theirs[number]
        return self if is_mine else other if is_theirs else LaunchClock(tuple(chunks))

    def with_release(self, slot: int, release: int) -> LaunchClock:
        """That is the latest of its wave."""
        chunks, (number, place) = list(self._chunks), divmod(slot, _CHUNK)
        chunks += [_NOTHING] * (number + 1 - len(chunks))
        chunks[number] = chunks[number].copy()
        chunks[number][place] = release
        return LaunchClock(tuple(chunks))

    def __getitem__(self, slot: int) -> int:
        return self.chunk(slot // _CHUNK).item(slot % _CHUNK)

    def chunk(self, number: int) -> Array:
        return self._chunks[number] if number < len(self._chunks) else _NOTHING


NO_CLOCK = LaunchClock()


def _later(first: Array, second: Array) -> Array:
    if first is _NOTHING or second is _NOTHING:
        return second if first is _NOTHING else first
    both = np.maximum(first, second)
    octets = both.tobytes()
    return first if octets == first.tobytes() else second if octets == second.tobytes() else both


class Releases:
    """All of one run, numbered from 1. Each is the clock of its own workgroup (see `Clocks`) that a wave handed on."""

    def __init__(self, clock_shape: tuple[int, ...]) -> None:
        self.count = 0
        # By workgroup, and then by wave and whether it is without a release: its place in a `LaunchClock`.
        self._slots: defaultdict[int, defaultdict[tuple[int, bool], int]]
        self._slots = defaultdict(partial(defaultdict, count(1).__next__))  # slot 0 stays empty
        self._clocks = np.zeros((1, *clock_shape), np.uint32)

    def add(
        self, workgroup: int, wave: int, clock: Array, known: LaunchClock = NO_CLOCK, *, is_partial: bool = False
    ) -> LaunchClock:
        """Gives it together with what is `known`. A wave's releases must be added in their order."""
        self.count += 1
        with_room(self._clocks, self.count + 1)[self.count] = clock
        return known.with_release(self._slots[workgroup][wave, is_partial], self.count)

    def clock_of(self, workgroup: int, known: LaunchClock) -> Array:
        """What a clock knows of the waves of one workgroup."""
        return reduce(
            np.maximum, [self._clocks[known[slot]] for slot in self._slots[workgroup].values()], self._clocks[0]
        )

    def last_known(
        self, clocks: Sequence[LaunchClock], which: Array, workgroups: Array, waves: Array, streams: Array
    ) -> Array:
        """`[position, guarantee]`: for each of those waves and streams, the last access that `clocks[which]` knows."""
        ids, rows = np.unique(workgroups, return_inverse=True)
        table = np.array([*zip_longest(*([0, *self._slots[id].values()] for id in ids.tolist()), fillvalue=0)]).T
        pairs, places = np.unique(which * len(ids) + rows, return_inverse=True)
        releases = _entries(clocks, pairs[:, None] // len(ids), table[pairs % len(ids)])
        return self._clocks[releases[places], waves[:, None], :, streams[:, None]].max(axis=1)


def _entries(clocks: Sequence[LaunchClock], which: Array, slots: Array) -> Array:
    """`clocks[which][slots]`, for arrays."""
    span = int(slots.max()) // _CHUNK + 1
    wanted, places = np.unique(which * span + slots // _CHUNK, return_inverse=True)
    chunks = np.stack([clocks[each // span].chunk(each % span) for each in wanted.tolist()])
    return chunks[places.reshape(slots.shape), slots % _CHUNK]
