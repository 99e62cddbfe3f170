"""Records one workgroup as a graph: each execution of each step, with its result and what it was made from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

import numpy as np

from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Interruption, Observer
from simgpu.engine.pages import SparseArray
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer, Space
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import Annotation, Executed, MemoryStep, Pure, Store
from simgpu.program.values import UNIFORM, values_in

MAX_ELEMENTS = 1 << 26  # of all results together, in all threads


class TooLong(Interruption):
    pass


class Operand(NamedTuple):
    contents: Array  # as the engine holds it
    source: Execution | None


class Written(NamedTuple):
    """What an instruction has left in a run of registers."""

    time: int  # how many executions there have been
    name: str
    value: Value
    contents: Array


@dataclass(eq=False, slots=True)
class Execution:
    """Arrays have a row for each thread."""

    id: int  # greater than those that it was made from
    step: Step
    values: Array  # its result, or what it stores
    active: Array
    operands: list[Execution]
    taken: Sequence[Operand] = ()  # every operand in order; of an access, the terms whose sum is its address
    address: list[Execution] = field(default_factory=list)
    writers: list[Execution] = field(default_factory=list)  # of the bytes that it reads
    buffer: Buffer | None = None
    offsets: Array | None = None  # of each run of bytes
    size: int = 0  # of a run

    @property
    def is_shared_access(self) -> bool:
        """Of an argument, or of LDS. Spills and tables have no counterpart in another stage."""
        return self.buffer is not None and (self.buffer.argument is not None or self.buffer.space is Space.LDS)

    def thread_like(self, thread: int) -> int:
        """That thread if it is active, or else the first that is."""
        return thread if self.active[thread] else int(self.active.argmax())


class Executions(Observer):
    def start(self, launch: Launch) -> None:
        self.all: list[Execution] = []
        self.written: list[Written] = []  # only if the program is traced
        self.shape = (1, launch.geometry.waves, launch.geometry.wave)
        self._everyone = np.ones(prod(self.shape), bool)
        self._invariant: dict[Value, Execution] = {}
        self._writers: dict[Buffer, SparseArray] = defaultdict(lambda: SparseArray(np.int32))
        self._elements = 0

    def after(self, step: Step) -> Action | None:
        if isinstance(step, MemoryStep):
            return lambda group: self._access(step, group)
        if isinstance(step, Executed):
            return lambda group: self._registers(step, group)
        if isinstance(step, Annotation) or step.result is None:
            return None
        result = step.result

        def record(group: Group) -> None:
            taken = self._taken(step.operands, group)
            made = self._add(step, group.values[result.slot], group.mask, _sources(taken))
            made.taken = taken
            self._tag(result, made, group)

        return record

    def _access(self, step: MemoryStep, group: Group) -> None:
        value = step.values[0] if isinstance(step, Store) else step.result
        assert value
        descriptor = step.pointer.descriptor
        terms = self._taken([step.pointer.offset, *([descriptor.start] if descriptor else [])], group)
        operands = _sources(self._taken(step.values, group))
        for access in accesses(step, group):
            offsets = self.by_thread(access.offsets)
            active = np.broadcast_to(self.by_thread(access.active), offsets.shape)
            made = self._add(step, group.values[value.slot], np.asarray(access.active.any(axis=-1)), operands)
            made.taken, made.address = terms, _sources(terms)
            made.buffer, made.offsets, made.size = access.storage.buffer, offsets, access.size
            octets, writers = (offsets[active][:, None] + np.arange(access.size)).ravel(), self._writers[made.buffer]
            if not isinstance(step, Store):
                made.writers = [self.all[id - 1] for id in np.unique(writers[octets]) if id]
                self._tag(value, made, group)
            if step.writes:
                writers[octets] = np.full(len(octets), made.id, np.int32)

    def writer_of(self, argument: int, offset: int) -> Execution | None:
        ids = (int(each[np.array(offset)]) for buffer, each in self._writers.items() if buffer.argument == argument)
        return self.all[last - 1] if (last := max(ids, default=0)) else None

    def _registers(self, step: Executed, group: Group) -> None:
        for name, value in zip(step.names, values_in(step.data)):
            self._source(value, group)  # so that what was folded has its place in time
            self.written.append(Written(len(self.all), name, value, group.values[value.slot]))

    def _taken(self, values: Sequence[Value], group: Group) -> list[Operand]:
        return [Operand(group.values[value.slot], self._source(value, group)) for value in values]

    def _source(self, value: Value, group: Group) -> Execution | None:
        if value.invariant:
            return self._folded(value, group)
        if (tags := group.shadows[self].get(value.slot)) is None:
            return None
        ids = [int(tags.flat[0])] if tags.shape[:3] == UNIFORM else np.unique(tags).tolist()
        made = [self.all[id - 1] for id in ids if id]
        if len(ids) > 1 and made:  # lanes have met, each with its own
            return self._add(made[-1].step, group.values[value.slot], group.mask, made)
        return next(iter(made), None)

    def _folded(self, value: Value, group: Group) -> Execution | None:
        """What was worked out before the launch is part of the graph too: most addresses are."""
        pending = [value]
        while pending and pending[-1] not in self._invariant:
            top = pending[-1]
            if not isinstance(top.step, Pure):
                return None
            operands = [each for each in top.step.operands if each.invariant and isinstance(each.step, Pure)]
            if missing := [each for each in operands if each not in self._invariant]:
                pending.append(missing[0])
                continue
            taken = [Operand(group.values[each.slot], self._invariant.get(each)) for each in top.step.operands]
            self._invariant[pending.pop()] = self._add(top.step, group.values[top.slot], None, _sources(taken))
            self.all[-1].taken = taken
        return self._invariant[value]

    def _add(self, step: Step, contents: Array, mask: Array | None, operands: list[Execution]) -> Execution:
        values = self.by_thread(contents)
        self._elements += values.size
        if self._elements > MAX_ELEMENTS:
            raise TooLong
        active = self._everyone if mask is None or mask.all() else self.by_thread(mask)[:, 0]
        self.all.append(Execution(len(self.all) + 1, step, values, active, operands))
        return self.all[-1]

    def by_thread(self, values: Array) -> Array:
        return np.broadcast_to(values, self.shape + values.shape[3:]).reshape(len(self._everyone), -1)

    def _tag(self, value: Value, made: Execution, group: Group) -> None:
        group.shadows[self][value.slot] = np.full(UNIFORM + value.shape, made.id, np.uint32)


def _sources(taken: Sequence[Operand]) -> list[Execution]:
    return [each.source for each in taken if each.source]
