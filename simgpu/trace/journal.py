"""Remembers what a launch overwrote, so that any of its workgroups can be run again."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import numpy as np

from simgpu.engine.access import Access
from simgpu.engine.batch import Batch, Group
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.ssa import Step
from simgpu.program.steps import MemoryStep
from simgpu.trace.sparse import Sparse

_PAGE = 4096


class _Written:
    """Of one argument."""

    def __init__(self, size: int, element_bits: int, workgroups: int) -> None:
        self.unit = max(element_bits // 8, 1)
        # By element: one more than the id of the workgroup that wrote it last.
        self.writers = Sparse(size // self.unit, np.min_scalar_type(workgroups))
        self.is_kept = np.zeros(size // _PAGE + 1, bool)


class Journal(Observer):
    def __init__(self) -> None:
        self._written: dict[int, _Written] = {}  # by argument
        self._pages: list[tuple[Array, Array]] = []  # each with a copy, oldest first, as arguments may overlap
        self._lock = Lock()

    def before(self, step: Step) -> Action | None:
        if not isinstance(step, MemoryStep) or not step.writes:
            return None

        def note(group: Group) -> None:
            for access in accesses(step, group):
                buffer, memory = access.storage.buffer, access.storage.bytes
                if buffer.space is Space.GLOBAL and buffer.argument is not None and memory.flags.writeable:
                    with self._lock:
                        self._note(buffer.argument, access, group.batch)

        return note

    def writer_of(self, argument: int, offset: int) -> int | None:
        written = self._written.get(argument)
        writer = int(written.writers[np.array(offset // written.unit)]) if written else 0
        return writer - 1 if writer else None

    def undo(self) -> None:
        for page, before in reversed(self._pages):
            page[:] = before

    @contextmanager
    def rewound(self) -> Iterator[None]:
        """Within, the buffers are as they were before the launch."""
        results = [(page, page.copy()) for page, _ in self._pages]
        try:
            self.undo()
            yield
        finally:
            for page, after in results:
                page[:] = after

    def _note(self, argument: int, access: Access, batch: Batch) -> None:
        memory = access.storage.bytes[0]
        if argument not in self._written:
            bits, workgroups = access.storage.buffer.element_bits, batch.launch.geometry.workgroups
            self._written[argument] = _Written(memory.size, bits, workgroups)
        written = self._written[argument]
        offsets, active, ids = np.broadcast_arrays(access.offsets, access.active, batch.workgroups[:, None, None, None])
        starts = offsets[active][:, None]
        written.writers[(starts + np.arange(0, access.size, written.unit)) // written.unit] = ids[active][:, None] + 1
        pages = (starts + np.r_[0 : access.size : _PAGE, access.size - 1]) // _PAGE
        for number in np.unique(pages[~written.is_kept[pages]]).tolist():
            page = memory[number * _PAGE : (number + 1) * _PAGE]
            self._pages.append((page, page.copy()))
            written.is_kept[number] = True
