"""Notes what a launch writes, so that any of its workgroups can be run again."""

from threading import Lock

import numpy as np

from simgpu.engine.access import Access
from simgpu.engine.batch import Batch, Group
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.engine.pages import SparseArray
from simgpu.engine.storage import Storage
from simgpu.engine.undo import UndoLog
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
