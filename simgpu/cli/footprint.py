"""What a part of a grid writes, which is all of its outputs that can be compared."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.numerics.dtypes import Array
from simgpu.program.ssa import Step
from simgpu.program.steps import MemoryStep


class Footprint(Observer):
    def start(self, launch: Launch) -> None:
        self._launch = launch
        self._runs: dict[str, list[tuple[Array, int]]] = defaultdict(list)  # by argument: where they start, and size

    def before(self, step: Step) -> Action | None:
        if not (isinstance(step, MemoryStep) and step.writes):
            return None

        def note(group: Group) -> None:
            for access in accesses(step, group):
                if access.storage.buffer.argument is not None:
                    offsets, active = np.broadcast_arrays(access.offsets, access.active)
                    self._runs[access.storage.buffer.name].append((offsets[active], access.size))

        return note

    def elements(self, name: str, values: Array) -> Array | None:
        """The flat indices of those that were written. None if the whole grid ran."""
        geometry = self._launch.geometry
        if len(self._launch.workgroups) == geometry.workgroups:
            return None
        if name.startswith("result"):
            threads = np.add.outer(np.multiply(self._launch.workgroups, geometry.threads), range(geometry.threads))
            return np.arange(values.size).reshape(len(values), -1)[threads[threads < len(values)]].ravel()
        parts = [np.add.outer(starts, range(0, size, values.itemsize)).ravel() for starts, size in self._runs[name]]
        return np.unique(np.concatenate([np.zeros(0, np.int64), *parts]) // values.itemsize)
