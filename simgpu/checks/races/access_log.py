"""The accesses of a run to the dwords that workgroups share."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

import numpy as np

from simgpu.checks.races.pieces import DWORD, Pieces, plain
from simgpu.checks.races.shadow import Stored
from simgpu.checks.races.shadow_loops import Event
from simgpu.checks.races.sites import AccessSite, Extent, Kind
from simgpu.engine.batch import Batch
from simgpu.engine.storage import untouched
from simgpu.numerics.dtypes import Array
from simgpu.numerics.jit import inline, kernel

# One wave's access to one piece. `knowledge` is an index of `Handoffs.knowledge`; `before` is what a store overwrote.
_ENTRY = np.dtype(
    [
        ("offset", np.int64),
        ("workgroup", np.int64),
        *((name, np.uint32) for name in ("site", "number", "knowledge", "value", "before")),
        ("stream", np.uint16),
        ("wave", np.uint8),
        ("lane", np.uint8),
    ]
)
_CELL = np.dtype([("history", np.uint32), ("value", np.uint32)])  # the value is that of the last store
_NONE, _FIRST, _ALL = -1, -2, -3  # of the cells with one history
_NO_DATA = np.zeros((1, 1, 1, 0), np.uint8)


class _Source(NamedTuple):
    """An access, as the compiled loop takes it."""

    offsets: Array
    active: Array
    size: int
    start: int  # of its buffer, in the extent
    shape: tuple[int, ...]
    workgroups: Array
    knowledge: Array
    data: Array  # empty, unless it is a store
    memory: Array


class AccessLog:
    """Of one extent, in the order in which the accesses happened."""

    def __init__(self, extent: Extent, *, starts_known: bool) -> None:
        self.extent, self.starts_known = extent, starts_known
        self.cell_size = DWORD
        self._parts: list[tuple[Array, int]] = []  # entries, with the size of their pieces
        self._numbers = {site: number for number, site in enumerate(extent.sites)}

    def add(
        self, site: AccessSite, event: Event, pieces: Pieces, stored: Stored | None, batch: Batch, knowledge: Array
    ) -> None:
        """Called before the step runs. `knowledge` is by workgroup and wave."""
        shape = (*batch.shape, pieces.offsets.shape[-1])
        entries = np.empty(np.count_nonzero(pieces.active) * prod(shape) // pieces.active.size, _ENTRY)
        alike = np.zeros(1, _ENTRY)
        alike["site"], alike["number"], alike["stream"] = self._numbers[site], event.number, event.stream
        data, memory = (plain(stored.data), stored.memory[0]) if stored else (_NO_DATA, _NO_DATA.ravel())
        where = plain(pieces.offsets), plain(pieces.active), pieces.size, site.start
        if not _fill(entries, alike, _Source(*where, shape, batch.workgroups, knowledge, data, memory)):
            waves = entries["workgroup"] * shape[1] + entries["wave"]
            turns = np.cumsum(np.diff(waves, prepend=-1) != 0)
            entries = entries[np.unique(turns * self.extent.size + entries["offset"], return_index=True)[1]]
        self._parts.append((entries, pieces.size))
        self.cell_size = min(self.cell_size, pieces.size)

    def histories(self) -> Histories | None:
        """If it has any entries. The log is left empty."""
        parts, self._parts = [self._cut(*part) for part in self._parts], []
        return Histories(parts, self.extent, self.cell_size) if parts else None

    def _cut(self, entries: Array, size: int) -> Array:
        if size == self.cell_size:
            return entries
        starts = np.tile(np.arange(0, size, self.cell_size, dtype=np.uint32), len(entries))
        entries = entries.repeat(size // self.cell_size)
        entries["offset"] += starts
        for name in ("value", "before"):
            entries[name] = entries[name] >> 8 * starts & (1 << 8 * self.cell_size) - 1
        return entries


class Histories:
    """Numbers the cells so that two with one number had the same accesses, by the same waves, to the same effect.

    Neighbours mostly do, as a wave takes a run of them at once. What is chosen comes by offset, and then in order.
    """

    def __init__(self, parts: list[Array], extent: Extent, cell_size: int) -> None:
        self._parts, self._shift = parts, cell_size.bit_length() - 1
        self._cells = untouched((extent.size // cell_size + 1) * _CELL.itemsize).view(_CELL)
        self._count = 1
        for part in parts:
            is_store = extent.sites[part["site"][0]].kind is Kind.WRITE
            self._count = _extend(part, self._cells, self._shift, is_store, self._count)
        self.all_differ = False

    def of_examples(self) -> Array:
        """The entries of one cell for each history."""
        entries = self._chosen(np.full(self._count, _FIRST, np.int64))
        self.all_differ = len(entries) == sum(map(len, self._parts))
        return entries

    def of_cells_like(self, offsets: Array) -> Array:
        wanted = np.full(self._count, _NONE, np.int64)
        wanted[self._cells["history"][offsets >> self._shift]] = _ALL
        return self._chosen(wanted)

    def _chosen(self, wanted: Array) -> Array:
        entries = np.concatenate([part[_choose(part, self._cells, self._shift, wanted)] for part in self._parts])
        return entries[entries["offset"].argsort(kind="stable")]


@inline
def _of_lane(array: Array, row: int, wave: int, lane: int) -> Array:
    return array[row * (array.shape[0] > 1), wave * (array.shape[1] > 1), lane * (array.shape[2] > 1)]


@kernel
def _fill(entries: Array, alike: Array, source: _Source) -> bool:
    """An entry for each active piece. Says whether each wave's offsets ascend, so that none comes twice."""
    count, ascends, size = 0, True, source.size
    for row in range(source.shape[0]):
        for wave in range(source.shape[1]):
            last = -1
            for lane in range(source.shape[2]):
                active = _of_lane(source.active, row, wave, lane)
                if len(active) == 1 and not active[0]:
                    continue
                offsets, data = _of_lane(source.offsets, row, wave, lane), _of_lane(source.data, row, wave, lane)
                for piece in range(len(offsets)):
                    if active[piece * (len(active) > 1)]:
                        entries[count] = alike[0]
                        entry, offset, value, before = entries[count], offsets[piece], 0, 0
                        for byte in range(size if len(data) else 0):
                            value |= data[piece * size + byte] << 8 * byte
                            before |= source.memory[offset - source.start + byte] << 8 * byte
                        entry.offset, entry.workgroup, entry.wave, entry.lane = (
                            offset,
                            source.workgroups[row],
                            wave,
                            lane,
                        )
                        entry.knowledge, entry.value, entry.before = source.knowledge[row, wave], value, before
                        count, ascends, last = count + 1, ascends and offset > last, offset
    return ascends


@kernel
def _extend(entries: Array, cells: Array, shift: int, is_store: bool, count: int) -> int:
    """Adds one access to the histories of its cells. `count` is of the numbers that are in use."""
    last = (np.int64(-1), np.int64(-1), np.int64(-1), False, False)
    for entry in entries:
        cell = cells[entry.offset >> shift]
        repeats, keeps = is_store and entry.value == cell.value, entry.value == entry.before
        step = (np.int64(entry.workgroup), np.int64(entry.wave), np.int64(cell.history), repeats, keeps)
        count += step != last
        cell.history, last = count - 1, step
        if is_store:
            cell.value = entry.value
    return count


@kernel
def _choose(entries: Array, cells: Array, shift: int, wanted: Array) -> Array:
    """`wanted` has, for each history, the offset of the cell that is to be chosen, or else says which are."""
    chosen = np.empty(len(entries), np.bool_)
    for index in range(len(entries)):
        offset = entries[index].offset
        history = cells[offset >> shift].history
        if wanted[history] == _FIRST:
            wanted[history] = offset
        chosen[index] = wanted[history] == offset or wanted[history] == _ALL
    return chosen
