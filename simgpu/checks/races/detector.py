"""Tells the clocks and the shadow memory what each step does, and enters what they find in a ledger."""

from __future__ import annotations

from collections.abc import Collection, Container, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from simgpu.checks.races.access_log import AccessLog
from simgpu.checks.races.clocks import Clocks
from simgpu.checks.races.footprint import Footprint
from simgpu.checks.races.handoffs import BatchHandoffs, Handoffs
from simgpu.checks.races.lanes import check_lanes
from simgpu.checks.races.ledger import Ledger
from simgpu.checks.races.pieces import DWORD, Pieces
from simgpu.checks.races.screen import Sharing
from simgpu.checks.races.shadow import Stored
from simgpu.checks.races.shadow_loops import Event
from simgpu.checks.races.sites import AccessSite, Extent, Kind, Sites
from simgpu.checks.races.waves import WaveRaces
from simgpu.checks.races.workgroups import compare
from simgpu.checks.waits.observer import Waits
from simgpu.checks.waits.progress import GUARANTEES, has_split_caches
from simgpu.checks.waits.streams import fence_in
from simgpu.engine.access import Access
from simgpu.engine.batch import Batch, Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import access_finder, accesses, stored_bytes
from simgpu.engine.observer import Action, Observer
from simgpu.program.buffers import Space
from simgpu.program.ordering import Fence
from simgpu.program.ssa import Step
from simgpu.program.steps import Arrive, Atomic, MemoryStep, Notice, Wait


class _State(NamedTuple):
    """Of one batch."""

    clocks: Clocks
    waves: WaveRaces
    handoffs: BatchHandoffs | None


class Detector(Observer):
    """This one watches LDS, and follows barriers. A launch runs it together with its `waits`, which come first."""

    kinds = MemoryStep, Notice, Arrive, Wait

    def __init__(self, launch: Launch, sites: Sites, ledger: Ledger, *, lds_only: bool = True) -> None:
        self.waits = Waits(launch.program, lds_only=lds_only)
        self.footprint: Footprint | None = None  # outside which it ignores accesses
        self.ignored: Container[AccessSite] = ()
        self._sites, self._ledger = sites, ledger

    def begin(self, batch: Batch) -> None:
        clocks = Clocks(self.waits.of(batch))
        batch.state[self] = _State(clocks, WaveRaces(batch, clocks, self._ledger), self._handoffs_of(batch, clocks))

    def end(self, batch: Batch) -> None:
        del batch.state[self]

    def before(self, step: Step) -> Action | None:
        if isinstance(step, MemoryStep):
            return self._access(step)
        if fence := fence_in(step):
            return partial(self._fence, fence)
        return self._arrive if isinstance(step, Arrive) else None

    def after(self, step: Step) -> Action | None:
        return partial(self._pass_barrier, step.location.line) if isinstance(step, Wait) else None

    def _handoffs_of(self, batch: Batch, clocks: Clocks) -> BatchHandoffs | None:
        return None

    def _watches(self, site: AccessSite) -> bool:
        return site.space is Space.LDS

    def _access(self, step: MemoryStep) -> Action | None:
        sites = self._sites.of.get(step, {})
        sites = {id: site for id, site in sites.items() if self._watches(site) and site not in self.ignored}
        find = access_finder(step)

        def run(group: Group) -> None:
            for access in find(group):
                if site := sites.get(access.storage.buffer.id):
                    if self.footprint:
                        access = self.footprint.narrowed(site, access, group.batch)
                    now, stream = self.waits.of(group.batch).now, self.waits.streams.of[step][site.space]
                    event, stored = Event(int(site.kind), now, stream, site.is_heeded, site.start), None
                    if site.kind is Kind.WRITE:
                        stored = Stored(stored_bytes(step, group), access.storage.bytes)
                    self._record(site, event, access, stored, group)

        return run if sites else None

    def _record(self, site: AccessSite, event: Event, access: Access, stored: Stored | None, group: Group) -> None:
        """Called before the step runs."""
        waves: WaveRaces = group.batch.state[self].waves
        visits = waves.visits(site, Pieces.of(access, site.start), access, starts_known=False)
        waves.add(site, event, visits, stored, group)
        if visits.lanes_collide:
            check_lanes(site, access, group, self._ledger)

    def _fence(self, fence: Fence, group: Group) -> None:
        state: _State = group.batch.state[self]
        if fence.acquire and state.handoffs:
            state.handoffs.acquire(group.waves, fence)
        if fence.acquire:
            state.clocks.acquire(group.waves, fence)
        if fence.release and state.handoffs:
            state.handoffs.release(group.waves, fence)

    def _arrive(self, group: Group) -> None:
        state: _State = group.batch.state[self]
        state.clocks.arrive(group.waves)
        if state.handoffs:
            state.handoffs.arrive(group.waves)

    def _pass_barrier(self, line: int, group: Group) -> None:
        state: _State = group.batch.state[self]
        state.clocks.pass_barrier(group.waves, line)
        if state.handoffs:
            state.handoffs.pass_barrier(group.waves)


class FullDetector(Detector):
    """For a rerun: it also watches the global memory that the screen found shared, and follows atomics."""

    def __init__(
        self, launch: Launch, sites: Sites, ledger: Ledger, sharing: Mapping[Extent, Sharing], known: Collection[Extent]
    ) -> None:
        """A write that leaves an extent as it was at the start counts as changing nothing only if that is `known`."""
        super().__init__(launch, sites, ledger, lds_only=False)
        self._sharing, self._has_split_caches = sharing, has_split_caches(launch.program.target)
        self._logs = {extent: AccessLog(extent, starts_known=extent in known) for extent in sharing}
        waves = launch.geometry.waves
        self._handoffs = Handoffs((waves, len(GUARANTEES), self.waits.streams.count)) if sites.flags else None

    def compare_workgroups(self) -> None:
        """Call it after the run, however that ended."""
        for log in self._logs.values():
            compare(log, self._handoffs, self._ledger, has_split_caches=self._has_split_caches)

    def after(self, step: Step) -> Action | None:
        if not isinstance(step, MemoryStep):
            return super().after(step)
        sites = self._sites.of.get(step, {})
        flags = {id: site for id, site in sites.items() if site.is_atomic and site.extent in self._sites.flags}
        acquire = step.ordering if isinstance(step, Atomic) and step.ordering.acquire else None

        def hand_over(group: Group) -> None:
            state: _State = group.batch.state[self]
            for access in accesses(step, group) if flags else ():
                if state.handoffs and (site := flags.get(access.storage.buffer.id)):
                    state.handoffs.atomic(site, access, group)
            if acquire:
                state.clocks.empty_caches(group.waves, acquire)
            if acquire and state.handoffs:
                state.handoffs.empty_caches(group.waves, acquire)

        return hand_over if flags or acquire else None

    def _handoffs_of(self, batch: Batch, clocks: Clocks) -> BatchHandoffs | None:
        return BatchHandoffs(self._handoffs, batch, clocks) if self._handoffs else None

    def _watches(self, site: AccessSite) -> bool:
        sharing = self._sharing.get(site.extent)
        return sharing is None or sharing.is_shared or sharing.is_rewritten

    def _record(self, site: AccessSite, event: Event, access: Access, stored: Stored | None, group: Group) -> None:
        if site.space is Space.LDS:
            return super()._record(site, event, access, stored, group)
        if site.step.writes and not access.storage.bytes.flags.writeable:
            return  # the engine is about to refuse it
        state: _State = group.batch.state[self]
        sharing, log, batch = self._sharing[site.extent], self._logs[site.extent], group.batch
        if stored and sharing.is_rewritten:
            check_lanes(site, access, group, self._ledger)
        pieces = Pieces.of(access, site.start).cut(DWORD)
        by_waves, by_workgroups = (
            pieces._replace(active=pieces.active & each) for each in sharing.shared(pieces.offsets)
        )
        if batch.shape[1] > 1 and by_waves.active.any():
            visits = state.waves.visits(site, by_waves, access, starts_known=log.starts_known)
            state.waves.add(site, event, visits, stored, group)
        if by_workgroups.active.any():
            knowledge = state.handoffs.knowledge if state.handoffs else np.zeros(batch.shape[:2], np.int64)
            log.add(site, event, by_workgroups, stored, batch, knowledge)
