"""Proves that waiting will never end, and says who waits for what.

The proof is that the batches come back to a state that they were in, although every wave that could run had a turn.
The state is all that can sway the end of a loop in which lanes wait. A count of attempts is no part of it,
unless the loop looks at the count: `drift` has the proof for that.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from hashlib import sha1
from itertools import combinations

import numpy as np

from simgpu.engine.batch import Group
from simgpu.engine.drift import Drift
from simgpu.engine.findings import site_of
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.engine.scheduler import Scheduler
from simgpu.engine.spins import SpinLoop, overlap
from simgpu.engine.weaving import weave
from simgpu.errors import Finding, Moment, Site
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.dataflow import buffers_reached
from simgpu.program.graphs import reverse_postorder
from simgpu.program.slicing import backward_slice
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import Arrive, Atomic, MemoryStep, Wait, reads_clock
from simgpu.program.values import THREAD_AXES

DEADLOCK = "deadlock"

_MEMORY_COMPARISONS = 4  # with one snapshot: each reads whole buffers
_LEAST_WINDOW = 4  # rounds between snapshots; later, a quarter of those so far
_FIRST_DRIFT = 16  # idle rounds before a drift is looked for; then each time that their number has grown fourfold


class Proof:
    """Hears of each round in which nothing new could start."""

    def __init__(self, watch: Callable[[Sequence[Observer]], None]) -> None:
        """`watch` makes the batches run with those observers, besides their own."""
        self._watch = watch
        self._rounds, self._due = 0, 2
        self._snapshot: _Snapshot | None = None
        self._idle, self._drift_due = 0, _FIRST_DRIFT
        self._drift: Drift | None = None

    def forget(self) -> None:
        """Some lane has got somewhere."""
        self._snapshot, self._idle = None, 0
        self._end_drift()

    def holds(self, schedulers: Sequence[Scheduler]) -> bool:
        self._rounds += 1
        if self._snapshot and self._snapshot.is_timed:  # the clock never comes back to where it was
            self._snapshot = None
        if self._snapshot and (self._snapshot.recurs() or self._drifts(self._snapshot.steps)):
            if not self._snapshot.may_depend_on_timing or all(each.staggered for each in schedulers):
                return True
            for scheduler in schedulers:
                scheduler.staggered = True
            self._due = self._rounds
            self._end_drift()
        if self._rounds >= self._due:
            self._snapshot = _Snapshot(schedulers)
            self._due = self._rounds + max(_LEAST_WINDOW, self._rounds // 4)
        return False

    def _drifts(self, steps: set[Step]) -> bool:
        self._idle += 1
        if self._drift:
            if self._drift.holds():
                return True
            if self._drift.is_spent:
                self._end_drift()
        elif self._idle >= self._drift_due:
            self._drift, self._drift_due = Drift(steps), 4 * self._idle
            self._watch([self._drift])
        return False

    def _end_drift(self) -> None:
        if self._drift:
            self._drift = None
            self._watch([])


class _Snapshot:
    def __init__(self, schedulers: Sequence[Scheduler]) -> None:
        launch = schedulers[0].launch

        def touch(first: frozenset[int], second: frozenset[int]) -> bool:
            return overlap(launch, launch.memory.among(first), launch.memory.among(second))

        bodies = list({scheduler.loops[header].body: None for scheduler in schedulers for header in scheduler.spun})
        steps = [step for body in bodies for block in body.blocks for step in (*block.steps, block.end)]
        barriers = [step for step in steps if isinstance(step, Arrive | Wait)]
        exits = [end for body in bodies for end in body.exits]
        causes = backward_slice(launch.program, bodies, [*barriers, *exits], touch)
        writes = [step for step in causes if isinstance(step, MemoryStep) and step.writes]
        # Waves that take something and give it back may thwart each other only because they step together.
        reached = launch.program.analysis(buffers_reached)
        self.may_depend_on_timing = any(touch(*pair) for pair in combinations(map(reached.__getitem__, writes), 2))
        self.steps = {step for step in causes if isinstance(step, Step)}
        self.is_timed = any(map(reads_clock, causes))
        self._schedulers = list(schedulers)
        self._slots = [value.slot for value in causes if isinstance(value, Value) and not value.invariant]
        self._buffers = list({buffer.id: None for step in writes for buffer in launch.reached[step]})
        self._lanes, self._memory, self._comparisons = _digest(self._of_lanes()), _digest(self._of_memory()), 0

    def recurs(self) -> bool:
        if self._comparisons == _MEMORY_COMPARISONS or _digest(self._of_lanes()) != self._lanes:
            return False
        self._comparisons += 1
        return _digest(self._of_memory()) == self._memory

    def _of_lanes(self) -> Iterator[Array]:
        for scheduler in self._schedulers:
            batch = scheduler.batch
            yield np.where(scheduler.running, batch.arrived - scheduler.least_arrived(scheduler.running), 0)
            for group in sorted(scheduler.groups, key=lambda group: group.rank):
                lanes = np.broadcast_to(group.mask, batch.shape)
                yield from (np.array([group.rank, group.waiting]), lanes)
                for slot in self._slots:
                    if (values := group.held(slot)) is not None:
                        yield np.broadcast_to(values, batch.shape + values.shape[THREAD_AXES:])[lanes]

    def _of_memory(self) -> Iterator[Array]:
        storages = {each.batch.storage(buffer): None for each in self._schedulers for buffer in self._buffers}
        return (storage.bytes for storage in storages)


def _digest(arrays: Iterator[Array]) -> bytes:
    digest = sha1(usedforsecurity=False)
    for array in arrays:
        digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    return digest.digest()


def describe(scheduler: Scheduler) -> list[tuple[Finding, Space]]:
    """A finding for each loop in which lanes of a deadlocked batch wait, and the space of what they wait for.

    It takes one more round, which changes nothing that matters, and which the launch's observers do not see.
    """
    witness = _Witness({step for header in scheduler.spun for step in scheduler.loops[header].polls})
    scheduler.routines = weave(scheduler.launch.program, [witness])
    scheduler.staggered = False
    scheduler.run()
    scheduler.run()  # lanes that were in the middle of a trip have now made a whole one
    described = []
    for header in sorted(scheduler.spun, key=lambda header: header.rank):
        loop = scheduler.loops[header]
        if polls := [step for step in loop.polls if step in witness.seen]:
            # A compiler may pass the answer on to the other waves through LDS.
            poll = min(polls, key=lambda step: (not isinstance(step, Atomic), witness.seen[step].space is Space.LDS))
            seen = witness.seen.pop(poll)
            described.append((_explained(seen.finding(), seen.first, loop, scheduler), seen.space))
    return described


class _Polled:
    """Who has asked at one poll. The first lane speaks for all."""

    def __init__(self, step: MemoryStep, group: Group) -> None:
        self._step, self._line, self._batch = step, step.location.line, group.batch
        self._waves = np.zeros(group.batch.shape[:2], bool)
        self.first = group.batch.shape

    def add(self, step: MemoryStep, group: Group) -> None:
        for access in accesses(step, group):
            shape = (*group.batch.shape, access.offsets.shape[-1])
            asking = access.active if access.active.any() else group.mask[..., None]
            asking = np.broadcast_to(asking, shape)
            self._waves |= asking.any(axis=(2, 3))
            workgroup, wave, lane, run = map(int, np.unravel_index(asking.argmax(), shape))
            if (workgroup, wave, lane) < self.first:
                self.first, self.space = (workgroup, wave, lane), access.storage.buffer.space
                offset = int(np.broadcast_to(access.offsets, shape)[workgroup, wave, lane, run])
                self._element = access.storage.buffer.element_at(offset)

    def finding(self) -> Finding:
        workgroup, wave, lane = int(self._batch.workgroups[self.first[0]]), *self.first[1:]
        who = f"{self._batch.launch.geometry.workgroup_name(workgroup)}, wave {wave}"
        message = f"{who} keeps waiting on {self._element}"
        moment, callers = Moment(workgroup, wave, lane), self._batch.calls.callers(self._step, *self.first[:2])
        site = site_of(self._line, moment, self._batch.launch.geometry, callers=callers)
        return Finding(DEADLOCK, self._line, message, int(self._waves.sum()), workgroup, (site,))


class _Witness(Observer):
    def __init__(self, polls: set[MemoryStep]) -> None:
        self._polls = polls
        self.seen: dict[MemoryStep, _Polled] = {}

    def before(self, step: Step) -> Action | None:
        if not isinstance(step, MemoryStep) or step not in self._polls:
            return None
        return lambda group: self.seen.setdefault(step, _Polled(step, group)).add(step, group)


def _explained(finding: Finding, first: tuple[int, ...], loop: SpinLoop, scheduler: Scheduler) -> Finding:
    """Adds who in the workgroup is kept from going on, since one of them may have been meant to end the wait."""
    workgroup, wave, _ = first
    sites, advice = list(finding.sites), "no wave that can still run gives it the value that the loop waits for"
    ahead = set(reverse_postorder([loop.body.header], lambda block: block.successors))
    entered = np.broadcast_to(scheduler.spins.entered[loop.body.header], scheduler.batch.shape)[workgroup, wave]
    held = None
    for group in sorted(scheduler.parked, key=lambda group: group.rank):
        lanes, block = np.broadcast_to(group.mask, scheduler.batch.shape)[workgroup], group.block
        if loop.body.loop in block.loops or not lanes.any():
            continue
        if group.waiting:
            moment = Moment(finding.workgroup, int(lanes.any(axis=1).argmax()))
            who = f"wave {moment.wave} waits at this barrier"
            callers = scheduler.batch.calls.callers(block.end, workgroup, moment.wave)
            sites.append(Site(block.end.location.line, who, moment=moment, callers=callers))
        elif (behind := lanes[wave] & (entered | (block not in ahead))).any():
            held = behind.argmax()  # it has been through the loop, or took another branch
    if held is not None:
        advice += f"; lane {held} of the same wave cannot go on until all of the wave's lanes have left the loop"
    return replace(finding, sites=tuple(sites), advice=advice)
