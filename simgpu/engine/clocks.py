"""A wave's clock counts the operations that it has run, so it does not depend on the host or on other waves."""

from functools import partial

import numpy as np

from simgpu.engine.batch import Batch, Group
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Action, Observer
from simgpu.numerics.dtypes import Array
from simgpu.program.polling import timed_loops
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock, Step, Terminator
from simgpu.program.steps import reads_clock

# A loop that waits for the clock would take hours. So after some trips, each lasts longer than the one before.
_PLAIN_TRIPS, _TRIPS_TO_DOUBLE, _MOST_DOUBLINGS = 1024, 128, 40


def has_clock(program: Program) -> bool:
    return any(map(reads_clock, program.steps))


def ticks(batch: Batch) -> Array:
    """`[workgroup, wave, 1]`, as each wave's present basic block began."""
    return batch.state[Clocks]


class Clocks(Observer):
    def start(self, launch: Launch) -> None:
        self._timed = launch.program.analysis(timed_loops)

    def begin(self, batch: Batch) -> None:
        batch.state[Clocks] = np.zeros((*batch.shape[:2], 1), np.uint64)

    def before(self, step: Step) -> Action | None:
        return partial(self._advance, step.block) if isinstance(step, Terminator) else None

    def _advance(self, block: BasicBlock, group: Group) -> None:
        taken = group.waves[..., None] * np.uint64(block.operations)
        if block in self._timed:
            trips = (group.trips(block.loops[-1]) * group.mask).max(axis=2, keepdims=True)
            doublings = np.clip((trips - _PLAIN_TRIPS) // _TRIPS_TO_DOUBLE, 0, _MOST_DOUBLINGS)
            taken = taken + ((1 << doublings) - 1).astype(np.uint64)
        group.batch.state[Clocks] = ticks(group.batch) + taken
