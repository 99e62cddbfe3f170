"""Runs one batch: always the earliest group that can run, merged with those that it meets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simgpu.engine.batch import Batch, Group
from simgpu.engine.endless import STEPS_PER_NODE, Watchdog
from simgpu.engine.observer import Observer
from simgpu.engine.program import Branch, Edge, Exit, Node, Wait
from simgpu.engine.steps import Action, Step
from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array


class Stopped(Exception):
    """The launch no longer wants this batch."""


class Routine(NamedTuple):
    """A node made ready to run, with the observers' actions woven in."""

    body: list[tuple[Action, tuple[int, ...], Step]]  # each with the slots that die after it
    passed: list[Action]  # for when the node ends in a barrier
    cost: int


def weave(node: Node, observers: Sequence[Observer]) -> Routine:
    body: list[tuple[Action, tuple[int, ...], Step]] = []
    for step, dead in zip(node.steps, node.dead_after):
        befores, afters = [o.before(step) for o in observers], [o.after(step) for o in observers]
        body += [(action, (), step) for action in (*befores, step.action(), *afters) if action]
        if dead:
            last, earlier, owner = body.pop() if body else (_nothing, (), step)
            body.append((last, earlier + dead, owner))
    body += [(action, (), node.end) for observer in observers if (action := observer.before(node.end))]
    passed = [action for o in observers if isinstance(node.end, Wait) and (action := o.after(node.end))]
    return Routine(body, passed, sum(not step.passive for step in node.steps) + STEPS_PER_NODE)


def _nothing(group: Group) -> None:
    pass


class Scheduler:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.launch = batch.launch
        self.parked: list[Group] = []
        self.watchdog = Watchdog(batch)

    def run(self) -> None:
        launch, program = self.launch, self.launch.program
        shadows: dict[Observer, dict[int, Array]] = {observer: {} for observer in launch.observers}
        group: Group | None = Group(self.batch, program.nodes[0], self.batch.present, list(program.registers), shadows)
        while group is not None:
            if launch.stopping:
                raise Stopped
            self._run_node(group)
            going_on = self._leave_node(group)
            if not going_on or self.parked or group.waiting:
                self.parked += [group] * going_on
                group = self._next()

    def _run_node(self, group: Group) -> None:
        node, values, shadows = group.node, group.values, list(group.shadows.values())
        routine = self.launch.routines[node]
        self.launch.visited.add(node)
        self.watchdog.steps += routine.cost
        if group.rank > node.rank:  # it came by a back edge
            self.watchdog.repeat(group, bool(self.parked))
        try:
            for action, dead, step in routine.body:  # noqa: B007 (the handler names the step)
                action(group)
                for slot in dead:
                    values[slot] = None
                    for shadow in shadows:
                        shadow.pop(slot, None)
        except InputError as error:
            raise (error if error.line else step.op.error(error.cause)) from None
        except MemoryError:
            raise step.op.error("there is not enough memory to run it") from None
        except (ValueError, TypeError, IndexError) as error:
            raise step.op.error(f"its operands do not fit it ({error})") from error

    def _leave_node(self, group: Group) -> bool:
        """Moves the group along, parking any lanes that go another way. False if it has ended."""
        end = group.node.end
        if isinstance(end, Exit):
            self.launch.collect(group, end)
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
                for action in self.launch.routines[passing.node].passed:
                    action(passing)
                self._follow(passing, passing.node.end.edges[0])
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
