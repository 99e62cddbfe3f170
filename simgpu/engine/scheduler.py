"""Runs one batch: always the earliest group that can run, merged with those that it meets.

Lanes that spin are set aside, with their waves, until nothing else can run.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod

import numpy as np

from simgpu.engine.batch import Batch, Group
from simgpu.engine.frame import Frame
from simgpu.engine.observer import Interruption, Observer
from simgpu.engine.spins import SpinLoop, Spins
from simgpu.engine.watchdog import STEPS_PER_BLOCK, Watchdog
from simgpu.engine.weaving import Routine
from simgpu.numerics.dtypes import Array
from simgpu.program.ssa import BasicBlock, Edge
from simgpu.program.steps import Branch, Exit, Wait

_ROUNDS_IN_LINE = 2  # that each end the first workgroup alone, before the others are left asleep


class Stopped(Exception):
    """The launch no longer wants this batch."""


class Scheduler:
    def __init__(
        self,
        batch: Batch,
        routines: dict[BasicBlock, Routine],
        observers: Sequence[Observer],
        loops: dict[BasicBlock, SpinLoop],
    ) -> None:
        self.batch, self.launch, self.routines, self.loops = batch, batch.launch, routines, loops
        self.frame = Frame(self.launch.values, observers, self.launch.program.lifetimes)
        self.parked: list[Group] = []
        _join(self.parked, Group(batch, self.launch.program.blocks[0], batch.present, self.frame))
        self.sleepers: list[Group] = []  # lanes that spin, each at the header of its loop
        self.spun: list[BasicBlock] = []  # the headers of the loops in which any ever slept
        self.staggered = False  # sleepers wake one wave at a time
        self._spinning: set[BasicBlock] = set()  # the blocks of those loops
        self._moved = False
        self.spins, self._watchdog = Spins(), Watchdog(batch, loops)

    @property
    def groups(self) -> list[Group]:
        return self.parked + self.sleepers

    @property
    def has_ended(self) -> bool:
        return not self.parked and not self.sleepers

    @property
    def running(self) -> Array:
        """`[workgroup, wave]`: which have not ended."""
        return self._waves_of(self.groups)

    def least_arrived(self, running: Array) -> Array:
        """`[workgroup, 1]`: the barriers that all its running waves have arrived at."""
        arrived = self.batch.arrived
        return np.asarray(np.where(running, arrived, arrived.max()).min(axis=1, keepdims=True))

    def run(self) -> bool:
        """Goes on until the batch ends, or all that it can do is spin. Says whether any lane did more than spin."""
        moved, in_line = False, 0
        while True:
            self._moved, waiting = False, self._unfinished() if self.sleepers else []
            self._round()
            if self.has_ended or not self._moved:
                return moved or self._moved
            moved, self.staggered = True, False
            self.renew()
            in_line = in_line + 1 if waiting and self._unfinished() == waiting[1:] else 0
            if in_line >= _ROUNDS_IN_LINE:
                self._serve_line()
                in_line = 0

    def renew(self) -> None:
        """What others do does not count against the limit on the steps of a loop that waits for them."""
        for group in self.sleepers:
            self._watchdog.enter(group.block.loops[-1])

    def _round(self) -> None:
        """Gives every wave that can run a turn."""
        shape = self.batch.shape[:2]
        turns: Iterable[Array | None] = [None]
        if self.staggered:
            turns = (
                np.arange(prod(shape)).reshape(shape) == wave for wave in np.flatnonzero(self._waves_of(self.sleepers))
            )
        for waves in turns:
            self._wake(waves)

    def _serve_line(self) -> None:
        """Workgroups that share a lock end one by one, in order. For as long as they do, only the next need try."""
        rows = np.arange(self.batch.shape[0])[:, None]
        for row in self._unfinished():
            self._wake(rows == row)
            self.renew()
            if self.running[row].any():
                return

    def _unfinished(self) -> list[int]:
        """Of the batch's workgroups."""
        return np.flatnonzero(self.running.any(axis=1)).tolist()

    def _wake(self, waves: Array | None) -> None:
        for group in list(self.sleepers):
            if woken := take(self.sleepers, group, waves):
                woken.rank = woken.block.rank
                _join(self.parked, woken)
        self._run_until_idle()

    def _run_until_idle(self) -> None:
        launch, loops = self.launch, self.loops
        group = self._next()
        while group is not None:
            if launch.stopping:
                raise Stopped
            block = group.block
            if group.context:
                group.resume()
            if group.rank > block.rank:  # it came by a back edge
                self._watchdog.repeat(group)
            if block in loops and self.spins.should_yield(group, loops[block]):
                self._set_aside(group)
                group = self._next()
                continue
            if block not in self._spinning:
                self._moved = True
            self._run_block(group)
            if not self._leave_block(group):
                group = self._next()
            elif group.waiting or not self._goes_on(group):
                _join(self.parked, group)
                group = self._next()

    def _goes_on(self, group: Group) -> bool:
        """It does if it is still the earliest."""
        return not self.parked or all(other.rank > group.rank and not other.waiting for other in self.parked)

    def _set_aside(self, group: Group) -> None:
        if group.block not in self.spun:
            self.spun.append(group.block)
            self._spinning.update(self.loops[group.block].body.blocks)
        _join(self.sleepers, group)

    def _run_block(self, group: Group) -> None:
        block, values, shadows = group.block, group.values, self.frame.tags
        self.frame.prepare(block, group.rank)
        routine = self.routines[block]
        self.launch.visited.add(block)
        if self.launch.meter:
            self.launch.meter(block, self.batch.workgroups)
        self._watchdog.steps += routine.steps + STEPS_PER_BLOCK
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
            arrived = self.batch.arrived
            if self.parked or self.sleepers or (arrived != arrived[:, :1]).any():
                group.waiting = True
            else:
                self._pass_barrier(group)
            return True
        edge = end.edges[0]
        if isinstance(end, Branch):
            condition = group.values[end.operands[0].slot]
            if not (condition.item() if condition.size == 1 else (condition & group.mask).any()):
                edge = end.edges[1]
            elif condition.size > 1 and (group.mask & ~condition).any():
                others = group.split(~condition)
                self._follow(others, end.edges[1])
                _join(self.parked, others)
        self._follow(group, edge)
        return True

    def _follow(self, group: Group, edge: Edge) -> None:
        self.frame.follow(edge, group.context)
        group.block, group.rank = edge.target, edge.rank
        for loop in edge.enters:
            self._watchdog.enter(loop)

    def _next(self) -> Group | None:
        """Unparks the earliest lanes that can run. A wave waits whole, even if some of its lanes are elsewhere."""
        blocked = self._blocked()
        for group in sorted(self.parked, key=lambda group: group.rank):
            if not group.waiting and (free := take(self.parked, group, None if blocked is None else ~blocked)):
                return free
        return None

    def _blocked(self) -> Array | None:
        """The waves that sleep, or that must stay at a barrier, if there are any."""
        blocked = self._pass_barriers()
        if self.sleepers:
            asleep = self._waves_of(self.sleepers)
            blocked = _compact(asleep if blocked is None else asleep | blocked)
        return blocked

    def _pass_barriers(self) -> Array | None:
        """Lets waves through that need wait no longer. Returns those that still must, if there are any."""
        waiting = [group for group in self.parked if group.waiting]
        if not waiting:
            return None
        ready = self.batch.arrived <= self.least_arrived(self.running)
        blocked = np.zeros(ready.shape, bool)
        for group in waiting:
            blocked |= group.waves & ~ready
            if passing := take(self.parked, group, ready):
                passing.resume()
                self._pass_barrier(passing)
                _join(self.parked, passing)
        return _compact(blocked) if blocked.any() else None

    def _pass_barrier(self, group: Group) -> None:
        group.waiting = False
        for action in self.routines[group.block].passed:
            action(group)
        self._follow(group, group.block.end.edges[0])

    def _waves_of(self, groups: list[Group]) -> Array:
        waves = np.zeros(self.batch.shape[:2], bool)
        for group in groups:
            waves |= group.waves
        return waves


def _join(groups: list[Group], group: Group) -> None:
    """Adds a group, or merges it with one that is at the same place. At a barrier, what is live is not yet settled."""
    group.suspend()
    for other in groups:
        if other.rank == group.rank and not other.waiting and not group.waiting:
            other.absorb(group)
            return
    groups.append(group)


def take(groups: list[Group], group: Group, waves: Array | None) -> Group | None:
    """Takes out those of a group's lanes that are in the given waves."""
    if waves is None or not (group.waves & ~waves).any():
        groups.remove(group)
        return group
    return group.split(_compact(waves)[..., None]) if (group.waves & waves).any() else None


def _compact(waves: Array) -> Array:
    """One row, if all workgroups agree: values that are merged under this mask then stay uniform."""
    return waves[:1] if len(waves) == 1 or (waves == waves[:1]).all() else waves
