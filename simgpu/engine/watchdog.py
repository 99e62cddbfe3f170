"""Ends loops that would never end, while sparing those that are merely long.

A loop is refused only on proof that it repeats itself, or that it passes the limit on steps. That limit is raised for a
loop whose end can be foreseen. A loop that repeats itself while it waits for another wave is left to `deadlock`.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from simgpu.engine.batch import Batch, Group
from simgpu.engine.forecast import Forecast
from simgpu.engine.spins import SpinLoop
from simgpu.errors import InputError
from simgpu.program.graphs import reverse_postorder
from simgpu.program.polling import timed_loops
from simgpu.program.ssa import BasicBlock, Loop, Value
from simgpu.program.steps import MemoryStep
from simgpu.program.values import THREAD_AXES, values_in

MAX_STEPS = 10_000_000  # of one loop, in one go; a matmul with K = 16384 takes about 200,000
FORESEEN_FACTOR = 100  # a loop whose end is foreseen may take this many times the steps, in up to MAX_STEPS trips
STEPS_PER_BLOCK = 6  # about what changing block costs

_FIRST_CHECK = 1024  # trips; then each time that their number doubles
_LONGEST_CYCLE = 8  # trips
PROOF_TRIPS = _FIRST_CHECK + 2 * _LONGEST_CYCLE  # by which most loops that are endless have been refused
_MAX_FORESEEN = 1 << 24  # trips, which take a fraction of a second to foresee


def step_limit() -> int:
    limit = os.environ.get("SIMGPU_MAX_STEPS", str(MAX_STEPS))
    if not limit.isdecimal():
        raise InputError(f"SIMGPU_MAX_STEPS must be a whole number, not {limit!r}")
    return int(limit)


class Watchdog:
    """Watches the loops of one batch."""

    def __init__(self, batch: Batch, spin_loops: dict[BasicBlock, SpinLoop]) -> None:
        self.batch = batch
        self.limit = step_limit()
        self.steps = 0
        self._spin_loops = spin_loops
        self._watches: dict[Loop, _Watch] = {}

    def enter(self, loop: Loop) -> None:
        watch = self._watches.get(loop) or self._watches.setdefault(loop, _Watch(self.batch, loop))
        watch.started, watch.due, watch.snapshot = self.steps, self.steps + self.limit, None

    def repeat(self, group: Group) -> None:
        """Called as a group starts another trip of the loop that its block heads."""
        watch = self._watches[group.block.loops[-1]]
        watch.trips += 1
        if self.steps > watch.due:
            self._extend(watch, group)
        if watch.snapshot is not None:
            self._compare(watch, group)
        elif watch.trips >= watch.next_check:
            if watch.loop in self.batch.launch.program.endless:
                raise InputError("this loop is endless: it has no way out", watch.loop.line)
            watch.snapshot, watch.next_check = watch.state(group), 2 * watch.trips

    def _compare(self, watch: _Watch, group: Group) -> None:
        spin = self._spin_loops.get(group.block)
        is_timed = group.block in self.batch.launch.program.analysis(timed_loops)
        if not (is_timed or (spin and spin.may_change)) and watch.state(group) == watch.snapshot:
            raise InputError("this loop is endless", watch.loop.line)
        if watch.trips >= watch.next_check // 2 + _LONGEST_CYCLE:
            watch.snapshot = None
            forecast = Forecast(group, watch.blocks)
            if self.limit <= _MAX_FORESEEN and forecast.ends_within(self.limit - forecast.finished) is False:
                raise self._out_of_steps(watch.loop)

    def _extend(self, watch: _Watch, group: Group) -> None:
        forecast = Forecast(group, watch.blocks)
        affordable = forecast.finished * FORESEEN_FACTOR * self.limit // (self.steps - watch.started)
        if not forecast.ends_within(min(affordable, self.limit, _MAX_FORESEEN) - forecast.finished):
            raise self._out_of_steps(watch.loop)
        watch.due = self.steps + self.limit

    def _out_of_steps(self, loop: Loop) -> InputError:
        cause = f"this loop still runs after {self.limit:,} steps: it is endless, or SIMGPU_MAX_STEPS must be raised"
        return InputError(cause, loop.line)


class _Watch:
    """What is known of one loop."""

    def __init__(self, batch: Batch, loop: Loop) -> None:
        self.batch, self.loop = batch, loop
        self.trips, self.next_check = 0, _FIRST_CHECK  # however often the loop was entered
        self.started = self.due = 0  # in the batch's steps
        self.snapshot: object = None

    @cached_property
    def blocks(self) -> list[BasicBlock]:
        """Its header first."""
        return [block for block in self.batch.launch.program.blocks if self.loop in block.loops]

    def state(self, group: Group) -> object:
        """All that the loop's further course depends on."""
        shape = self.batch.shape
        lanes = np.broadcast_to(group.mask, shape)
        carried = (group.values[each.slot] for each in values_in(group.block.parameters) if each in self._steering)
        state = [lanes, *(np.broadcast_to(each, shape + each.shape[THREAD_AXES:])[lanes] for each in carried)]
        if self._may_write_what_it_reads:
            state += [np.array(self.batch.writes)]
        return [each.tobytes() for each in state]

    @cached_property
    def _steering(self) -> set[Value]:
        """The values that its branches depend on."""
        sources: dict[Value, list[Value]] = {}
        for block in self.blocks:
            sources |= {step.result: list(step.uses) for step in block.steps if step.result}
            for edge in block.end.edges:
                for parameter, source in zip(edge.parameters, edge.sources):
                    sources.setdefault(parameter, []).append(source)
        roots = [operand for block in self.blocks for operand in block.end.operands]
        # An atomic that has changed nothing so far may yet do so, with other operands.
        roots += [operand for step in self._accesses() if step.writes and step.result for operand in step.uses]
        return set(reverse_postorder(roots, lambda value: sources.get(value, ())))

    @cached_property
    def _reads(self) -> list[MemoryStep]:
        return [step for step in self._accesses() if step.result in self._steering]

    @cached_property
    def _may_write_what_it_reads(self) -> bool:
        storages = self.batch.launch.memory.storages  # the global ones, of which two may be one array

        def overlap(first: int | None, second: int | None) -> bool:
            if first is not None and second is not None and first != second:
                return {first, second} <= storages.keys() and np.may_share_memory(
                    storages[first].bytes, storages[second].bytes
                )
            return True

        written = {step.pointer.buffer.integer for step in self._accesses() if step.writes}
        return any(overlap(read.pointer.buffer.integer, buffer) for read in self._reads for buffer in written)

    def _accesses(self) -> Iterator[MemoryStep]:
        return (step for block in self.blocks for step in block.steps if isinstance(step, MemoryStep))
