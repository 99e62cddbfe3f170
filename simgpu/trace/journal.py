"""Notes what a launch writes, so that any of its workgroups can be run again."""

from collections.abc import Iterator
from threading import Lock

import numpy as np

from simgpu.engine.access import Access
from simgpu.engine.batch import Batch, Group
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.engine.pages import SparseArray
from simgpu.engine.storage import Storage
from simgpu.engine.undo import UndoLog
from simgpu.numerics.dtypes import Array
from simgpu.program.ssa import Step
from simgpu.program.steps import MemoryStep


class Journal(Observer):
    def __init__(self) -> None:
        self.log = UndoLog()
        # By element: one more than the id of the workgroup that wrote it last.
        self._writers: dict[Storage, SparseArray] = {}
        self._lock = Lock()

    def before(self, step: Step) -> Action | None:
        if not isinstance(step, MemoryStep) or not step.writes:
            return None

        def note(group: Group) -> None:
            for access in accesses(step, group):
                if access.storage.buffer.outlives_launch:
                    self.log.keep(access)
                    self._note_writers(access, group.batch)

        return note

    def writer_of(self, address: int) -> int | None:
        """A workgroup that wrote there, through any of the buffers that hold the address."""
        for storage, writers in self._writers.items():
            offset = address - storage.address
            if 0 <= offset < storage.buffer.size and (writer := int(writers[np.array(offset // _unit(storage))])):
                return writer - 1
        return None

    def writers(self, address: int, size: int) -> Iterator[tuple[Array, Array, Array]]:
        """For each buffer through which those bytes were written: the starts and ends of runs, and their workgroups."""
        for storage, writers in self._writers.items():
            if storage.address < address + size and address < storage.address + storage.buffer.size:
                firsts, lengths, ids = writers.runs()
                starts, ends = (
                    (each * _unit(storage) + storage.address - address).clip(0, size)
                    for each in (firsts, firsts + lengths)
                )
                if (inside := starts < ends).any():
                    yield starts[inside], ends[inside], ids[inside].astype(np.int64) - 1

    def _note_writers(self, access: Access, batch: Batch) -> None:
        storage, unit = access.storage, _unit(access.storage)
        offsets, active, ids = np.broadcast_arrays(access.offsets, access.active, batch.workgroups[:, None, None, None])
        elements = (offsets[active][:, None] + np.arange(0, access.size, unit)) // unit
        with self._lock:
            if storage not in self._writers:
                self._writers[storage] = SparseArray(np.min_scalar_type(batch.launch.geometry.workgroups))
            self._writers[storage][elements] = ids[active][:, None] + 1


def _unit(storage: Storage) -> int:
    return max(storage.buffer.element_bits // 8, 1)
