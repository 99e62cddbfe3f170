"""A batch of workgroups that step together, and the groups of lanes within it."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from simgpu.engine.launch import Launch
from simgpu.engine.storage import Storage
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.ssa import BasicBlock, Edge, Loop, Step, Value
from simgpu.program.steps import Exit
from simgpu.program.values import THREAD_AXES, UNIFORM, per_element

_NO_TRIPS, _ONE_TRIP = np.zeros(UNIFORM, np.int64), np.ones(UNIFORM, np.int64)


class Batch:
    def __init__(self, launch: Launch, workgroups: Array) -> None:
        geometry = launch.geometry
        self.launch = launch
        self.workgroups = workgroups  # flat ids, ascending
        self.shape = (len(workgroups), geometry.waves, geometry.wave)
        whole_waves = geometry.threads % geometry.wave == 0
        self.present: Array = np.ones(UNIFORM, bool) if whole_waves else geometry.thread_ids < geometry.threads
        self.arrived = np.zeros(self.shape[:2], np.int64)  # barriers, by workgroup and wave
        self.writes = 0  # rises whenever memory may have changed
        self.clamped = 0  # lanes' accesses that a buffer descriptor cut short
        self.state: dict[object, Any] = {}  # each observer's own, and what they share about a step
        self._storages = dict(launch.memory.storages)

    def storage(self, buffer_id: int) -> Storage:
        if buffer_id not in self._storages:
            buffer = self.launch.memory.buffers[buffer_id]
            copies = self.shape[0] if buffer.space is Space.LDS else prod(self.shape)
            self._storages[buffer_id] = Storage.zeroed(buffer, copies)
        return self._storages[buffer_id]

    def arrive(self, waves: Array) -> None:
        self.arrived += waves

    def count(self, lanes: Array) -> int:
        """How many lanes of the batch a mask stands for."""
        return int(np.count_nonzero(lanes)) * prod(self.shape) // lanes.size


class Group:
    """Lanes that are at one place in the program, with their values. Other lanes of those arrays mean nothing."""

    __slots__ = ("batch", "block", "mask", "rank", "shadows", "values", "waiting")

    def __init__(
        self, batch: Batch, block: BasicBlock, mask: Array, values: list[Any], shadows: dict[object, dict[int, Array]]
    ) -> None:
        self.batch = batch
        self.block = block
        self.rank = block.rank
        self.mask = mask  # the very array `batch.present`, if no lane is elsewhere
        self.values = values  # by slot
        self.shadows = shadows  # by observer and slot: tags that follow the values; absent means all zero
        self.waiting = False  # at a barrier

    @property
    def whole(self) -> bool:
        return self.mask is self.batch.present

    @property
    def waves(self) -> Array:
        """`[workgroup, wave]`: which have a lane here. Either axis may be 1."""
        return np.logical_or.reduce(self.mask, axis=2)

    def operands(self, step: Step) -> list[Array]:
        return [self.values[operand.slot] for operand in step.operands]

    def give(self, value: Value, contents: Array) -> None:
        self.values[value.slot] = contents

    def trips(self, loop: Loop) -> Array:
        """How many trips of a loop around this place each lane has finished."""
        return self.values[loop.trips]

    def who(self, step: Step, workgroup: int, wave: int, lane: int, trips: list[Array] | None = None) -> str:
        """A lane in words. `workgroup` counts within the batch; `trips` are those of an earlier time at `step`."""
        batch = self.batch
        name = batch.launch.geometry.workgroup_name(int(batch.workgroups[workgroup]))
        loops = "".join(
            f", trip {np.broadcast_to(count, batch.shape)[workgroup, wave, lane]} of line {loop.line}"
            for loop, count in zip(step.block.loops, trips or map(self.trips, step.block.loops))
        )
        return f"{name}, wave {wave}, lane {lane}{loops}"

    def split(self, leaving: Array) -> Group:
        """Parts with some of its lanes, but not all."""
        shadows = {observer: dict(shadow) for observer, shadow in self.shadows.items()}
        other = Group(self.batch, self.block, self.mask & leaving, list(self.values), shadows)
        other.rank, other.waiting = self.rank, self.waiting
        self.mask = self.mask & ~leaving
        return other

    def absorb(self, other: Group) -> None:
        """Takes in the lanes of a group at the same place."""
        for slot in self.block.live:
            self.values[slot] = _blend(other.mask, other.values[slot], self.values[slot])
        for observer, mine in self.shadows.items():
            theirs = other.shadows[observer]
            for slot in (mine.keys() | theirs.keys()).intersection(self.block.live):
                mine[slot] = _blend(other.mask, theirs.get(slot), mine.get(slot))
        mask = self.mask | other.mask
        self.mask = self.batch.present if (mask == self.batch.present).all() else mask

    def hand_in(self, exit: Exit) -> None:
        """Keeps what the lanes return, in the launch's results."""
        batch = self.batch
        for results, value in zip(batch.launch.results, self.operands(exit)):
            threads, shape = results.shape[1], results.shape[2:]
            mask, value = (
                np.broadcast_to(array, batch.shape + shape).reshape(len(batch.workgroups), -1, *shape)[:, :threads]
                for array in (per_element(self.mask, value), value)
            )
            results[batch.workgroups] = np.where(mask, value, results[batch.workgroups])

    def follow(self, edge: Edge) -> None:
        values = self.values
        for parameter, value in zip(edge.parameters, [values[source.slot] for source in edge.sources]):
            values[parameter.slot] = value
        for slot in edge.dead:
            values[slot] = None
        for shadow in self.shadows.values():
            if shadow:
                _follow_tags(shadow, edge)
        for loop in edge.enters:
            values[loop.trips] = _NO_TRIPS
        if edge.repeats:
            values[edge.repeats.trips] = values[edge.repeats.trips] + _ONE_TRIP
        self.block, self.rank = edge.target, edge.rank


def _follow_tags(shadow: dict[int, Array], edge: Edge) -> None:
    for parameter, tags in zip(edge.parameters, [shadow.get(source.slot) for source in edge.sources]):
        if tags is None:
            shadow.pop(parameter.slot, None)
        else:
            shadow[parameter.slot] = tags
    for slot in edge.dead:
        shadow.pop(slot, None)


def _blend(mask: Array, chosen: Any, others: Any) -> Array:
    if chosen is others:
        return chosen
    if chosen is None or others is None:
        like = others if chosen is None else chosen
        zeros = np.zeros(UNIFORM + like.shape[THREAD_AXES:], like.dtype)
        chosen, others = (zeros, others) if chosen is None else (chosen, zeros)
    return np.where(per_element(mask, chosen), chosen, others)
