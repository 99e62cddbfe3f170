"""What the waves of a batch have done to one extent of memory."""

from math import gcd

import numpy as np

from simgpu.checks.races.clocks import Clocks
from simgpu.checks.races.loops import PAGE, Pages, Visit, record
from simgpu.checks.races.sites import AccessSite, Extent
from simgpu.engine.access import Access
from simgpu.engine.buffers import Space
from simgpu.numerics.dtypes import Array

_BUCKETS = 1 << 18  # for all rows together
_BY_PAGE = ("following", "row", "number", "blocks", "values", "changed", "flags", "first")
_BY_CELL = ("changed", "flags", "first", "stamps")
_NO_DATA, _NO_MEMORY = np.zeros((1, 1, 1, 0), np.uint8), np.zeros(0, np.uint8)


class History:
    """Costs only the pages touched. One row serves LDS in all workgroups for as long as they do the same things."""

    def __init__(self, extent: Extent, workgroups: int, waves: int) -> None:
        self.extent = extent
        is_global = extent.space is Space.GLOBAL
        rows, kinds = workgroups if is_global else 1, 1 + max(site.kind for site in extent.sites)
        copies = workgroups // rows
        buckets = min(1 << (extent.size // PAGE).bit_length(), max(_BUCKETS >> (rows - 1).bit_length(), 1))
        self.pages = Pages(
            used=np.ones(2, np.int64),
            heads=np.zeros((rows, buckets), np.int32),
            following=np.zeros(1, np.int32),
            row=np.zeros(1, np.int32),
            number=np.zeros(1, np.int64),
            blocks=np.zeros((1, waves), np.int32),
            values=np.zeros((1, copies, PAGE), np.uint8),
            changed=np.zeros((1, copies, 1), np.uint32),
            flags=np.zeros((1, 1), np.uint8),
            first=np.zeros((1, kinds * is_global, 1), np.uint32),
            stamps=np.zeros((1, kinds, 1), np.uint32),
        )

    @property
    def cell_size(self) -> int:
        return PAGE // self.pages.flags.shape[1]

    def add(
        self,
        site: AccessSite,
        access: Access,
        data: Array | None,
        clocks: Clocks,
        through_cache: bool,
        conflicts: Array,
    ) -> None:
        """Records the access that was just issued. See `record` for `conflicts`."""
        if self.pages.values.shape[1] > 1 and not (clocks.shared and _alike(access.offsets) and _alike(access.active)):
            self._part_ways()
        self._split_cells(site, access)
        has_values = data is not None and self.extent.space is Space.GLOBAL
        visit = Visit(
            _plain(access.offsets),
            _plain(access.active),
            _NO_DATA if data is None else _plain(data),
            access.storage.bytes[0] if has_values else _NO_MEMORY,
            site.start,
            access.size,
            site.kind,
            site.number,
            len(self.extent.sites),
            clocks.now,
            through_cache,
        )
        changes, resume = np.empty(self.pages.values.shape[1], bool), 0
        while resume >= 0:
            self._reserve(access.offsets.shape[-1] * (access.size // PAGE + 2))
            resume = record(self.pages, clocks.known, visit, conflicts, changes, resume)

    def _reserve(self, more: int) -> None:
        pages = self.pages
        for used, names in zip(pages.used.tolist(), (_BY_PAGE, ("stamps",))):
            if used + more > len(getattr(pages, names[0])):
                self.pages = self.pages._replace(
                    **{name: _lengthened(getattr(pages, name)[:used], 4 * used + more + 64) for name in names}
                )

    def _split_cells(self, site: AccessSite, access: Access) -> None:
        size = gcd(self.cell_size, access.size, site.start)
        if size > 1 and np.bitwise_or.reduce(access.offsets, axis=None) % size:
            size = gcd(size, int(np.bitwise_or.reduce(access.offsets * access.active, axis=None)))
        if size < self.cell_size:
            pieces = self.cell_size // size
            self.pages = self.pages._replace(
                **{name: getattr(self.pages, name).repeat(pieces, -1) for name in _BY_CELL}
            )

    def _part_ways(self) -> None:
        """Gives each workgroup a row."""
        old, (pages, blocks), rows = self.pages, self.pages.used, self.pages.values.shape[1]

        def tiled(array: Array, renumbered_by: int = 0) -> Array:
            copies = np.repeat(array[None], rows, axis=0)
            if renumbered_by:
                copies += (array != 0) * (np.arange(rows) * renumbered_by).reshape(-1, *[1] * array.ndim)
            return copies.reshape(rows * len(array), *array.shape[1:])

        def by_copy(array: Array) -> Array:
            return np.ascontiguousarray(array[:pages].swapaxes(0, 1)).reshape(rows * pages, 1, -1)

        self.pages = Pages(
            used=old.used * rows,
            heads=tiled(old.heads, pages),
            following=tiled(old.following[:pages], pages),
            row=np.arange(rows, dtype=np.int32).repeat(pages),
            number=tiled(old.number[:pages]),
            blocks=tiled(old.blocks[:pages], blocks),
            values=by_copy(old.values),
            changed=by_copy(old.changed),
            flags=tiled(old.flags[:pages]),
            first=tiled(old.first[:pages]),
            stamps=tiled(old.stamps[:blocks]),
        )


def _alike(array: Array) -> bool:
    return len(array) == 1 or bool((array == array[:1]).all())


def _plain(array: Array) -> Array:
    """Numba would compile the loop again for a strided or read-only array."""
    return array if array.flags.carray else array.copy()


def _lengthened(array: Array, length: int) -> Array:
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
