"""Keeps each batch's `Progress` up to date, for the checks that come after it among a launch's observers."""

from functools import partial

import numpy as np

from simgpu.checks.waits.progress import Progress
from simgpu.checks.waits.streams import SHARED_SPACES, Streams
from simgpu.checks.waits.uses import Uses
from simgpu.engine.batch import Batch, Group
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer, in_turn
from simgpu.program.buffers import Discard, Space
from simgpu.program.program import Program
from simgpu.program.ssa import Step
from simgpu.program.steps import Arrive, Atomic, Exit, MemoryStep, Notice, Pure
from simgpu.program.values import UNIFORM


class Waits(Observer):
    def __init__(self, program: Program, *, lds_only: bool) -> None:
        """If only LDS is asked about, the uses of global reads need not be followed."""
        self.streams, self._uses = program.analysis(_for_lds if lds_only else _for_all)
        self._running = object()  # a key of `batch.state`: the lanes that have not ended

    def of(self, batch: Batch) -> Progress:
        return batch.state[self]

    def begin(self, batch: Batch) -> None:
        batch.state[self] = Progress(batch.launch.program.target, self.streams, *batch.shape[:2])
        batch.state[self._running] = batch.present

    def before(self, step: Step) -> Action | None:
        follow = self._follow_reads(step) if self._uses.concerns(step) else None
        return follow if isinstance(step, Pure) else in_turn(follow, *self._effects(step))

    def _effects(self, step: Step) -> list[Action | None]:
        if isinstance(step, MemoryStep) and step in self.streams.of:
            return self._effects_of_access(step)
        if isinstance(step, Notice) and not isinstance(step.event, Discard):
            return [partial(self._notice, step.event)]
        if isinstance(step, Arrive):
            return [lambda group: self.of(group.batch).arrive(group.waves)]
        return [self._exit] if isinstance(step, Exit) else []

    def _effects_of_access(self, step: MemoryStep) -> list[Action | None]:
        assert step.counting
        streams, spaces, counting = self.streams, self.streams.of[step], step.counting
        is_queued = counting.instructions and any(counting.counters[space] in streams.queued for space in spaces)
        meets_copies = "plain" in streams.copies and Space.LDS in spaces and not step.copy
        return [
            self._issue,
            partial(self._count, step) if is_queued else None,
            (lambda group: self.of(group.batch).touch_lds(group.waves)) if meets_copies else None,
            partial(self._notice, step.ordering) if isinstance(step, Atomic) and step.ordering.release else None,
            partial(self._tag_result, step) if step in self._uses.reads else None,
        ]

    def _issue(self, group: Group) -> None:
        group.batch.state[self].now += 1

    def _count(self, step: MemoryStep, group: Group) -> None:
        assert step.counting
        spaces, counting = set(self.streams.of[step]), step.counting
        if len(spaces) > 1:
            spaces &= {access.storage.buffer.space for access in accesses(step, group)}
        for counter in {counting.counters[space] for space in spaces} & self.streams.queued:
            self.of(group.batch).count(group.waves, counter, counting.instructions, is_exact=counting.is_exact)

    def _notice(self, event: object, group: Group) -> None:
        self.of(group.batch).notice(group.waves, event)

    def _exit(self, group: Group) -> None:
        if not group.whole:
            state = group.batch.state
            state[self._running] = state[self._running] & ~group.mask
            self.of(group.batch).end(np.logical_not(state[self._running].any(axis=2)))

    def _tag_result(self, step: MemoryStep, group: Group) -> None:
        assert step.result
        group.shadows[self][step.result.slot] = np.full(UNIFORM, self.of(group.batch).now, np.uint32)

    def _follow_reads(self, step: Step) -> Action | None:
        carried, used = self._uses.carried_by(step), self._uses.used_by(step)

        def follow(group: Group) -> None:
            tags = group.shadows[self]
            for slot, streams in used:
                if slot in tags:
                    self.of(group.batch).use((tags[slot] * group.mask).max(axis=2), streams)
            newest = None
            for slot in carried:
                if (reads := tags.get(slot)) is not None:
                    newest = reads if newest is None else np.maximum(newest, reads)
            if newest is not None and step.result:
                tags[step.result.slot] = newest

        return follow if carried or used else None


def _for_lds(program: Program) -> tuple[Streams, Uses]:
    streams = Streams(program, [Space.LDS])
    return streams, Uses(program, streams)


def _for_all(program: Program) -> tuple[Streams, Uses]:
    streams = Streams(program, SHARED_SPACES)
    return streams, Uses(program, streams)
