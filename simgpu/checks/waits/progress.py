"""How far the accesses of each wave of a batch have got.

Accesses are numbered as they are issued, so one number for each stream says which are complete.
"""

import numpy as np

from simgpu.checks.waits.streams import ISSUED, Streams
from simgpu.machine.targets import Target
from simgpu.numerics.dtypes import Array
from simgpu.program.ordering import AsyncMark, AsyncWait, Counter, CounterWait, Fence, ImplicitWait, Issued, Scope

# The guarantee that an access is complete: what the IR promises, or only what the backend happens to emit.
PROMISED, EMITTED = GUARANTEES = range(2)
QUEUE_LENGTH = 64  # no counter holds more


def has_split_caches(target: Target) -> bool:
    """The waves of an RDNA workgroup may run on two compute units, and so go through two caches."""
    return target.major >= 10


class Progress:
    """Its arrays begin `[row, wave]`. A row stands for a workgroup or, while they all do the same things, for all.

    `waves` is always a mask, `[workgroup, wave]`, of which either axis may be 1.
    """

    def __init__(self, target: Target, streams: Streams, workgroups: int, waves: int) -> None:
        self.streams = streams
        self.now = 0  # the number of the last access
        # [row, wave, guarantee, stream]: the last access that is complete. What is promised is also emitted.
        self.completed = np.zeros((1, waves, len(GUARANTEES), streams.count), np.uint32)
        self.has_split_caches = has_split_caches(target)
        self._workgroups = workgroups
        # Newest first: the access that each machine instruction belongs to or, for marks, that each follows.
        self._queues = {key: np.zeros((1, waves, QUEUE_LENGTH), np.uint32) for key in (*streams.queued, AsyncMark)}
        self._newest_inexact = {counter: np.zeros((1, waves), np.uint32) for counter in streams.queued}

    def rows(self, by_wave: Array) -> Array:
        """The same, made to fit the rows. Each workgroup gets its own row the first time that workgroups differ."""
        if len(by_wave) == 1 or len(self.completed) > 1:
            return by_wave
        if (by_wave == by_wave[:1]).all():
            return by_wave[:1]
        self.give_each_a_row()
        return by_wave

    def give_each_a_row(self) -> None:
        copies = self._workgroups // len(self.completed)
        self.completed = self.completed.repeat(copies, axis=0)
        self._queues = {key: queue.repeat(copies, axis=0) for key, queue in self._queues.items()}
        self._newest_inexact = {key: each.repeat(copies, axis=0) for key, each in self._newest_inexact.items()}

    def count(self, waves: Array, counter: Counter, instructions: int, *, is_exact: bool) -> None:
        """The access that was just issued joins its counter's queue."""
        waves = self.rows(waves)
        self._enqueue(counter, waves, instructions)
        if not is_exact:
            np.copyto(self._newest_inexact[counter], self.now, where=waves)

    def touch_lds(self, waves: Array) -> None:
        """LLVM waits for plain copies before any access to LDS that may alias them."""
        self._complete(self.rows(waves), EMITTED, self.streams.plain_copies)

    def use(self, newest: Array, streams: list[int]) -> None:
        """`newest` has, for each wave, the number of the last read whose value it uses.

        That waits for the read; but if it is of LDS, LLVM may sink the use past a barrier.
        """
        newest = self.rows(newest)[..., None]
        for stream in streams:
            completed = self.completed[:, :, EMITTED if self.streams.in_lds[stream] else PROMISED :, stream]
            np.maximum(completed, newest, out=completed)

    def arrive(self, waves: Array) -> None:
        waves = self.rows(waves)
        np.copyto(self.completed[..., ISSUED], self.now, where=waves[..., None])
        if not self.has_split_caches:  # there a barrier's code is the same, whatever it promises of global memory
            self._complete(waves, EMITTED, self.streams.in_global_memory & ~self.streams.landed)

    def end(self, waves: Array) -> None:
        self._complete(self.rows(waves), EMITTED, self.streams.all)

    def notice(self, waves: Array, event: object) -> None:
        waves, streams = self.rows(waves), self.streams
        match event:
            case Fence(release=True, waits=True):
                self._complete(waves, PROMISED, streams.completed_by(event))
                if event.scope is Scope.AGENT and event.global_memory:
                    self._complete(waves, EMITTED, streams.plain_copies | streams.async_copies)
            case Issued(counter) if counter in streams.queued:
                self.now += 1
                self._enqueue(counter, waves, 1)
            case CounterWait(counter, 0):
                self._complete(waves, PROMISED, streams.on_counter[counter])
            case CounterWait(counter, count):
                oldest_left = self._queues[counter][..., min(count, QUEUE_LENGTH) - 1]
                self._complete(waves, PROMISED, streams.on_counter[counter], _before(oldest_left))
                # If a backend splits an access, what is older than that one is complete after all.
                self._complete(waves, EMITTED, streams.on_counter[counter], _before(self._newest_inexact[counter]))
            case ImplicitWait():
                self._complete(waves, EMITTED, streams.all)
            case AsyncMark():
                self._enqueue(AsyncMark, waves, 1)
            case AsyncWait(count) if count < QUEUE_LENGTH:
                self._complete(waves, PROMISED, streams.async_copies, self._queues[AsyncMark][..., count])

    def _complete(self, waves: Array, guarantee: int, streams: Array, last: Array | None = None) -> None:
        completed, which = self.completed[:, :, guarantee:], waves[..., None, None] & streams
        np.maximum(completed, self.now if last is None else last[..., None, None], out=completed, where=which)

    def _enqueue(self, key: Counter | type[AsyncMark], waves: Array, count: int) -> None:
        queue = self._queues[key]
        longer = np.roll(queue, count, axis=-1)
        longer[..., :count] = self.now
        np.copyto(queue, longer, where=waves[..., None])


def _before(numbers: Array) -> Array:
    return np.maximum(numbers, 1) - 1
