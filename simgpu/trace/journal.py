"""Remembers what a launch overwrote, so that any of its workgroups can be run again."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import NamedTuple

import numpy as np

from simgpu.engine.batch import Group
from simgpu.engine.buffers import Space
from simgpu.engine.memory import MemoryStep
from simgpu.engine.observer import Observer
from simgpu.engine.steps import Action, Step
from simgpu.numerics.dtypes import Array
from simgpu.trace.sparse import Sparse, bytes_touched, lanes_of


class _Changes(NamedTuple):
    memory: Array
    before: Sparse
    writers: Sparse  # one more than the id of the workgroup that wrote each byte last


class Journal(Observer):
    def __init__(self) -> None:
        self._changes: dict[int, _Changes] = {}  # by argument
        self._lock = Lock()

    def before(self, step: Step) -> Action | None:
        if not isinstance(step, MemoryStep) or not step.writes:
            return None

        def note(group: Group) -> None:
            batch = group.batch
            for access in step.accesses(group):
                buffer, memory = access.storage.buffer, access.storage.bytes[0]
                if buffer.space is Space.GLOBAL and buffer.argument is not None and memory.flags.writeable:
                    places, active = bytes_touched(access, lanes_of(batch.shape, batch.launch.program.geometry.threads))
                    writers = batch.workgroups.repeat(active.sum(axis=(1, 2, 3)))
                    self._note(buffer.argument, memory, places[active], writers)

        return note

    def writer_of(self, argument: int, offset: int) -> int | None:
        writer = int(self._changes[argument].writers[np.array(offset)]) if argument in self._changes else 0
        return writer - 1 if writer else None

    def undo(self) -> None:
        for memory, before, writers in reversed(self._changes.values()):
            places = writers.nonzero()
            memory[places] = before[places]

    @contextmanager
    def rewound(self) -> Iterator[None]:
        """Within, the buffers are as they were before the launch."""
        written = [(memory, writers.nonzero()) for memory, _, writers in self._changes.values()]
        results = [memory[places] for memory, places in written]
        try:
            self.undo()
            yield
        finally:
            for (memory, places), values in zip(written, results):
                memory[places] = values

    def _note(self, argument: int, memory: Array, places: Array, workgroups: Array) -> None:
        with self._lock:
            if argument not in self._changes:
                self._changes[argument] = _Changes(memory, Sparse(memory.size, np.uint8), Sparse(memory.size, np.int64))
            _, before, writers = self._changes[argument]
            fresh = places[writers[places] == 0]
            before[fresh] = memory[fresh]
            writers[places] = workgroups + 1
