"""Notes memory that is written, and reached through two arguments of which one is `noalias`.

The compiler may reorder those accesses. It cannot where a lane loads a byte and then stores something made from it, so
an elementwise kernel that runs in place gets no note.
"""

from collections.abc import Sequence
from functools import cache
from itertools import permutations
from math import gcd
from threading import Lock

import numpy as np

from simgpu.checks.races.sites import Extent, global_extents
from simgpu.checks.reporting import Culprits
from simgpu.engine.access import Access
from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.engine.storage import untouched
from simgpu.errors import Site
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer
from simgpu.program.dataflow import behind
from simgpu.program.local_variables import local_variables
from simgpu.program.program import Program
from simgpu.program.ssa import Step
from simgpu.program.steps import MemoryStep

_ADVICE = "the compiler may reorder these accesses: give separate arrays, or drop `noalias` (`__restrict__`)"
_SEVERAL = -1  # threads
# The last steps to have written and read a place, and the thread that has read it. All count from 1.
_RECORD = np.dtype([("write", np.int32), ("read", np.int32), ("reader", np.int64)])


class AliasedArguments(Observer):
    kinds = (MemoryStep,)

    @classmethod
    def if_needed(cls, launch: Launch) -> list[Observer]:
        promised = {buffer.id for buffer in launch.program.buffers if buffer.is_noalias}
        extents = [
            extent
            for extent in (global_extents(launch) if promised else ())
            if len(extent.starts) > 1 and any(buffer.id in promised for buffer in extent.starts)
            if any(step.writes and extent.starts.keys() & set(buffers) for step, buffers in launch.reached.items())
        ]
        return [cls(launch, extents, promised)] if extents else []

    def __init__(self, launch: Launch, extents: Sequence[Extent], promised: set[int]) -> None:
        self._launch, self._promised, self._lock = launch, promised, Lock()
        self._starts = {buffer: start for extent in extents for buffer, start in extent.starts.items()}
        self._steps = [step for step, buffers in launch.reached.items() if self._starts.keys() & set(buffers)]
        self._numbers = {step: number for number, step in enumerate(self._steps, 1)}
        self._unit = gcd(*self._starts.values(), *(step.size for step in self._steps), 4)  # bytes to a record
        self._records = {
            buffer: untouched((extent.size // self._unit + 1) * _RECORD.itemsize).view(_RECORD)
            for extent in extents
            for buffer in extent.starts
        }
        self._rivals: dict[Buffer, list[Buffer]] = {buffer: [] for buffer in self._starts}
        for buffer, other in (pair for extent in extents for pair in permutations(extent.starts, 2)):
            self._rivals[buffer] += [other] * bool({buffer.id, other.id} & promised)

    def before(self, step: Step) -> Action | None:
        if not isinstance(step, MemoryStep) or step not in self._numbers:
            return None
        feeding = cache(lambda: self._loads_behind(step))

        def watch(group: Group) -> None:
            for access in accesses(step, group):
                if access.storage.buffer in self._starts:
                    with self._lock:
                        self._admit(step, feeding() if step.writes else [], access, group)

        return watch

    def _admit(self, step: MemoryStep, feeding: list[int], access: Access, group: Group) -> None:
        buffer, (_, waves, lanes) = access.storage.buffer, group.batch.shape
        threads = group.batch.workgroups[:, None] * waves * lanes + np.arange(1, waves * lanes + 1)
        offsets = access.offsets[..., None] + np.arange(0, access.size, self._unit)
        places, threads, active = np.broadcast_arrays(
            (offsets + self._starts[buffer]) // self._unit,
            threads.reshape(-1, waves, lanes, 1, 1),
            access.active[..., None],
        )
        places, threads = places[active], threads[active]
        for rival in self._rivals[buffer]:
            found = self._records[rival][places]
            is_in_place = (found["reader"] == threads) & np.isin(found["read"], feeding)
            earlier = np.zeros(active.shape, np.int32)
            earlier[active] = np.where(step.writes & ~is_in_place & (found["read"] > 0), found["read"], found["write"])
            self._report(step, access, rival, earlier, group)
        records = self._records[buffer]
        if step.writes:
            records["write"][places] = self._numbers[step]
            return
        readers = records["reader"]
        before = readers[places]
        readers[places], records["read"][places] = threads, self._numbers[step]
        readers[places[(readers[places] != threads) | ((before != 0) & (before != threads))]] = _SEVERAL

    def _report(self, step: MemoryStep, access: Access, rival: Buffer, earlier: Array, group: Group) -> None:
        """`earlier` has the number of the step that each part of each lane's runs conflicts with, or 0."""
        if culprits := Culprits.among(group, earlier != 0):
            buffer, numbers = access.storage.buffer, culprits.pick(earlier)
            run, part = np.argwhere(numbers)[0]
            other, offset = self._steps[numbers[run, part] - 1], culprits.pick(access.offsets)[run] + part * self._unit
            message = (
                f"it {step.verb} {buffer.element_at(int(offset))}, which line {other.location.line} {other.verb} "
                f"through {rival.name}, though {(buffer if buffer.id in self._promised else rival).name} is `noalias`"
            )
            related = [Site(other.location.line, f"through {rival.name}", callers=other.callers)]
            self._launch.notes.add(culprits.finding(group, step, "aliasing", message, _ADVICE, related))

    def _loads_behind(self, store: MemoryStep) -> list[int]:
        """The numbers of those that go into what it stores."""
        return [self._numbers[step] for step in steps_behind(self._launch.program, store) if step in self._numbers]


def steps_behind(program: Program, store: MemoryStep) -> set[MemoryStep]:
    """The loads that go into what it stores."""
    variables = program.analysis(local_variables)
    sources = behind(program, store.values, lambda step: variables.get(step) or step.operands)
    return {value.step for value in sources if isinstance(value.step, MemoryStep)}
