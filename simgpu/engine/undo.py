"""Remembers what a launch overwrites in the caller's arrays, so that it can be run again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from threading import Lock

import numpy as np

from simgpu.engine.access import Access
from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.engine.pages import PageTable
from simgpu.engine.storage import Storage, extents_of
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import greatest, least
from simgpu.program.buffers import Buffer
from simgpu.program.heap import Allocation
from simgpu.program.ssa import Step
from simgpu.program.steps import MemoryStep

_PAGE_BITS = 12
_PAGE = 1 << _PAGE_BITS


class UndoLog:
    """It holds a copy of each page that is written. Batches on several threads may share one."""

    def __init__(self) -> None:
        self._kept: dict[Storage, set[int]] = defaultdict(set)
        self._scattered: dict[Storage, PageTable] = defaultdict(PageTable)  # sifts many offsets for new pages
        self._pages: list[tuple[Array, bytes]] = []  # each with its contents; oldest first, as buffers may overlap
        self._lock = Lock()

    def keep(self, access: Access) -> None:
        """Call it before the access writes. Other memory is made anew by each launch."""
        storage = access.storage
        if not storage.buffer.outlives_launch or not storage.bytes.flags.writeable:
            return
        offsets = access.offsets
        if not access.active.all():
            offsets, active = np.broadcast_arrays(offsets, access.active)
            offsets = offsets[active]
        if not offsets.size:
            return
        with self._lock:
            kept = self._kept[storage]
            for number in self._pages_of(storage, offsets, access.size):
                if number not in kept:
                    kept.add(number)
                    page = storage.bytes[0, number * _PAGE : (number + 1) * _PAGE]
                    self._pages.append((page, page.tobytes()))

    def _pages_of(self, storage: Storage, offsets: Array, size: int) -> Iterable[int]:
        """It may leave out those that it has given before."""
        first, last = least(offsets), greatest(offsets) + size - 1
        if last - first <= 2 * offsets.size * size:  # so dense that the whole range may as well be kept
            return range(first >> _PAGE_BITS, (last >> _PAGE_BITS) + 1)
        table = self._scattered[storage]
        known = table.used
        for byte in {*range(0, size, _PAGE), size - 1}:
            table.allot(offsets + byte >> _PAGE_BITS)
        return table.pages[known:].tolist()

    def undo(self) -> None:
        for page, before in reversed(self._pages):
            page.data[:] = before

    @contextmanager
    def rewound(self) -> Iterator[None]:
        """Within, the arrays are as they were before the launch."""
        results = [(page, page.tobytes()) for page, _ in self._pages]
        try:
            self.undo()
            yield
        finally:
            for page, after in results:
                page.data[:] = after


def kept_for_restart(launch: Launch) -> list[list[Storage]]:
    """The extents that must be put back before the launch starts again.

    A kernel that reads nothing that it writes simply writes the same again. Any other may race, and so go another way.
    """
    read = {buffer for step, buffers in launch.reached.items() if step.result for buffer in buffers}
    written = {buffer for step, buffers in launch.reached.items() if step.writes for buffer in buffers}
    extents = [each for each in extents_of(launch.memory.storages.values()) if any(s.buffer in written for s in each)]
    if not any(storage.buffer in read for extent in extents for storage in extent):
        return []
    return [extent for extent in extents if extent[0].buffer.outlives_launch]


def records_of(launch: Launch, extents: Iterable[list[Storage]]) -> dict[Buffer, Storage]:
    """The allocations' records of what is written, where there are any. Buffers of one allocation share one."""
    records, by_allocation = {}, dict[Allocation, Storage]()
    for buffer in (storage.buffer for extent in extents for storage in extent):
        if (allocation := launch.memory.allocations.get(buffer.id)) and allocation.written is not None:
            records[buffer] = by_allocation.setdefault(allocation, Storage(buffer, allocation.written[None]))
    return records


class Rollback(Observer):
    """Keeps what a launch needs in order to start again. It must come before the check that updates the records."""

    kinds = (MemoryStep,)

    def __init__(self, launch: Launch) -> None:
        extents = kept_for_restart(launch)
        self._log, self._records = UndoLog(), records_of(launch, extents)
        self._kept = {storage.buffer for extent in extents for storage in extent}
        self._whole = [each for each in launch.memory.allocations.values() if each.written is None]
        self.steps = {
            step for step, buffers in launch.reached.items() if step.writes and self._kept.intersection(buffers)
        }

    def before(self, step: Step) -> Action | None:
        def keep(group: Group) -> None:
            assert isinstance(step, MemoryStep)
            for access in accesses(step, group):
                if access.storage.buffer in self._kept:
                    self._log.keep(access)
                if record := self._records.get(access.storage.buffer):
                    self._log.keep(replace(access, storage=record))

        return keep if step in self.steps else None

    def undo(self) -> None:
        self._log.undo()
        for allocation in self._whole:
            allocation.written = None
