"""Which of each wave's accesses are complete, and which of those the other waves have been told about.

Accesses are numbered as they are issued, and those of one channel complete in order, so one number per channel says
how far a wave has got. A barrier orders nothing by itself: it hands the others what was complete on arrival.
"""

from collections.abc import Collection
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from simgpu.engine.ordering import AsyncMark, AsyncWait, Counter, CounterWait, Fence, ImplicitWait
from simgpu.machine.targets import Target
from simgpu.numerics.dtypes import Array

# How surely an access is complete: by what the IR promises, or only by what the backend happens to emit.
PROMISED, EMITTED = 0, 1
HISTORY = 4  # arrivals remembered; a split barrier lets a wave get one ahead of the slowest
NOW = HISTORY
_QUEUE = 64  # no counter holds more


class Channel(IntEnum):
    """After these, each read has a channel of its own, for the use of its value."""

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


_ISSUED, _LDS, _GLOBAL_READS, _GLOBAL_WRITES = (
    _set(each) for each in (Channel.ISSUED, Channel.LDS, Channel.GLOBAL_READ, Channel.GLOBAL_WRITE)
)
_COPIES, _ASYNC = _set(Channel.COPY_TARGET, Channel.COPY_SOURCE), _set(Channel.ASYNC_TARGET, Channel.ASYNC_SOURCE)
_GLOBAL = _GLOBAL_READS | _GLOBAL_WRITES | _set(Channel.COPY_SOURCE)


class Knowledge(NamedTuple):
    """A row stands for a workgroup or, while there is only one row, for all of the batch."""

    complete: Array  # [arrival % HISTORY or NOW, row, wave, surety, channel]: the last access that is
    arrived: Array  # [row, wave]: barriers
    passed: Array  # [row, wave]
    acquired: Array  # [row, reader, writer, surety]: the last global write that the reader's cache cannot hide
    channels: Array  # [access]: its channel, and that of its use


class Milestones(NamedTuple):
    """By row and wave. Most are the number of the last access before something happened, and zero if it has not."""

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
    """Of one batch. `waves` is always a mask, `[workgroup, wave]`, of which either axis may be 1."""

    def __init__(
        self, target: Target, workgroups: int, waves: int, channels: int, counted: Collection[Counter]
    ) -> None:
        """`counted` has the counters that some wait lets stay above zero."""
        self.now = 0  # the number of the last access
        self.known = Knowledge(
            np.zeros((HISTORY + 1, 1, waves, 2, channels), np.uint32),
            np.zeros((1, waves), np.int64),
            np.zeros((1, waves), np.int64),
            np.zeros((1, waves, waves, 2), np.uint32),
            np.zeros((256, 2), np.int32),
        )
        self.milestones = Milestones(*np.zeros((len(Milestones._fields), 1, waves), np.uint32))
        self._workgroups = workgroups
        self._caches_global = needs_acquire(target)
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
        return len(self.known.passed) == 1

    def issue(self, channel: Channel, use: int) -> None:
        self.now += 1
        if self.now == len(self.known.channels):
            self.known = self.known._replace(channels=np.tile(self.known.channels, (2, 1)))
        self.known.channels[self.now] = channel, use

    def count(self, waves: Array, channel: Channel, instructions: int) -> None:
        """The access that was just issued joins its counter's queue."""
        waves = self._rows(waves)
        for counter, channels in self._counters.items():
            if channels[channel] and counter in self._queues:
                self._push(counter, waves, instructions)
                if counter is Counter.LOADS and not (_COPIES | _ASYNC)[channel]:
                    np.copyto(self.milestones.non_copy, self.now, where=waves)

    def touch_lds(self, waves: Array) -> None:
        """LLVM waits for plain copies before any access to LDS that may alias them."""
        self._complete(self._rows(waves), EMITTED, _COPIES)

    def atomic(self, waves: Array) -> None:
        waves, marks = self._rows(waves), self.milestones
        np.copyto(marks.atomic, self.now, where=waves)
        np.copyto(marks.open_atomic, self.now, where=waves)
        np.maximum(marks.published, marks.open_release, out=marks.published, where=waves)

    def use(self, reads: Array, channels: list[int], surety: int) -> None:
        """`reads` gives, for each wave, the number of the newest read whose value it is using."""
        reads = self._rows(reads)
        complete = self.known.complete[NOW, :, :, surety]
        complete[..., channels] = np.maximum(complete[..., channels], reads[..., None])

    def arrive(self, waves: Array) -> None:
        waves = self._rows(waves)
        self._complete(waves, PROMISED, _ISSUED)
        if not self._caches_global:  # there a barrier's code is the same, whatever it promises of global memory
            self._complete(waves, EMITTED, _GLOBAL | _set(Channel.ASYNC_SOURCE))
        complete, arrived = self.known.complete, self.known.arrived
        arrived += waves
        row, wave = np.nonzero(waves & np.ones(arrived.shape, bool))
        complete[arrived[row, wave] % HISTORY, row, wave] = complete[NOW, row, wave]
        for open_half in (self.milestones.open_release, self.milestones.open_atomic):
            np.copyto(open_half, 0, where=waves)

    def pass_barrier(self, waves: Array, line: int) -> None:
        waves = self._rows(waves)
        np.copyto(self.known.passed, self.known.arrived, where=waves)
        np.copyto(self.milestones.barrier_line, line, where=waves)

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

    def told(self, row: int, wave: int, other: int) -> Array:
        """`[surety, channel]`: what `wave` knows to be complete in `other`."""
        passed = self.known.passed[row, wave]
        return self.known.complete[passed % HISTORY if self.known.arrived[row, other] >= passed else NOW, row, other]

    def _release(self, waves: Array, fence: Fence) -> None:
        self._complete(waves, PROMISED, (_LDS | _COPIES) & fence.lds | _GLOBAL & fence.global_memory)
        np.copyto(self.milestones.open_release, self.now, where=waves)
        if fence.agent and fence.global_memory:
            self._complete(waves, EMITTED, _ASYNC | _COPIES)
            np.copyto(self.milestones.last_agent_release, self.now, where=waves)

    def _acquire(self, waves: Array, fence: Fence) -> None:
        marks, known = self.milestones, self.known
        np.maximum(marks.subscribed, marks.open_atomic, out=marks.subscribed, where=waves)
        if fence.agent and fence.global_memory:
            first = waves & (marks.first_agent_acquire == 0) & (marks.atomic > 0)
            np.copyto(marks.first_agent_acquire, self.now, where=first)
        if fence.global_memory and self._caches_global:
            passed = known.passed[:, :, None]
            slots = np.where(known.arrived[:, None, :] >= passed, passed % HISTORY, NOW)
            row, _, writer = np.indices(slots.shape, sparse=True)
            writes = known.complete[..., Channel.GLOBAL_WRITE][slots, row, writer]
            np.copyto(known.acquired, writes, where=waves[..., None, None])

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
        complete = self.known.complete[NOW, :, :, surety, : len(Channel)]
        np.maximum(
            complete, self.now if last is None else last[..., None], out=complete, where=waves[..., None] & channels
        )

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
        complete, *others, channels = self.known
        rows = self._workgroups
        self.known = Knowledge._make([complete.repeat(rows, 1), *(each.repeat(rows, 0) for each in others), channels])
        self.milestones = Milestones._make(each.repeat(rows, 0) for each in self.milestones)
        self._queues = {key: queue.repeat(rows, 0) for key, queue in self._queues.items()}
        return by_wave


def needs_acquire(target: Target) -> bool:
    """The waves of an RDNA workgroup may run on two compute units, each with a cache of its own."""
    return target.major >= 10
