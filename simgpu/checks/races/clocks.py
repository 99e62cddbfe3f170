"""Which of each wave's accesses are complete, and which of those the other waves have been told about.

Accesses are numbered as they are issued, and those of one channel complete in order, so one number per channel says
how far a wave has got. A barrier orders nothing by itself: it hands the others what was complete on arrival.
"""

from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from simgpu.machine.targets import Target
from simgpu.numerics.dtypes import Array
from simgpu.program.ordering import AsyncMark, AsyncWait, Counter, CounterWait, Fence, ImplicitWait

# How surely an access is complete: by what the IR promises, or at least by what the backend happens to emit.
PROMISED, EMITTED = 0, 1
NEVER = np.iinfo(np.uint32).max  # later than any access
_ARRIVALS = 4  # remembered; a split barrier lets a wave get one ahead of the slowest
_QUEUE = 64  # no counter holds more


class Channel(IntEnum):
    """A read whose use matters has a channel of its own, numbered after these, which completes with its kind's too."""

    LDS = 0
    GLOBAL_READ = 1
    GLOBAL_WRITE = 2
    COPY_TARGET = 3
    COPY_SOURCE = 4
    ASYNC_TARGET = 5
    ASYNC_SOURCE = 6
    ISSUED = 7  # every access: it tells whether a barrier lies between two


def _set(*channels: Channel) -> Array:
    return np.isin(list(Channel), channels)


_ISSUED, _LDS = _set(Channel.ISSUED), _set(Channel.LDS)
_GLOBAL_READS, _GLOBAL_WRITES = _set(Channel.GLOBAL_READ), _set(Channel.GLOBAL_WRITE)
_COPIES, _ASYNC = _set(Channel.COPY_TARGET, Channel.COPY_SOURCE), _set(Channel.ASYNC_TARGET, Channel.ASYNC_SOURCE)
_GLOBAL = _GLOBAL_READS | _GLOBAL_WRITES | _set(Channel.COPY_SOURCE)  # as a fence sees it
_ALL_GLOBAL = _GLOBAL | _set(Channel.ASYNC_SOURCE)


class Milestones(NamedTuple):
    """By row and wave. Most are the number of the last access before something happened, and zero if it has not."""

    arrived: Array  # at how many barriers
    barrier_line: Array  # of the last one passed
    non_copy: Array  # the newest of the `LOADS` that is not a copy
    atomic: Array
    # A lock or flag among waves: a release then an atomic, or an atomic then an acquire, with no barrier between.
    open_release: Array
    open_atomic: Array
    published: Array
    subscribed: Array
    # The same among workgroups.
    last_agent_release: Array
    first_agent_acquire: Array


class Clocks:
    """Of one batch. A row stands for a workgroup or, while they all do the same things, for all.

    `waves` is always a mask, `[workgroup, wave]`, of which either axis may be 1.
    """

    def __init__(
        self, target: Target, threads: tuple[int, ...], reads: Sequence[Channel], counted: Collection[Counter]
    ) -> None:
        """`reads` has the kind of each read with its own channel; `counted`, the counters not always drained."""
        self._workgroups, waves, _ = threads
        self._kinds = np.array([*Channel, *reads])
        self.now = 0  # the number of the last access
        self.channels = np.zeros(256, np.int32)  # by access
        self.milestones = Milestones(*np.zeros((len(Milestones._fields), 1, waves), np.uint32))
        # [row, wave, surety, channel]: the last access that is complete, now and at recent arrivals.
        self._completed = np.zeros((1, waves, 2, len(self._kinds)), np.uint32)
        self._arrivals = np.zeros((1, waves, _ARRIVALS, 2, len(self._kinds)), np.uint32)
        # [row, wave, other, surety, channel]: the last access by `other` that precedes what `wave` does next.
        self.told = np.zeros((1, waves, waves, 2, len(self._kinds)), np.uint32)
        self._own = np.arange(waves)
        self.told[:, self._own, self._own] = NEVER
        # The waves of an RDNA workgroup may run on two compute units, and so read through two caches.
        self.has_caches = target.major >= 10
        self.acquired = self.told.copy()  # as it was when the cache was last emptied
        stores_apart = target.has("store_counter")
        self._counters = {
            Counter.LDS: _LDS,
            Counter.LOADS: _GLOBAL_READS | _COPIES | _ASYNC | _GLOBAL_WRITES & (not stores_apart),
            Counter.STORES: _GLOBAL_WRITES & stores_apart,
        }
        # Newest first: the access that each machine instruction belongs to or, for marks, that each follows.
        self._queues = {key: np.zeros((1, waves, _QUEUE), np.uint32) for key in (*counted, AsyncMark)}

    @property
    def shared(self) -> bool:
        return len(self.told) == 1

    def issue(self, channel: int) -> None:
        self.now += 1
        if self.now == len(self.channels):
            self.channels = np.tile(self.channels, 2)
        self.channels[self.now] = channel

    def count(self, waves: Array, channel: Channel, instructions: int) -> None:
        """The access that was just issued joins its counter's queue."""
        waves = self._rows(waves)
        for counter, channels in self._counters.items():
            if channels[channel] and counter in self._queues:
                self._push(counter, waves, instructions)
                if counter is Counter.LOADS and not (_COPIES | _ASYNC)[channel]:
                    np.copyto(self.milestones.non_copy, self.now, where=waves)

    def expose_copies(self, *, copying: bool) -> None:
        """Before an access to LDS. All in a wave is in order, but for its async copies and what a copy overtakes."""
        completed = self._settled(self._completed)
        own = np.where(self._kinds == Channel.ASYNC_TARGET, completed, NEVER)
        if copying:
            np.copyto(own[:, :, PROMISED], completed[:, :, EMITTED], where=self._kinds == Channel.LDS)
        self.told[:, self._own, self._own] = own

    def touch_lds(self, waves: Array) -> None:
        """LLVM waits for plain copies before any access to LDS that may alias them."""
        self._complete(self._rows(waves), EMITTED, _COPIES)

    def atomic(self, waves: Array) -> None:
        waves = self._rows(waves)
        marks = self.milestones
        np.copyto(marks.atomic, self.now, where=waves)
        np.copyto(marks.open_atomic, self.now, where=waves)
        np.maximum(marks.published, marks.open_release, out=marks.published, where=waves)

    def use(self, reads: Array, channels: list[int]) -> None:
        """`reads` has, for each wave, the number of the newest read whose value it uses.

        That waits for the read; but if it is of LDS, LLVM may sink the use past a barrier.
        """
        reads = self._rows(reads)
        for channel in channels:
            completed = self._completed[:, :, EMITTED if self._kinds[channel] == Channel.LDS else PROMISED, channel]
            np.maximum(completed, reads, out=completed)

    def arrive(self, waves: Array) -> None:
        waves = self._rows(waves)
        marks = self.milestones
        self._complete(waves, PROMISED, _ISSUED)
        if not self.has_caches:  # there a barrier's code is the same, whatever it promises of global memory
            self._complete(waves, EMITTED, _ALL_GLOBAL)
        np.add(marks.arrived, waves, out=marks.arrived)
        row, wave = np.nonzero(waves & (marks.arrived > 0))
        self._arrivals[row, wave, marks.arrived[row, wave] % _ARRIVALS] = self._settled(self._completed[row, wave])
        marks.open_release[row, wave] = marks.open_atomic[row, wave] = 0

    def pass_barrier(self, waves: Array, line: int) -> None:
        waves = self._rows(waves)
        arrived = self.milestones.arrived
        row, wave = np.nonzero(waves & (arrived > 0))
        passed = arrived[row, wave, None]
        told = self._arrivals[row[:, None], self._own, passed % _ARRIVALS]
        if (ended := arrived[row] < passed).any():
            told[ended] = self._settled(self._completed[row][ended])
        told[np.arange(len(wave)), wave] = NEVER
        self.told[row, wave] = told
        self.milestones.barrier_line[row, wave] = line

    def end(self, waves: Array) -> None:
        self._complete(self._rows(waves), EMITTED, ~_ISSUED)

    def notice(self, waves: Array, event: object) -> None:
        waves = self._rows(waves)
        match event:
            case Fence(release=release, acquire=acquire):
                if release:
                    self._release(waves, event)
                if acquire:
                    self._acquire(waves, event)
            case CounterWait(counter, count):
                self._wait(waves, counter, min(count, _QUEUE))
            case ImplicitWait():
                self._complete(waves, EMITTED, ~_ISSUED)
            case AsyncMark():
                self._push(AsyncMark, waves, 1)
            case AsyncWait(count) if count < _QUEUE:
                self._complete(waves, PROMISED, _ASYNC, self._queues[AsyncMark][..., count])

    def _release(self, waves: Array, fence: Fence) -> None:
        self._complete(waves, PROMISED, (_LDS | _COPIES) & fence.lds | _GLOBAL & fence.global_memory)
        np.copyto(self.milestones.open_release, self.now, where=waves)
        if fence.agent and fence.global_memory:
            self._complete(waves, EMITTED, _ASYNC | _COPIES)
            np.copyto(self.milestones.last_agent_release, self.now, where=waves)

    def _acquire(self, waves: Array, fence: Fence) -> None:
        marks = self.milestones
        np.maximum(marks.subscribed, marks.open_atomic, out=marks.subscribed, where=waves)
        if fence.agent and fence.global_memory:
            first = waves & (marks.first_agent_acquire == 0) & (marks.atomic > 0)
            np.copyto(marks.first_agent_acquire, self.now, where=first)
        if fence.global_memory and self.has_caches:
            np.copyto(self.acquired, self.told, where=waves[..., None, None, None])

    def _wait(self, waves: Array, counter: Counter, count: int) -> None:
        channels = self._counters[counter]
        if count == 0:
            self._complete(waves, PROMISED, channels)
            return
        queue = self._queues[counter]
        self._complete(waves, PROMISED, channels, np.maximum(queue[..., count - 1], 1) - 1)
        # LLVM merges and splits all but copies, so what is older than one of those may be complete after all.
        newest = self.milestones.non_copy if counter is Counter.LOADS else queue[..., 0]
        self._complete(waves, EMITTED, channels, np.maximum(newest, 1) - 1)

    def _complete(self, waves: Array, surety: int, channels: Array, last: Array | None = None) -> None:
        completed, which = self._completed[:, :, surety, : len(Channel)], waves[..., None] & channels
        np.maximum(completed, self.now if last is None else last[..., None], out=completed, where=which)

    def _settled(self, completed: Array) -> Array:
        """With what follows from it: a read completes with its kind, and what is promised is also emitted."""
        return np.maximum.accumulate(np.maximum(completed, completed[..., self._kinds]), axis=-2)

    def _push(self, key: Counter | type[AsyncMark], waves: Array, count: int) -> None:
        queue = self._queues[key]
        longer = np.roll(queue, count, axis=-1)
        longer[..., :count] = self.now
        np.copyto(queue, longer, where=waves[..., None])

    def _rows(self, by_wave: Array) -> Array:
        """The same, made to fit the rows. They part ways the first time that workgroups differ."""
        if len(by_wave) == 1 or not self.shared:
            return by_wave
        if (by_wave == by_wave[:1]).all():
            return by_wave[:1]

        def parted(array: Array) -> Array:
            return array.repeat(self._workgroups, axis=0)

        self._completed, self._arrivals = parted(self._completed), parted(self._arrivals)
        self.told, self.acquired = parted(self.told), parted(self.acquired)
        self.milestones = Milestones._make(map(parted, self.milestones))
        self._queues = {key: parted(queue) for key, queue in self._queues.items()}
        return by_wave
