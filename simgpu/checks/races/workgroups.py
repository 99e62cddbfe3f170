"""Races between workgroups, which no barrier joins.

Each batch hands in a claim for every cell that each of its workgroups touched. A cell keeps its strongest claim, and
those that might conflict with it are set aside. The outcome is the same in whatever order the batches end.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from threading import Lock
from typing import NamedTuple

import numpy as np

from simgpu.checks.races import overreads, wording
from simgpu.checks.races.clocks import NEVER, Milestones
from simgpu.checks.races.history import History
from simgpu.checks.races.loops import LANE_BITS, PAGE, READ_FIRST, UPDATED, VARIED, WRITTEN
from simgpu.checks.races.sites import ATOMIC, READ, WRITE, Extent
from simgpu.engine.batch import Batch
from simgpu.engine.launch import Launch
from simgpu.errors import Finding, Site
from simgpu.numerics.dtypes import Array

# A claim is a number. From the top: its rank; its workgroup, thread and site, the lowest counting most; its flags.
# Claims of the first two ranks never conflict with their like, so one stands for all.
_READS, _UPDATES, _WRITES = 0, 1, 2
_CHANGED = 1
_UNSTEADY = 2  # the workgroup did more than store one value, so an equal store by another is not harmless
_RELEASED, _ACQUIRED = 4, 8  # at agent scope: after the access, and before it
_PAGES_AT_ONCE = 2048
_TABLE = 1024  # pages


class _Claims(NamedTuple):
    addresses: Array
    codes: Array
    values: Array  # [claim, byte]


class _PageTable:
    """Gives each page that is touched a slot, from 1 up. It has two levels, so that a huge buffer costs little."""

    def __init__(self, pages: int) -> None:
        self.used = 1
        self._directory = np.zeros(pages // _TABLE + 1, np.int32)
        self._tables = np.zeros((1, _TABLE), np.int32)  # the first stays empty

    def __getitem__(self, pages: Array) -> Array:
        return self._tables[self._directory[pages // _TABLE], pages % _TABLE]

    def allot(self, pages: Array) -> int:
        """Says how many were new."""
        fresh = np.unique(pages[self[pages] == 0])
        tables = np.unique(fresh[self._directory[fresh // _TABLE] == 0] // _TABLE)
        first = self._directory.max() + 1
        self._directory[tables] = first + np.arange(len(tables))
        _make_room(self._tables, first + len(tables))
        self._tables[self._directory[fresh // _TABLE], fresh % _TABLE] = self.used + np.arange(len(fresh))
        self.used += len(fresh)
        return len(fresh)


def _make_room(array: Array, rows: int) -> None:
    """In place, so that no second copy is ever held."""
    if rows > len(array):
        array.resize((rows + rows // 32, array.shape[1]), refcheck=False)


class Ownership:
    """Of one extent of global memory, for a whole launch."""

    def __init__(self, extent: Extent, launch: Launch, has_agent_fences: bool) -> None:
        geometry = launch.geometry
        self.extent, self._launch = extent, launch
        self._per_workgroup = geometry.waves * geometry.wave * len(extent.sites)
        self._per_rank = len(launch.workgroups) * self._per_workgroup
        self._flag_span = 2 * (_ACQUIRED if has_agent_fences else _UNSTEADY)
        self._dtype = np.min_scalar_type((3 * self._per_rank + 1) * self._flag_span)
        self._slots = _PageTable(-(-extent.size // PAGE))
        self._owners = np.zeros((1, 1), self._dtype)  # [slot, cell]
        self._values = np.zeros((1, PAGE), np.uint8)  # what the owners stored
        self._aside: list[_Claims] = []
        self._lock = Lock()

    def merge(self, batch: Batch, history: History, milestones: Milestones) -> None:
        position = bisect_left(self._launch.workgroups, batch.workgroups[0])
        for start in range(1, history.used[0], _PAGES_AT_ONCE):
            part = slice(start, min(start + _PAGES_AT_ONCE, history.used[0]))
            for codes in self._claims(history, part, position, milestones):
                with self._lock:
                    self._settle(history.keys[part, 0], codes, history.values[0, part])

    def written(self, start: int, stop: int) -> Array:
        """Whether each of those bytes was written."""
        owners = self._owners[self._slots[np.arange(start // PAGE, -(-stop // PAGE))]]
        written = (owners >= (self._per_rank + 1) * self._flag_span).repeat(PAGE // owners.shape[1])
        return written[start % PAGE :][: stop - start]

    def _claims(self, history: History, part: slice, position: int, milestones: Milestones) -> Iterator[Array]:
        """`[page, cell]`, zero where there is none. A workgroup that reads and atomically updates a cell makes two."""
        flags, first, rows = history.flags[0, part], history.first[part], history.keys[part, 1]
        written, updated, read = (flags & flag != 0 for flag in (WRITTEN, UPDATED, READ_FIRST))
        own_flags = (history.changed[0, part] != 0).view(np.uint8)
        own_flags = own_flags | (flags & (READ_FIRST | VARIED | UPDATED) != 0).view(np.uint8) * np.uint8(_UNSTEADY)
        if self._flag_span > _RELEASED:
            own_flags = own_flags | _fence_flags(history, part, milestones)
        later = (self._per_rank + 1 - (position + rows) * self._per_workgroup)[:, None]
        for rank, kind, where in (
            (_WRITES, WRITE, written),
            (_WRITES, ATOMIC, updated & read & ~written),
            (_UPDATES, ATOMIC, updated & ~read & ~written),
            (_READS, READ, read & ~written),
        ):
            if where.any():
                order = (later + rank * self._per_rank).astype(self._dtype) - first[:, kind].astype(self._dtype)
                yield (order * self._dtype.type(self._flag_span) + own_flags) * where

    def _settle(self, numbers: Array, codes: Array, values: Array) -> None:
        if codes.shape[1] > self._owners.shape[1]:
            self._owners = self._owners.repeat(codes.shape[1] // self._owners.shape[1], axis=1)
        cells = self._owners.shape[1]
        codes = codes.repeat(cells // codes.shape[1], axis=1) if cells > codes.shape[1] else codes
        fresh = self._slots.allot(numbers)
        for array in (self._owners, self._values):
            _make_room(array, self._slots.used)
        slots = self._slots[numbers]
        if fresh == len(numbers):  # as is usual, nobody else has been on these pages
            self._owners[slots], self._values[slots] = codes, values
            return

        page, cell = np.nonzero(codes)
        places, claims = slots[page].astype(np.int64) * cells + cell, codes[page, cell]
        owners, stored = self._owners.reshape(-1), self._values.reshape(-1, PAGE // cells)
        before, values = owners[places], values.reshape(len(values), cells, -1)
        np.maximum.at(owners, places, claims)
        after = owners[places]
        won = claims == after
        if not won.all() or before.any():
            addresses = numbers[page] * PAGE + cell * (PAGE // cells)
            self._set_aside(~won, _Claims(addresses, claims, values[page, cell]), after)
            self._set_aside(won & (before != 0), _Claims(addresses, before, stored[places]), after)
        stored[places[won]] = values[page[won], cell[won]]

    def _set_aside(self, lost: Array, claims: _Claims, winners: Array) -> None:
        rank = self._rank(claims.codes)
        kept = lost & ((rank == _WRITES) | (rank != self._rank(winners)))
        if kept.any():
            self._aside.append(_Claims._make(each[kept] for each in claims))

    def _rank(self, codes: Array) -> Array:
        return (codes // self._flag_span - 1) // self._per_rank

    def _contested(self) -> _Claims:
        """All claims on cells that have several, by address and then strongest first."""
        cells = self._owners.shape[1]
        size, parts = PAGE // cells, []
        for addresses, codes, values in self._aside:
            pieces = np.arange(0, values.shape[1], size)
            parts.append(((addresses[:, None] + pieces).ravel(), codes.repeat(len(pieces)), values.reshape(-1, size)))
        addresses = np.unique(np.concatenate([part[0] for part in parts]))
        slots, cell = self._slots[addresses // PAGE], addresses % PAGE // size
        parts.append((addresses, self._owners[slots, cell], self._values.reshape(-1, cells, size)[slots, cell]))
        addresses, codes, values = map(np.concatenate, zip(*parts))
        codes = codes.astype(np.int64)
        order = np.lexsort((-codes, addresses))
        return _Claims(addresses[order], codes[order], values[order])

    def report(self) -> None:
        if not self._aside:
            return
        addresses, codes, values = self._contested()
        sites, flags = self.extent.sites, codes % self._flag_span
        who = -(codes // self._flag_span) % self._per_rank
        workgroups, kinds = who // self._per_workgroup, np.array([site.kind for site in sites])[who % len(sites)]
        _, starts, cell = np.unique(addresses, return_index=True, return_inverse=True)
        changed = np.bitwise_or.reduceat(flags, starts)[cell] & _CHANGED != 0

        # Each claim is held against its cell's owner or, failing that, its first reader.
        claims = np.arange(len(codes))
        readers = np.minimum.reduceat(np.where(kinds == READ, claims, len(codes) - 1), starts)
        a, b = np.concatenate([starts[cell], readers[cell]]), np.tile(claims, 2)
        equal_stores = ((flags[a] | flags[b]) & _UNSTEADY == 0) & (values[a] == values[b]).all(axis=1)
        harmless = (kinds[a] == kinds[b]) & ((kinds[a] != WRITE) | equal_stores)
        conflict = changed[b] & (cell[a] == cell[b]) & (workgroups[a] != workgroups[b]) & ~harmless
        a, b = a[conflict], b[conflict]
        a, b = np.where(kinds[a] == READ, b, a), np.where(kinds[a] == READ, a, b)
        locked = _hands_over(flags[a], flags[b]) | _hands_over(flags[b], flags[a])
        others = who[b] % len(sites)
        dropping = [n for n in np.unique(others) if overreads.drops_elements(self._launch.program, sites[n].step)]
        doubtful = locked | np.isin(others, dropping)
        order = np.lexsort((who[b], who[a], doubtful, cell[a]))
        chosen = order[np.unique(cell[a[order]], return_index=True)[1]]  # a pair per cell
        a, b, locked, doubtful = a[chosen], b[chosen], locked[chosen], doubtful[chosen]

        lines = np.array([site.line for site in sites])[who[a] % len(sites)]
        for line, is_note in np.unique(np.stack([lines, doubtful], axis=1), axis=0):
            pairs = np.flatnonzero((lines == line) & (doubtful == is_note))
            first, count = pairs[who[a[pairs]].argmin()], len(np.unique(who[a[pairs]]))
            finding = self._finding(int(addresses[a[first]]), int(who[a[first]]), int(who[b[first]]), count, is_note)
            if is_note and not locked[first]:
                finding = replace(finding, advice=overreads.ADVICE)
            (self._launch.notes if is_note else self._launch.findings).add(finding)

    def _finding(self, address: int, writer: int, other: int, count: int, is_note: bool) -> Finding:
        geometry, parties = self._launch.geometry, []
        for who in (writer, other):
            position, rest = divmod(who, self._per_workgroup)
            thread, number = divmod(rest, len(self.extent.sites))
            workgroup, site = self._launch.workgroups[position], self.extent.sites[number]
            name = geometry.workgroup_name(workgroup)
            place = Site(site.line, f"{name}, wave {thread // geometry.wave}, lane {thread % geometry.wave}")
            parties.append(wording.Party(site, name, place))
        message, advice = wording.between_workgroups(parties[0], parties[1], address, is_note)
        workgroup = int(self._launch.workgroups[writer // self._per_workgroup])
        places = tuple(party.place for party in parties)
        return Finding("race", places[0].line, message, count, workgroup, places, advice)


def _hands_over(giver: Array, taker: Array) -> Array:
    return (giver & _RELEASED != 0) & (taker & _ACQUIRED != 0)


def _fence_flags(history: History, part: slice, milestones: Milestones) -> Array:
    accesses = history.stamps[history.blocks[part]] >> LANE_BITS  # [page, wave, kind, cell]
    rows = history.keys[part, 1] % len(milestones.atomic)
    release = milestones.last_agent_release.max(axis=1)[rows, None]
    acquire = np.where(milestones.first_agent_acquire, milestones.first_agent_acquire, NEVER).min(axis=1)[rows, None]
    released = accesses.max(axis=(1, 2)) <= release
    acquired = np.where(accesses, accesses, NEVER).min(axis=(1, 2)) > acquire
    return (released * _RELEASED | acquired * _ACQUIRED).astype(np.uint8)
