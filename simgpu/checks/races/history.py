"""What the waves of a batch have done to one extent of memory."""

from math import gcd, prod

import numpy as np

from simgpu.checks.races import loops
from simgpu.checks.races.clocks import Clocks
from simgpu.checks.races.loops import CELL, LANE, LANE_BITS, NOTE, OUTVOTED, PAGE, PAGE_INDEX, ROW, WAVE
from simgpu.checks.races.sites import READ, WRITE, AccessSite, Extent
from simgpu.engine.access import Access
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space

_BUCKETS = 1 << 16  # for all rows together
_MAX_REMEMBERED = 1 << 17  # bytes of visits, for each site
_NO_DATA, _NO_MEMORY = np.zeros((1, 1, 1, 0), np.uint8), np.zeros(0, np.uint8)


class History:
    """It costs only the pages touched, which a hash table finds by row and address. Page 0 and block 0 mean none.

    A row stands for one workgroup. For LDS, one row stands for all of them while they do the same things, and only
    what depends on values has a `copy` for each. A cell is a run of bytes that no access has split.
    """

    def __init__(self, extent: Extent, threads: tuple[int, ...]) -> None:
        (workgroups, waves, self._lanes), self.extent = threads, extent
        self._is_global = extent.space is Space.GLOBAL
        rows, kinds = workgroups if self._is_global else 1, 1 + max(site.kind for site in extent.sites)
        copies = workgroups // rows
        buckets = min(1 << (extent.size // PAGE).bit_length(), max(_BUCKETS >> (rows - 1).bit_length(), 1))
        self.used = np.ones(2, np.int64)  # pages and blocks
        self.heads = np.zeros((rows, buckets), np.int32)  # [row, bucket]: a page
        self.keys = np.zeros((1, 3), np.int64)  # [page]: its address / PAGE, its row, and the next in its bucket
        self.blocks = np.zeros((1, waves), np.int32)  # [page, wave]
        self.stamps: Array = np.zeros((1, kinds, 1), np.uint32)  # [block, kind, cell]: of a wave's last accesses
        self.values: Array = np.zeros((copies, 1, PAGE), np.uint8)  # [copy, page, byte]: as last stored
        self.changed: Array = np.zeros((copies, 1, 1), np.uint32)  # [copy, page, cell]: the last change's stamp
        self.flags: Array = np.zeros((copies, 1, 1), np.uint8)  # [copy, page, cell]
        # [page, kind, cell], for global memory: 1 + thread * sites + site, of the first access of each kind
        self.first: Array = np.zeros((1, kinds * self._is_global, 1), np.uint32)
        self._visits: dict[AccessSite, tuple[Access, Array]] = {}  # the last, while they hold

    @property
    def cell_size(self) -> int:
        return PAGE // self.flags.shape[2]

    def add(
        self, site: AccessSite, access: Access, data: Array | None, clocks: Clocks, told: Array, conflicts: Array
    ) -> bool:
        """Records the access that was just issued, and says whether it conflicts with any.

        If so, `conflicts[workgroup, wave, lane]` has a verdict, the other's stamp and wave, and the address.
        """
        if len(self.flags) > 1 and not (clocks.shared and _alike(access.offsets) and _alike(access.active)):
            self._part_ways()
        last, visits = self._visits.get(site, (None, _NO_MEMORY))
        if last is not access:
            offsets = access.offsets + site.start if site.start else access.offsets
            visits = self._locate(offsets, access.active, access.size)
            if len(self.heads) == 1 and visits.nbytes <= _MAX_REMEMBERED:
                self._visits[site] = access, visits
        changes, winners = np.empty((len(self.flags), len(visits)), np.uint8), np.empty(len(visits), np.int32)
        if self._is_global or site.kind != READ:
            memory = access.storage.bytes[0] if self._is_global and data is not None else _NO_MEMORY
            stored = (_NO_DATA if data is None else plain(data), memory, site.start)
            kept = (self.keys, self.values, self.changed, self.flags, np.empty(self.flags.shape[1:], np.int32))
            loops.follow_values(visits, site.kind, clocks.now, *stored, *kept, winners, changes)
        this = (site.kind, clocks.now, site.number, len(self.extent.sites))
        past = (self.blocks, self.stamps, self.first, self.changed)
        found = loops.compare(visits, *this, told, clocks.channels, *past, changes, conflicts)
        if site.kind == WRITE and changes.max(initial=0) == OUTVOTED:
            _note_outvoted(visits, winners, changes, clocks.now, conflicts)
        elif not found:
            return False
        guilty = visits[conflicts[..., 3]]
        conflicts[..., 3] = self.keys[guilty[..., PAGE_INDEX], 0] * PAGE + guilty[..., CELL] * self.cell_size
        return True

    def _locate(self, offsets: Array, active: Array, size: int) -> Array:
        cell_size = gcd(self.cell_size, size)
        if cell_size > 1 and np.bitwise_or.reduce(offsets, axis=None) % cell_size:
            cell_size = gcd(cell_size, int(np.bitwise_or.reduce(offsets * active, axis=None)))
        if (pieces := self.cell_size // cell_size) > 1:
            self._visits.clear()
            by_cell = (self.stamps, self.changed, self.flags, self.first)
            self.stamps, self.changed, self.flags, self.first = (each.repeat(pieces, axis=-1) for each in by_cell)

        rows, waves = len(self.heads), self.blocks.shape[1]
        active = active[:rows]
        runs = np.count_nonzero(active) * prod((rows, waves, self._lanes, offsets.shape[-1])) // active.size
        visits = np.empty((runs * size // cell_size, 6), np.int32)
        room = int(self.used[0]) + min(len(visits), runs * (size // PAGE + 2), rows * (self.extent.size // PAGE + 1))
        if room > len(self.keys):
            self.keys, self.blocks = (
                _lengthened(each[: self.used[0]], room + self.used[0]) for each in (self.keys, self.blocks)
            )
        where = (plain(offsets), plain(active), size, cell_size.bit_length() - 1, self._lanes)
        loops.locate(*where, self.heads, self.keys, self.blocks, self.used, visits)

        pages, blocks = self.used.tolist()
        if pages > len(self.first):
            room = 2 * pages if self._is_global else max(pages, rows * (self.extent.size // PAGE + 2))
            by_copy = (self.values, self.changed, self.flags)
            self.values, self.changed, self.flags = (_lengthened(each, room, axis=1) for each in by_copy)
            self.first = _lengthened(self.first, room)
        if blocks > len(self.stamps):
            self.stamps = _lengthened(self.stamps, 2 * blocks)
        return visits

    def _part_ways(self) -> None:
        """Gives each workgroup a row."""
        (pages, blocks), rows = self.used.tolist(), len(self.flags)

        def renumbered(indices: Array, count: int) -> Array:
            shifts = np.arange(rows, dtype=indices.dtype).reshape(-1, 1, 1) * count
            return (indices + shifts * (indices != 0)).reshape(-1, indices.shape[1])

        def by_copy(array: Array) -> Array:
            return np.ascontiguousarray(array[:, :pages]).reshape(1, rows * pages, -1)

        numbers, following = np.tile(self.keys[:pages, 0], rows), renumbered(self.keys[:pages, 2:], pages)
        self.keys = np.column_stack([numbers, np.arange(rows).repeat(pages), following])
        self.heads, self.blocks = renumbered(self.heads, pages), renumbered(self.blocks[:pages], blocks)
        self.values, self.changed, self.flags = map(by_copy, (self.values, self.changed, self.flags))
        self.stamps, self.first = (np.tile(each, (rows, 1, 1)) for each in (self.stamps[:blocks], self.first[:pages]))
        self.used *= rows
        self._visits.clear()


def _note_outvoted(visits: Array, winners: Array, changes: Array, now: int, conflicts: Array) -> None:
    copies, losers = np.nonzero(changes == OUTVOTED)
    threads = np.ravel_multi_index(
        (visits[losers, ROW] + copies, visits[losers, WAVE], visits[losers, LANE]), conflicts.shape[:-1]
    )
    threads, firsts = np.unique(threads, return_index=True)
    by_thread = conflicts.reshape(-1, conflicts.shape[-1])
    free = by_thread[threads, 0] == 0
    threads, losers = threads[free], losers[firsts[free]]
    stamps = now << LANE_BITS | visits[winners[losers], LANE].astype(np.int64)
    by_thread[threads] = np.column_stack([np.full(len(losers), NOTE), stamps, visits[losers, WAVE], losers])


def _alike(array: Array) -> bool:
    return len(array) == 1 or bool((array == array[:1]).all())


def plain(array: Array) -> Array:
    """Numba would compile the loops again for a strided or read-only array."""
    return array if array.flags.carray else array.copy()


def _lengthened(array: Array, length: int, axis: int = 0) -> Array:
    """Spare room costs nothing until it is touched."""
    longer = np.zeros((*array.shape[:axis], length, *array.shape[axis + 1 :]), array.dtype)
    longer[tuple(map(slice, array.shape))] = array
    return longer
