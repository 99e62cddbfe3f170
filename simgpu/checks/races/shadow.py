"""Shadow memory: for each cell of an extent, the last access of each kind by each wave of a workgroup.

A cell is a run of bytes that no access has split, and a grain is one that no write has.
A visit is one lane's access to one cell.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from simgpu.checks.races.pieces import Pieces, plain
from simgpu.checks.races.shadow_loops import (
    CONFLICT,
    PAGE,
    STAMP,
    VISIT,
    Cells,
    Disorder,
    Event,
    Layout,
    compare,
    link_rewrites,
    locate,
    mark_changes,
)
from simgpu.checks.races.sites import AccessSite, Extent, Kind
from simgpu.engine.pages import PageTable, with_room
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space

_MAX_REMEMBERED = 1 << 18  # bytes of visits, for each site


class Visits(NamedTuple):
    records: Array  # of `VISIT`
    lanes_collide: bool  # two visits of one wave write the same cell


class Stored(NamedTuple):
    data: Array  # [workgroup, wave, lane, byte]
    memory: Array  # [copy, byte]: the buffer before the store


class ShadowMemory:
    """Of one extent, in one batch. It costs only the pages that are touched.

    A row stands for one workgroup. For LDS, one row stands for all of them while they do the same things, and only
    what depends on values has a *copy* for each.
    """

    def __init__(self, extent: Extent, threads: tuple[int, ...], *, starts_known: bool) -> None:
        """Unless its contents are known at the start, the first write to a cell counts as changing it."""
        workgroups, waves, lanes = threads
        rows = 1 if extent.space is Space.LDS else workgroups
        kinds = 1 + max(site.kind for site in extent.sites)
        self._layout = Layout(rows, waves, lanes, extent.size // PAGE + 1, PAGE, PAGE)
        self._workgroups, self._starts_known = workgroups, starts_known
        self._table = PageTable()
        self._last = np.zeros((1, 1, kinds, waves), STAMP)  # see `Cells`
        self._changed = np.zeros((1, workgroups // rows, 1), STAMP)
        self._scratch = np.zeros((1, 1), np.int32)  # [slot, cell], all zero between accesses
        self._conflicts = np.zeros(0, CONFLICT)  # likewise
        self._remembered: dict[AccessSite, tuple[object, Visits]] = {}

    @property
    def cell_size(self) -> int:
        return self._layout.cell_size

    def visits(self, site: AccessSite, pieces: Pieces, access: object, *, clocks_differ: bool) -> Visits:
        """They serve again for as long as the site's `access` is the very same object."""
        last, visits = self._remembered.get(site, (None, None))
        if self._layout.rows < self._workgroups:
            is_alike = last is access or (_is_uniform(pieces.offsets) and _is_uniform(pieces.active))
            if clocks_differ or not is_alike:
                self._give_each_a_row()
        if last is access and visits and self._layout.rows == 1:
            return visits
        visits = self._locate(site, pieces)
        if self._layout.rows == 1 and visits.records.nbytes <= _MAX_REMEMBERED:
            self._remembered[site] = access, visits
        return visits

    def add(self, visits: Array, event: Event, stored: Stored | None, clocks: Array) -> Disorder | None:
        """Records an access, and compares it with those before. None if they are all in order."""
        cells, copies = Cells(self._last, self._changed), self._changed.shape[1]
        alters = np.empty((copies, len(visits)), bool)
        if stored:
            mark_changes(
                visits, event, cells, plain(stored.data), _read_only(stored.memory), self._starts_known, alters
            )
        elif event.kind == Kind.ATOMIC_WRITE:
            alters.fill(True)
            change = np.zeros(len(visits), STAMP)
            change["number"], change["stream"], change["who"] = event.number, event.stream, visits["wave"]
            self._changed[visits["slot"], :, visits["grain"]] = change[:, None]
        if alters.size > len(self._conflicts):
            self._conflicts = np.zeros(alters.size, CONFLICT)
        conflicts = self._conflicts[: alters.size].reshape(alters.shape)
        disorder = Disorder(conflicts, np.zeros(len(visits), np.uint32), np.zeros(self._workgroups, bool))
        if not compare(visits, event, cells, clocks, alters, disorder):
            return None
        self._conflicts = np.zeros(0, CONFLICT)
        return disorder

    def _locate(self, site: AccessSite, pieces: Pieces) -> Visits:
        self._refine_cells(pieces.alignment(self.cell_size))
        if not site.only_reads:
            self._refine_grains(pieces.alignment(self._layout.grain_size))
        layout, active = self._layout, pieces.active[: self._layout.rows]
        shape = (layout.rows, layout.waves, layout.lanes, pieces.offsets.shape[-1])
        runs = np.count_nonzero(active) * prod(shape) // active.size
        records = np.empty(runs * pieces.size // layout.cell_size, VISIT)
        self._table.reserve(min(len(records), layout.rows * layout.pages))
        locate(plain(pieces.offsets), plain(active), pieces.size, layout, self._table.buckets, records)
        if self._table.used > len(self._last):
            for array in (self._last, self._changed, self._scratch):
                with_room(array, self._table.used)
        return Visits(records, site.kind is Kind.WRITE and link_rewrites(records, self._scratch))

    def _refine_cells(self, cell_size: int) -> None:
        if (parts := self.cell_size // cell_size) > 1:
            self._layout = self._layout._replace(cell_size=cell_size)
            self._last, self._scratch = self._last.repeat(parts, axis=1), self._scratch.repeat(parts, axis=1)
            self._remembered.clear()

    def _refine_grains(self, grain_size: int) -> None:
        if (parts := self._layout.grain_size // grain_size) > 1:
            self._layout = self._layout._replace(grain_size=grain_size)
            self._changed = self._changed.repeat(parts, axis=2)
            self._remembered.clear()

    def _give_each_a_row(self) -> None:
        rows, pages = self._workgroups, self._table.pages[1:]
        slots = np.r_[0, np.tile(np.arange(1, self._table.used), rows)]
        row_of = np.r_[0, np.arange(rows).repeat(len(pages))]
        self._table = PageTable()
        self._table.allot(row_of[1:] * self._layout.pages + np.tile(pages, rows))
        self._last, self._scratch = self._last[slots].copy(), self._scratch[slots].copy()
        self._changed = self._changed[slots, row_of][:, None].copy()
        self._layout = self._layout._replace(rows=rows)
        self._remembered.clear()


def _is_uniform(array: Array) -> bool:
    return len(array) == 1 or bool((array == array[:1]).all())


def _read_only(array: Array) -> Array:
    """So that one compiled loop serves arrays of both sorts."""
    view = array.view()
    view.flags.writeable = False
    return view
