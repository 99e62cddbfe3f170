"""Remembers what a launch overwrites in the caller's arrays, so that it can be run again."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import numpy as np

from simgpu.engine.access import Access
from simgpu.engine.pages import PageTable
from simgpu.engine.storage import Storage
from simgpu.numerics.dtypes import Array

_PAGE_BITS = 12
_PAGE = 1 << _PAGE_BITS


class UndoLog:
    """It holds a copy of each page that is written. Batches on several threads may share one."""

    def __init__(self) -> None:
        self._kept: dict[Storage, PageTable] = defaultdict(PageTable)
        self._pages: list[tuple[Array, bytes]] = []  # each with its contents; oldest first, as buffers may overlap
        self._lock = Lock()

    def keep(self, access: Access) -> None:
        """Call it before the access writes. Memory that is not the caller's is made anew by each launch."""
        storage = access.storage
        if storage.buffer.argument is None or not storage.bytes.flags.writeable:
            return
        offsets = access.offsets
        if not access.active.all():
            offsets, active = np.broadcast_arrays(offsets, access.active)
            offsets = offsets[active]
        if not offsets.size:
            return
        with self._lock:
            table = self._kept[storage]
            known = table.used
            first, last = int(offsets.min()), int(offsets.max()) + access.size - 1
            if last - first <= 2 * offsets.size * access.size:  # so dense that the whole range may as well be kept
                table.allot(np.arange(first >> _PAGE_BITS, (last >> _PAGE_BITS) + 1))
            else:
                for byte in {*range(0, access.size, _PAGE), access.size - 1}:
                    table.allot(offsets + byte >> _PAGE_BITS)
            for number in table.pages[known:].tolist():
                page = storage.bytes[0, number * _PAGE : (number + 1) * _PAGE]
                self._pages.append((page, page.tobytes()))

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
