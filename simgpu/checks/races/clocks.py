"""The vector clocks of a workgroup's waves: which accesses of the other waves happen before what each does next.

A barrier orders nothing by itself. It hands the other waves what was complete when a wave arrived.
"""

import numpy as np

from simgpu.checks.races.sites import AccessSite, Kind
from simgpu.checks.waits.progress import EMITTED, PROMISED, Progress
from simgpu.checks.waits.streams import ISSUED
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.ordering import Fence, Scope

ALWAYS = np.iinfo(np.uint32).max  # later than any access
_ARRIVALS = 4  # remembered; a split barrier lets a wave get one ahead of the slowest


class Clocks:
    """Of one batch, with the rows of its `Progress`.

    A clock is `[other wave, guarantee, stream]`: the number of the last access that happens before.
    """

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        _, waves, *completed = progress.completed.shape
        self._own = np.arange(waves)
        self.known = np.zeros((1, waves, waves, *completed), np.uint32)  # [row, wave]: a clock
        self.known[:, self._own, self._own] = ALWAYS
        self.cached = self.known.copy()  # as it was when the wave last emptied its cache
        # By scope: what atomics have handed the wave, for an acquire of that scope to take.
        self.heard: dict[Scope, Array] = {}
        self.barrier_line = np.zeros((1, waves), np.uint32)  # of the last one passed
        self._arrived = np.zeros((1, waves), np.uint32)  # at how many barriers
        self._arrivals = np.zeros((1, waves, _ARRIVALS, *completed), np.uint32)  # what was complete at the last few

    @property
    def differ(self) -> bool:
        """Whether workgroups have rows of their own."""
        return len(self.progress.completed) > 1

    def view(self, site: AccessSite) -> Array:
        """The clocks by which an access is judged."""
        if site.space is Space.LDS and self.progress.streams.copies:
            self._expose_copies(copying=site.step.copy is not None)
        if site.bypasses_caches:
            return np.maximum(self.known, self.heard[Scope.AGENT]) if self.heard else self.known
        through_cache = site.kind is Kind.READ and site.space is Space.GLOBAL and self.progress.has_split_caches
        return self.cached if through_cache else self.known

    def arrive(self, waves: Array) -> None:
        waves = self._rows(waves)
        self._arrived += waves
        row, wave = np.nonzero(waves & (self._arrived > 0))
        self._arrivals[row, wave, self._arrived[row, wave] % _ARRIVALS] = self.progress.completed[row, wave]

    def pass_barrier(self, waves: Array, line: int) -> None:
        row, wave = np.nonzero(self._rows(waves) & (self._arrived > 0))
        passed = self._arrived[row, wave, None]
        handed = self._arrivals[row[:, None], self._own, passed % _ARRIVALS]
        if (ended := self._arrived[row] < passed).any():
            handed[ended] = self.progress.completed[row][ended]
        self.known[row, wave] = np.maximum(self.known[row, wave], handed)
        self.barrier_line[row, wave] = line

    def acquire(self, waves: Array, fence: Fence) -> None:
        if self.heard:
            taken = waves[..., None, None, None] & self.progress.streams.in_spaces_of(fence)
            np.maximum(self.known, self.heard[fence.scope], out=self.known, where=taken)
        self.empty_caches(waves, fence)

    def empty_caches(self, waves: Array, acquire: Fence) -> None:
        if self.progress.has_split_caches and acquire.covers(Space.GLOBAL):
            waves = self._rows(waves)
            np.copyto(self.cached, self.known, where=waves[..., None, None, None])

    def listen(self) -> None:
        """Makes ready for atomics to hand clocks from wave to wave, which each workgroup does in its own way."""
        self.progress.give_each_a_row()
        self._follow_rows()
        self.heard = {scope: np.zeros_like(self.known) for scope in (Scope.WORKGROUP, Scope.AGENT)}

    def learn(self, row: int, wave: int, clock: Array, fence: Fence) -> None:
        """One wave acquires that clock, and no other that it has heard."""
        known = self.known[row, wave]
        np.maximum(known, clock, out=known, where=self.progress.streams.in_spaces_of(fence))

    def hear(self, row: int, wave: int, clock: Array, scope: Scope) -> None:
        heard = self.heard[scope][row, wave]
        np.maximum(heard, clock, out=heard)

    def to_release(self, rows: Array, waves: Array) -> Array:
        """For each of those waves, the clock that it hands on: what it knows, and what is complete of its own."""
        clocks = self.known[rows, waves]
        clocks[np.arange(len(waves)), waves] = self.progress.completed[rows, waves]
        return clocks

    def past_caches(self, row: int, wave: int) -> Array:
        """The clock that a wave hands on without a release: the accesses that went past the caches, and have ended."""
        streams, (clock,) = self.progress.streams, self.to_release(np.array([row]), np.array([wave]))
        clock[wave, :, ISSUED] = self.progress.now
        return (
            np.where(streams.awaited, np.maximum(clock, clock[..., [ISSUED]]), self._landed(clock)) * streams.coherent
        )

    def without_write_back(self, rows: Array, waves: Array, *, has_several_l2s: bool) -> Array:
        """Like `to_release`. With one L2, LLVM relies on a wave's wait for the writes that it has seen others make."""
        clocks = self.to_release(rows, waves)
        if has_several_l2s:
            return self._landed(clocks) * ~self.progress.streams.cached
        own = np.arange(len(waves)), waves
        clocks[own] = self._landed(clocks[own])
        return clocks

    def _landed(self, clocks: Array) -> Array:
        """Without the writes that nothing has waited for."""
        streams = self.progress.streams
        return np.where(streams.writes, np.minimum(clocks, clocks[..., streams.landed]), clocks)

    def _expose_copies(self, *, copying: bool) -> None:
        """All in a wave is in order, but for its async copies, and for what a copy overtakes."""
        self._follow_rows()
        streams, completed = self.progress.streams, self.progress.completed
        own = np.where(streams.async_copies & streams.in_lds, completed, ALWAYS)
        if copying:
            overtaken = streams.in_lds & ~streams.async_copies & ~streams.plain_copies
            np.copyto(own[:, :, PROMISED], completed[:, :, EMITTED], where=overtaken)
        self.known[:, self._own, self._own] = own

    def _rows(self, waves: Array) -> Array:
        waves = self.progress.rows(waves)
        self._follow_rows()
        return waves

    def _follow_rows(self) -> None:
        if (copies := len(self.progress.completed) // len(self.known)) > 1:
            by_row = (self.known, self.cached, self.barrier_line, self._arrived, self._arrivals)
            self.known, self.cached, self.barrier_line, self._arrived, self._arrivals = (
                each.repeat(copies, axis=0) for each in by_row
            )
