"""Races between workgroups. A run logs its accesses to the dwords that they share, and the log is then compared.

An *era* of a cell begins with a plain write that changes it. Order is transitive, so it is enough to compare the
accesses of an era with each other, and with the writes of the next.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from simgpu.checks.races.access_log import AccessLog
from simgpu.checks.races.handoffs import Handoffs
from simgpu.checks.races.ledger import FAULT, IF_IT_MATTERS, NOTE, ORDERED, Cause, Ledger, Party, Race
from simgpu.checks.races.sites import ATOMIC_WRITE, READ, READS, WRITE
from simgpu.checks.waits.streams import ISSUED
from simgpu.numerics.dtypes import Array

_PAIRS_AT_ONCE = 1 << 18


def compare(log: AccessLog, handoffs: Handoffs | None, ledger: Ledger, *, has_split_caches: bool) -> None:
    """One cell stands for all that have the same history, unless it shows a race. Those are counted lane by lane."""
    comparison = partial(_Comparison, log, handoffs=handoffs, has_split_caches=has_split_caches)
    if (histories := log.histories()) is None:
        return
    sample = comparison(histories.of_examples())
    sample.excuse(ledger)
    if len(racing := sample.racing_cells()):
        (sample if histories.all_differ else comparison(histories.of_cells_like(racing))).report(ledger)


class _Comparison:
    """Of some cells of a log. An access is known by its position among the entries."""

    def __init__(
        self, log: AccessLog, entries: Array, *, handoffs: Handoffs | None, has_split_caches: bool, strict: bool = False
    ) -> None:
        """If it is `strict`, every write counts as a change."""
        self._log, self._sites, self._entries = log, log.extent.sites, entries
        self._handoffs = handoffs if handoffs and handoffs.releases.count else None
        self._has_split_caches = has_split_caches
        self._workgroups, self._kinds = self._entries["workgroup"], self._by_site("kind")
        self._is_silent, self._eras = self._find_eras(strict)

    def racing_cells(self) -> Array:
        return self._entries["offset"][self._worst[0] != ORDERED]

    def report(self, ledger: Ledger) -> None:
        (verdicts, others), lines = self._worst, self._by_site("line")
        for level in (FAULT, IF_IT_MATTERS, NOTE):
            for line in np.unique(lines[verdicts == level]).tolist():
                writers = np.flatnonzero((verdicts == level) & (lines == line))
                self._add(ledger, writers, others[writers], level)

    def excuse(self, ledger: Ledger) -> None:
        """A write that changes nothing was compared with less than another would have been."""
        lines, era_start = self._by_site("line"), self._eras.searchsorted(self._eras)
        stranger = self._workgroups != self._workgroups[era_start]
        last_stranger = self._last(stranger, self._eras)[self._eras.searchsorted(self._eras, "right") - 1]
        excused = self._is_silent & (last_stranger >= 0)
        if self._handoffs and excused.any():  # one that is in order all the same, as under a lock, needs no excuse
            offsets = self._entries["offset"]
            doubtful = self._entries[np.isin(offsets, offsets[excused])]
            strict = _Comparison(
                self._log, doubtful, handoffs=self._handoffs, has_split_caches=self._has_split_caches, strict=True
            )
            excused &= np.isin(offsets, strict.racing_cells())
        for line in np.unique(lines[excused]).tolist():
            involved = np.isin(self._eras, self._eras[excused & (lines == line)])
            ledger.excuse(line, np.unique(self._workgroups[involved]).tolist())
            ledger.excuses_strangers = True

    @cached_property
    def _worst(self) -> tuple[Array, Array]:
        """For each write, the worst that it meets, and where. A race is counted at its write."""
        verdicts, others = np.zeros(len(self._entries), np.uint8), np.zeros(len(self._entries), np.int64)
        for earlier, later, verdict in self._conflicts():
            reading = READS[self._kinds[later]]
            writer, other = np.where(reading, earlier, later), np.where(reading, later, earlier)
            verdict = np.where((verdict == FAULT) & READS[self._kinds[other]], IF_IT_MATTERS, verdict)
            for level in (FAULT, IF_IT_MATTERS, NOTE):
                worse = np.flatnonzero((verdict == level) & (verdicts[writer] < level))[::-1]  # so that the first stays
                verdicts[writer[worse]], others[writer[worse]] = level, other[worse]
        return verdicts, others

    def _conflicts(self) -> Iterator[tuple[Array, Array, Array]]:
        """Pairs of accesses, the earlier first, with their verdicts."""
        writes, reads, updates = (self._kinds == kind for kind in (WRITE, READ, ATOMIC_WRITE))
        any_reads = READS[self._kinds]
        is_first_era = self._eras == self._eras[self._last(self._begins_cell)]
        next_writes = np.flatnonzero(writes & ~is_first_era)
        for rivals in (writes, updates, any_reads):
            for later, earlier in self._pairs(next_writes, self._eras[next_writes] - 1, rivals):
                yield earlier, later, np.where(self._has_seen(earlier, later), ORDERED, self._order(earlier, later))

        for accesses, rivals in ((updates, writes), (updates, reads)):
            chosen = np.flatnonzero(accesses)
            for pair in self._pairs(chosen, self._eras[chosen], rivals):
                earlier, later = np.minimum(*pair), np.maximum(*pair)
                yield earlier, later, self._order(earlier, later)

        # All writes of an era give the same value, so a read need follow only one of them.
        change = self._last(writes & ~self._is_silent, self._eras)
        chosen = np.flatnonzero(any_reads & (change >= 0) & (self._last(writes, self._eras, self._workgroups) < 0))
        best = np.full(len(self._entries), FAULT, np.uint8)
        for later, earlier in self._pairs(chosen, self._eras[chosen], writes) if self._handoffs else ():
            np.minimum.at(best, later, np.where(earlier < later, self._order(earlier, later), FAULT).astype(np.uint8))
        yield change[chosen], chosen, best[chosen]

    def _pairs(self, accesses: Array, eras: Array, among: Array) -> Iterator[tuple[Array, Array]]:
        """Each access, with each of the entries `among` of the given era that are of other workgroups."""
        if not self._handoffs:  # any other workgroup is then as bad as the next, so two stand for all
            # That does not hold of atomics, if a wave may have seen some of them.
            apart = among & (self._kinds >= ATOMIC_WRITE) & any(site.is_heeded for site in self._sites)
            alike = among & ~apart
            first_of_workgroup = alike & (self._last(alike, self._eras, self._workgroups, before=True) < 0)
            previous = self._last(first_of_workgroup, self._eras, before=True)
            among = apart | first_of_workgroup & ((previous < 0) | (previous[previous] < 0))
        rivals = np.flatnonzero(among)
        starts, stops = (self._eras[rivals].searchsorted(eras, side) for side in ("left", "right"))
        counts = stops - starts
        cuts = np.flatnonzero(np.diff(counts.cumsum() // _PAIRS_AT_ONCE)) + 1
        for part in np.split(np.arange(len(accesses)), cuts):
            many = counts[part]
            own = accesses[part].repeat(many)
            theirs = rivals[np.arange(len(own)) + (starts[part] - many.cumsum() + many).repeat(many)]
            foreign = self._workgroups[own] != self._workgroups[theirs]
            yield own[foreign], theirs[foreign]

    def _order(self, earlier: Array, later: Array) -> Array:
        verdicts = np.full(len(later), FAULT, np.uint8)
        if self._handoffs:
            bypasses = self._bypasses_caches[later]
            # Where the waves of a workgroup share one cache, one wave's acquire empties it for all.
            needs_own = ~bypasses & (self._kinds[later] == READ) & self._has_split_caches
            for clock, chosen in (("heard", bypasses), ("relayed", ~bypasses & ~needs_own), ("acquired", needs_own)):
                verdicts[chosen] = self._order_by(clock, earlier[chosen], later[chosen])
        return verdicts

    def _order_by(self, clock: str, earlier: Array, later: Array, stream: int | None = None) -> Array:
        """By one of the clocks in the later access's `Knowledge`."""
        assert self._handoffs
        if not len(later):
            return np.zeros(0, np.uint8)
        states, which = np.unique(self._entries["knowledge"][later], return_inverse=True)
        clocks = [getattr(self._handoffs.knowledge[state], clock) for state in states.tolist()]
        first = self._entries[earlier]
        streams = first["stream"] if stream is None else np.full(len(first), stream)
        last = self._handoffs.releases.last_known(clocks, which, first["workgroup"], first["wave"], streams)
        promised, emitted = (first["number"][:, None] <= last).T
        return np.where(promised, ORDERED, np.where(emitted, NOTE, FAULT)).astype(np.uint8)

    def _has_seen(self, earlier: Array, later: Array) -> Array:
        """Where the earlier is an atomic, and the later one's wave has since heeded one of its own on the cell."""
        return (self._kinds[earlier] >= ATOMIC_WRITE) & (self._last_heeded[later] > earlier)

    def _add(self, ledger: Ledger, writers: Array, others: Array, verdict: int) -> None:
        """Those races, which are all of one line."""
        entries = self._entries[writers]
        keys = entries["workgroup"], entries["wave"], entries["lane"]
        threads, first = np.unique(np.ravel_multi_index(keys, [int(key.max()) + 1 for key in keys]), return_index=True)
        earlier, later = sorted((writers[first[0]], others[first[0]]))
        offset, cause = int(entries["offset"][first[0]]), self._cause(np.array([earlier]), np.array([later]))
        race = Race(self._party(earlier), self._party(later), offset, verdict, cause, count=len(threads))
        ledger.add(race)
        if verdict == IF_IT_MATTERS:
            raced = ledger.raced[self._log.extent]
            raced.add_writers(entries["offset"], self._log.cell_size, entries["workgroup"])
            is_read = READS[self._kinds] & np.isin(self._entries["offset"], entries["offset"])
            raced.reads.update(self._sites[site].step for site in np.unique(self._entries["site"][is_read]))

    def _cause(self, earlier: Array, later: Array) -> Cause:
        if not self._handoffs:
            return Cause.RELEASE
        if self._order_by("relayed", earlier, later) == ORDERED:
            return Cause.OWN_ACQUIRE
        if self._order_by("heard", earlier, later) == ORDERED:
            return Cause.ACQUIRE
        return Cause.WAIT if self._order_by("heard", earlier, later, ISSUED) == ORDERED else Cause.RELEASE

    def _party(self, position: int) -> Party:
        entry = self._entries[position]
        return Party(self._sites[entry["site"]], int(entry["workgroup"]), int(entry["wave"]), int(entry["lane"]))

    def _find_eras(self, strict: bool) -> tuple[Array, Array]:
        """Which are plain writes that change nothing; and each entry's era, counted through all cells."""
        entries, is_write = self._entries, self._kinds == WRITE
        previous = self._last(~READS[self._kinds], entries["offset"], before=True)
        repeats = is_write[previous] & (entries["value"][previous] == entries["value"])
        keeps_initial = (entries["value"] == entries["before"]) & self._log.starts_known
        is_silent = is_write & np.where(previous < 0, keeps_initial, repeats) & (not strict)
        return is_silent, np.cumsum(self._begins_cell | is_write & ~is_silent)

    @cached_property
    def _begins_cell(self) -> Array:
        return np.diff(self._entries["offset"], prepend=-1) != 0

    @cached_property
    def _bypasses_caches(self) -> Array:
        return self._by_site("bypasses_all_caches")

    @cached_property
    def _last_heeded(self) -> Array:
        return self._last(self._by_site("is_heeded"), self._entries["offset"], self._workgroups, self._entries["wave"])

    def _by_site(self, attribute: str) -> Array:
        return np.array([getattr(site, attribute) for site in self._sites])[self._entries["site"]]

    def _last(self, among: Array, *keys: Array, before: bool = False) -> Array:
        """For each entry, the last one `among` that has the same keys: up to it, or strictly `before` it. Or -1."""
        order = np.lexsort(keys[::-1]) if len(keys) > 1 else np.arange(len(among))  # a first key is sorted already
        last = np.maximum.accumulate(np.where(among[order], np.arange(len(order)), -1))
        last = np.r_[-1, last][:-1] if before else last
        found = np.empty(len(order), np.int64)
        found[order] = np.where(last >= 0, order[last], -1)
        for key in keys:
            found[key[found] != key] = -1
        return found
