"""Runs one batch: always the earliest group that can run, merged with those that it meets."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simgpu.engine.batch import Batch, Group
from simgpu.engine.observer import Interruption, Observer
from simgpu.engine.watchdog import STEPS_PER_BLOCK, Watchdog
from simgpu.engine.weaving import Routine
from simgpu.numerics.dtypes import Array
from simgpu.program.ssa import BasicBlock, Edge
from simgpu.program.steps import Branch, Exit, Wait


class Stopped(Exception):
    """The launch no longer wants this batch."""


class Scheduler:
    def __init__(self, batch: Batch, routines: dict[BasicBlock, Routine]) -> None:
        self.batch = batch
        self.routines = routines
        self.launch = batch.launch
        self.parked: list[Group] = []
        self.watchdog = Watchdog(batch)

    def run(self, observers: Sequence[Observer]) -> None:
        launch, program = self.launch, self.launch.program
        shadows: dict[object, dict[int, Array]] = {observer: {} for observer in observers}
        group: Group | None = Group(self.batch, program.blocks[0], self.batch.present, list(launch.values), shadows)
        while group is not None:
            if launch.stopping:
                raise Stopped
            self._run_block(group)
            going_on = self._leave_block(group)
            if not going_on or self.parked or group.waiting:
                self.parked += [group] * going_on
                group = self._next()

    def _run_block(self, group: Group) -> None:
        block, values, shadows = group.block, group.values, list(group.shadows.values())
        routine = self.routines[block]
        self.launch.visited.add(block)
        self.watchdog.steps += routine.steps + STEPS_PER_BLOCK
        if group.rank > block.rank:  # it came by a back edge
            self.watchdog.repeat(group, bool(self.parked))
        try:
            for action, dead, step in routine.body:  # noqa: B007 (the handler names the step)
                action(group)
                for slot in dead:
                    values[slot] = None
                    for shadow in shadows:
                        shadow.pop(slot, None)
        except Interruption:
            raise
        except Exception as error:
            raise step.location.blame(error) from error

    def _leave_block(self, group: Group) -> bool:
        """Moves the group along, parking any lanes that go another way. False if it has ended."""
        end = group.block.end
        if isinstance(end, Exit):
            group.hand_in(end)
            return False
        if isinstance(end, Wait):
            group.waiting = True
            return True
        edge = end.edges[0]
        if isinstance(end, Branch):
            condition = group.values[end.operands[0].slot]
            if not (condition.item() if condition.size == 1 else (condition & group.mask).any()):
                edge = end.edges[1]
            elif condition.size > 1 and (group.mask & ~condition).any():
                self.parked.append(group.split(~condition))
                self._follow(self.parked[-1], end.edges[1])
        self._follow(group, edge)
        return True

    def _follow(self, group: Group, edge: Edge) -> None:
        group.follow(edge)
        for loop in edge.enters:
            self.watchdog.enter(loop)

    def _next(self) -> Group | None:
        """Unparks the earliest lanes that can run. A wave waits whole, even if some of its lanes are elsewhere."""
        blocked = self._pass_barriers()
        chosen = None
        for group in sorted(self.parked, key=lambda group: group.rank):
            if chosen is not None and group.rank > chosen.rank:
                break
            if group.waiting:
                continue
            free = self._take(group, None if blocked is None else ~blocked)
            if chosen is None:
                chosen = free
            elif free is not None:
                chosen.absorb(free)
        return chosen

    def _pass_barriers(self) -> Array | None:
        """Lets waves through that need wait no longer. Returns those that still must, if there are any."""
        waiting = [group for group in self.parked if group.waiting]
        if not waiting:
            return None
        arrived = self.batch.arrived
        running = np.zeros(arrived.shape, bool)
        for group in self.parked:
            running |= group.waves
        ready = arrived <= np.where(running, arrived, arrived.max()).min(axis=1, keepdims=True)
        blocked = np.zeros(arrived.shape, bool)
        for group in waiting:
            blocked |= group.waves & ~ready
            if passing := self._take(group, ready):
                passing.waiting = False
                for action in self.routines[passing.block].passed:
                    action(passing)
                self._follow(passing, passing.block.end.edges[0])
                self.parked.append(passing)
        return _compact(blocked) if blocked.any() else None

    def _take(self, group: Group, waves: Array | None) -> Group | None:
        """Unparks those of a group's lanes that are in the given waves."""
        if waves is None or not (group.waves & ~waves).any():
            self.parked.remove(group)
            return group
        return group.split(_compact(waves)[..., None]) if (group.waves & waves).any() else None


def _compact(waves: Array) -> Array:
    """One row, if all workgroups agree: values that are merged under this mask then stay uniform."""
    return waves[:1] if (waves == waves[:1]).all() else waves
