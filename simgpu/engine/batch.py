"""A batch of workgroups that step together, and the groups of lanes within it."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from simgpu.engine.calls import CallStacks
from simgpu.engine.findings import site_of
from simgpu.engine.frame import Context, Frame
from simgpu.engine.launch import Launch
from simgpu.engine.printing import Turn
from simgpu.engine.storage import Storage
from simgpu.errors import Moment, Site
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.liveness import end_of, entry_of
from simgpu.program.ssa import BasicBlock, Loop, Step, Value
from simgpu.program.steps import Exit
from simgpu.program.values import UNIFORM, per_element


class Batch:
    def __init__(self, launch: Launch, workgroups: Array) -> None:
        geometry = launch.geometry
        self.launch = launch
        self.workgroups = workgroups  # flat ids, ascending unless the launch is contrary
        self.shape = (len(workgroups), geometry.waves, geometry.wave)
        whole_waves = launch.program.whole_waves or geometry.threads % geometry.wave == 0
        self.present: Array = np.ones(UNIFORM, bool) if whole_waves else geometry.thread_ids < geometry.threads
        self.arrived = np.zeros(self.shape[:2], np.int64)  # barriers, by workgroup and wave
        self.calls = CallStacks(np.zeros(self.shape[:2], np.intp))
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

    def turn(self, thread: Sequence[int], barriers: int | None = None) -> Turn:
        """Of a workgroup of the batch, a wave and a lane: now, or when it had arrived at so many barriers."""
        workgroup, wave, lane = thread
        barriers = int(self.arrived[workgroup, wave]) if barriers is None else barriers
        return Turn(int(self.workgroups[workgroup]), barriers, wave, lane)

    def threads_among(self, lanes: Array) -> Array:
        """A whole mask for a finding. Scalar instructions also run in the lanes past a workgroup's last thread."""
        geometry = self.launch.geometry
        threads = lanes & (geometry.thread_ids < geometry.threads)
        return np.broadcast_to(threads if threads.any() else lanes, self.shape)

    def count(self, lanes: Array) -> int:
        """How many lanes of the batch a mask stands for."""
        return int(np.count_nonzero(lanes)) * prod(self.shape) // lanes.size


class Group:
    """Lanes that are at one place in the program, with their values. Other lanes of those arrays mean nothing."""

    __slots__ = ("_waves", "batch", "block", "context", "frame", "mask", "rank", "shadows", "values", "waiting")

    def __init__(self, batch: Batch, block: BasicBlock, mask: Array, frame: Frame) -> None:
        self.batch = batch
        self.block = block
        self.rank = block.rank
        self.mask = mask  # the very array `batch.present`, if no lane is elsewhere
        self.frame = frame
        self.context: Context | None = None  # while it is suspended; these two are then another group's:
        self.values = frame.values  # by slot
        self.shadows = frame.shadows  # by observer and slot: tags that follow the values; absent means all zero
        self.waiting = False  # at a barrier
        self._waves: tuple[Array | None, Array] = None, mask  # with the mask that they are of

    @property
    def whole(self) -> bool:
        return self.mask is self.batch.present

    @property
    def waves(self) -> Array:
        """`[workgroup, wave]`: which have a lane here. Either axis may be 1."""
        if self._waves[0] is not self.mask:
            self._waves = self.mask, np.logical_or.reduce(self.mask, axis=2)
        return self._waves[1]

    def operands(self, step: Step) -> list[Array]:
        return [self.values[operand.slot] for operand in step.operands]

    def give(self, value: Value, contents: Array) -> None:
        self.values[value.slot] = contents

    def trips(self, loop: Loop) -> Array:
        """How many trips of a loop around this place each lane has finished."""
        return self.values[loop.trips]

    def site(self, step: Step, workgroup: int, wave: int, lane: int, byte: int | None = None) -> Site:
        """A lane that is at `step` now. `workgroup` counts within the batch."""
        batch, loops = self.batch, step.block.loops
        trips = tuple(int(np.broadcast_to(self.trips(loop), batch.shape)[workgroup, wave, lane]) for loop in loops)
        moment = Moment(int(batch.workgroups[workgroup]), wave, lane, trips, byte)
        callers = batch.calls.callers(step, workgroup, wave)
        return site_of(step.location.line, moment, batch.launch.geometry, loops, callers)

    def suspend(self) -> None:
        if self.context is None:
            self.context = self.frame.suspend(end_of(self.block) if self.waiting else entry_of(self.block))

    def resume(self) -> None:
        if self.context is not None:
            self.frame.resume(self.context)
            self.context = None

    def held(self, slot: int) -> Array | None:
        """One of the values of a suspended group, if it may still need it."""
        assert self.context is not None
        return self.frame.read(slot, self.context)[0] if self.frame.lifetimes.covers(slot, self.context.point) else None

    def split(self, leaving: Array) -> Group:
        """Parts with some of its lanes, but not all. They are suspended."""
        other = Group(self.batch, self.block, self.mask & leaving, self.frame)
        other.rank, other.waiting = self.rank, self.waiting
        other.context = self.frame.suspend(self.context.point if self.context else end_of(self.block), self.context)
        self.mask = self.mask & ~leaving
        return other

    def absorb(self, other: Group) -> None:
        """Takes in the lanes of a group at the same place. Both are suspended."""
        assert self.context is not None and other.context is not None
        self.frame.merge(self.context, other.context, other.mask)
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
