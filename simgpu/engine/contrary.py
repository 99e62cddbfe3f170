"""Runs a batch so that its atomics come in the opposite order. A GPU may do either."""

from collections.abc import Sequence

import numpy as np

from simgpu.engine.batch import Group
from simgpu.engine.scheduler import Scheduler, take
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock
from simgpu.program.steps import Atomic, MemoryStep


def backwards(workgroups: Sequence[int], capacity: int) -> list[int]:
    """Only those that are resident together change places, as a kernel may rely on the order in which they start."""
    return [id for start in range(0, len(workgroups), capacity) for id in workgroups[start : start + capacity][::-1]]


class ContraryScheduler(Scheduler):
    """Waves stop before each atomic until no other can run. Then the last wave at the latest atomic goes first."""

    def _goes_on(self, group: Group) -> bool:
        return group.block not in self.launch.program.analysis(_contended) and super()._goes_on(group)

    def _next(self) -> Group | None:
        contended, blocked = self.launch.program.analysis(_contended), self._blocked()
        free = np.ones((1, self.batch.shape[1]), bool) if blocked is None else ~blocked
        latest = None
        for group in sorted((each for each in self.parked if not each.waiting), key=lambda group: group.rank):
            if not (waves := group.waves & free).any():
                continue
            if group.block not in contended:
                return take(self.parked, group, free)
            latest, free = (group, waves), free & ~group.waves
        if latest is None:
            return None
        group, waves = latest
        if group.block not in self._spinning:  # to wake waves one by one would only cost time
            waves = waves & (np.arange(waves.shape[1]) == np.flatnonzero(waves.any(axis=0))[-1])
        return take(self.parked, group, waves)


def _contended(program: Program) -> set[BasicBlock]:
    steps = (step for step in program.steps if isinstance(step, MemoryStep))
    return {step.block for step in steps if isinstance(step, Atomic) or step.volatile}
