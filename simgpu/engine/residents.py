"""Runs batches on one thread. While a batch waits, it starts later ones, as many as the GPU would hold at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from simgpu.engine import deadlock
from simgpu.engine.batch import Batch
from simgpu.engine.contrary import ContraryScheduler, backwards
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Observer
from simgpu.engine.scheduler import Scheduler
from simgpu.engine.spins import SpinLoop
from simgpu.engine.weaving import Routine, weave
from simgpu.errors import Finding, InputError
from simgpu.program.buffers import Space
from simgpu.program.ssa import BasicBlock

_MAX_LANES = 1 << 22  # of all batches in flight, counting lanes that have ended; no GPU holds a fifth as many


@dataclass
class Queue:
    """Workgroups that have yet to start, and how they are to be run."""

    workgroups: Sequence[int]
    batch_size: int
    observers: Sequence[Observer]
    routines: dict[BasicBlock, Routine]
    ended: Callable[[Batch], None]


class Residents:
    def __init__(self, launch: Launch, loops: dict[BasicBlock, SpinLoop], queue: Queue, reserve: Queue | None) -> None:
        """The workgroups of `reserve` run only for as long as those of `queue` wait."""
        self._launch, self._loops, self._queue, self._reserve = launch, loops, queue, reserve
        self._flying: dict[Scheduler, Queue] = {}  # oldest first
        self._others_can_help = any(Space.GLOBAL in loop.spaces for loop in loops.values())
        self._proof = deadlock.Proof(self._watch)
        self._scheduler = ContraryScheduler if launch.is_contrary else Scheduler
        if launch.is_contrary:
            queue.workgroups = backwards(queue.workgroups, self._capacity())

    def run(self) -> bool:
        """False if it ends in a deadlock, which it has then reported."""
        moved = False
        while self._queue.workgroups or any(queue is self._queue for queue in self._flying.values()):
            # Doubling keeps the number of rounds small when a whole grid has to start.
            started = not (moved and self._flying) and sum(self._start() for _ in range(len(self._flying) or 1))
            if moved or started:
                self._proof.forget()
            elif self._proof.holds(list(self._flying)):
                self._report()
                return False
            moved = self._round()
        return True

    def _round(self) -> bool:
        moved = False
        for scheduler, queue in list(self._flying.items()):
            moved |= scheduler.run()
            if scheduler.has_ended:
                for observer in queue.observers:
                    observer.end(scheduler.batch)
                queue.ended(scheduler.batch)
                del self._flying[scheduler]
                moved = True
        for scheduler in self._flying if moved else ():
            scheduler.renew()
        return moved

    def _start(self) -> bool:
        queue = self._queue if self._queue.workgroups else self._reserve
        if queue is None or not queue.workgroups:
            return False
        size = queue.batch_size
        if self._others_can_help:
            size = min(size, self._capacity() - sum(int(each.running.any(axis=1).sum()) for each in self._flying))
        elif self._flying:
            size = 0
        if size <= 0 or self._is_full():
            return False
        batch = Batch(self._launch, np.asarray(queue.workgroups[:size], np.int64))
        queue.workgroups = queue.workgroups[size:]
        for observer in queue.observers:
            observer.begin(batch)
        self._flying[self._scheduler(batch, queue.routines, queue.observers, self._loops)] = queue
        return True

    def _watch(self, observers: Sequence[Observer]) -> None:
        for queue in filter(None, (self._queue, self._reserve)):
            routines = weave(self._launch.program, [*queue.observers, *observers]) if observers else queue.routines
            for scheduler in (each for each, own in self._flying.items() if own is queue):
                scheduler.routines = routines

    def _capacity(self) -> int:
        program = self._launch.program
        lds = sum(buffer.size for buffer in program.buffers if buffer.space is Space.LDS and not buffer.scratch)
        return program.target.resident_workgroups(program.workgroup.waves, lds, program.occupancy)

    def _is_full(self) -> bool:
        return sum(prod(each.batch.shape) for each in self._flying) >= _MAX_LANES

    def _report(self) -> None:
        if self._launch.is_contrary and self._others_can_help and len(self._launch.workgroups) > self._capacity():
            return  # a GPU would have started them in another order
        waits = [each for scheduler in self._flying for each in deadlock.describe(scheduler)]
        findings = [
            self._of_grid(each) if self._others_can_help and space is Space.GLOBAL else each for each, space in waits
        ]
        for finding in findings:
            self._launch.findings.add(finding)

    def _of_grid(self, finding: Finding) -> Finding:
        """A workgroup that has not started might have ended this wait. That is not always the kernel's fault."""
        launch, target = self._launch, self._launch.program.target
        if len(launch.workgroups) < launch.geometry.workgroups:
            cause = "perhaps for a workgroup that was left out: run that one too, or the whole grid"
            raise InputError(f"{finding.message}, {cause}", finding.line)
        if not self._queue.workgroups:
            return finding
        if self._is_full():
            raise InputError(f"waiting in batches of over {_MAX_LANES:,} lanes in all is not modelled", finding.line)
        advice = (
            f"{finding.advice}; {len(self._queue.workgroups):,} more workgroups cannot start, since "
            f"{target.sku.name if target.sku else target} holds at most {self._capacity():,} of these at once"
        )
        return replace(finding, advice=advice)
