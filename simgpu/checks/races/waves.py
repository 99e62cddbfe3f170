"""Races among the waves of each workgroup of a batch."""

from math import prod
from typing import NamedTuple

import numpy as np

from simgpu.checks.races.clocks import Clocks
from simgpu.checks.races.ledger import IF_IT_MATTERS, Cause, Ledger, Race, RaceKey, party_in
from simgpu.checks.races.pieces import Pieces
from simgpu.checks.races.shadow import ShadowMemory, Stored, Visits
from simgpu.checks.races.shadow_loops import TALLY, Disorder, Event, tally
from simgpu.checks.races.sites import AccessSite, Extent
from simgpu.checks.waits.progress import PROMISED
from simgpu.checks.waits.streams import ISSUED
from simgpu.engine.batch import Batch, Group
from simgpu.engine.calls import CallStacks
from simgpu.numerics.dtypes import Array
from simgpu.program.ordering import Scope


class _Issued(NamedTuple):
    site: AccessSite
    stream: int
    trips: list[Array]  # of the loops around it
    calls: CallStacks


class WaveRaces:
    def __init__(self, batch: Batch, clocks: Clocks, ledger: Ledger) -> None:
        self._threads, self._workgroups, self._clocks, self._ledger = batch.shape, batch.workgroups, clocks, ledger
        self._shadows: dict[Extent, ShadowMemory] = {}
        self._issued: dict[tuple[Extent, int], _Issued] = {}  # by the access's number

    def visits(self, site: AccessSite, pieces: Pieces, access: object, *, starts_known: bool) -> Visits:
        if site.extent not in self._shadows:
            self._shadows[site.extent] = ShadowMemory(site.extent, self._threads, starts_known=starts_known)
        return self._shadows[site.extent].visits(site, pieces, access, clocks_differ=self._clocks.differ)

    def add(self, site: AccessSite, event: Event, visits: Visits, stored: Stored | None, group: Group) -> None:
        trips = [group.trips(loop) for loop in site.step.block.loops]
        self._issued[site.extent, event.number] = issued = _Issued(site, event.stream, trips, group.batch.calls)
        if disorder := self._shadows[site.extent].add(visits.records, event, stored, self._clocks.view(site)):
            with self._ledger.lock:
                self._ledger.excuse(site.line, self._workgroups[disorder.excused].tolist())
                self._report(issued, visits.records, disorder)

    def _report(self, later: _Issued, visits: Array, disorder: Disorder) -> None:
        site, races, conflicts = later.site, self._ledger.races, disorder.conflicts
        tallies = np.empty(min(conflicts.size, prod(self._threads)), TALLY)
        raced = self._ledger.raced[site.extent]
        for row, number, verdict, lanes, visit in tallies[: tally(visits, conflicts, tallies)].tolist():
            rival = self._issued[site.extent, number].site
            writer, other = (rival, site) if site.only_reads else (site, rival)
            if verdict == IF_IT_MATTERS:
                raced.reads.add(other.step)
            if race := races.get(RaceKey(site.extent, writer.line, verdict, self._workgroups.item(row))):
                race.count += lanes
            else:
                self._ledger.add(self._race(later, row, visits[visit], conflicts[row % len(conflicts), visit], lanes))
        if (is_raced := disorder.readers != 0).any():
            size = self._shadows[site.extent].cell_size
            raced.add_readers(visits["offset"][is_raced], size, disorder.readers[is_raced])

    def _race(self, later: _Issued, row: int, visit: np.void, conflict: np.void, count: int) -> Race:
        wave, other = int(visit["wave"]), int(conflict["wave"])
        earlier = self._issued[later.site.extent, int(conflict["number"])]
        return Race(
            earlier=party_in(
                earlier.site, self._workgroups, (row, other, int(conflict["lane"])), earlier.trips, earlier.calls
            ),
            later=party_in(later.site, self._workgroups, (row, wave, int(visit["lane"])), later.trips, later.calls),
            offset=int(visit["offset"]),
            verdict=int(conflict["verdict"]),
            cause=self._cause(row, wave, other, int(conflict["number"]), earlier.stream),
            barrier_line=int(self._clocks.barrier_line[row % len(self._clocks.known), wave]),
            count=count,
        )

    def _cause(self, row: int, wave: int, other: int, number: int, stream: int) -> Cause:
        """Why an access by `other` does not happen before what `wave` does now."""
        clocks = self._clocks
        known = clocks.known[row % len(clocks.known), wave, other, PROMISED]
        if other == wave:
            return Cause.COPY_WAIT
        if number <= known[stream]:
            return Cause.CACHE_FLUSH
        if clocks.heard and number <= clocks.heard[Scope.AGENT][row, wave, other, PROMISED, stream]:
            return Cause.ACQUIRE
        return Cause.WAIT if number <= known[ISSUED] else Cause.BARRIER
