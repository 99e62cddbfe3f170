"""Notes a lane's two accesses to a written byte, which their scoped `noalias` metadata says do not meet.

The backend may reorder them, unless a barrier lies between them or the one feeds the other. Each access is compared
with the lane's last run of the other, which is as far as the backend moves one. Between lanes, it would be a race.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from simgpu.checks.aliasing import steps_behind
from simgpu.checks.races.sites import global_extents
from simgpu.checks.reporting import Culprits
from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.errors import Site
from simgpu.numerics.dtypes import Array
from simgpu.program.alias_scopes import AliasScope
from simgpu.program.program import Program
from simgpu.program.ssa import Loop, Step
from simgpu.program.steps import MemoryStep

_ADVICE = "the backend may reorder these accesses: keep the pointers apart, or drop `__restrict__` from the function"

Rivals = dict[MemoryStep, dict[MemoryStep, tuple[Loop, ...]]]  # with the loops whose every trip is a new promise


class _Run(NamedTuple):
    """Of a step, by lane."""

    start: Array  # host addresses, which arrays that overlap have in common
    end: Array
    barriers: Array
    trips: dict[Loop, Array]


class BrokenScopes(Observer):
    kinds = (MemoryStep,)

    @classmethod
    def if_needed(cls, launch: Launch) -> list[Observer]:
        rivals: Rivals = defaultdict(dict)
        for one, other in _pairs_in_one_buffer(launch) if launch.program.analysis(_by_scope) else ():
            if (loops := _renewing_loops(one, other)) is not None:
                rivals[one][other] = rivals[other][one] = loops
        return [cls(launch, rivals)] if rivals else []

    def __init__(self, launch: Launch, rivals: Rivals) -> None:
        self._launch, self._rivals = launch, rivals
        self._feeding = cache(partial(steps_behind, launch.program))

    def before(self, step: Step) -> Action | None:
        return partial(self._watch, step) if isinstance(step, MemoryStep) and step in self._rivals else None

    def _watch(self, step: MemoryStep, group: Group) -> None:
        last: dict[MemoryStep, _Run] = group.batch.state.setdefault(self, {})
        run = _run_of(step, group)
        for rival, loops in self._rivals[step].items():
            if (earlier := last.get(rival)) and (meet := (earlier.start < run.end) & (run.start < earlier.end)).any():
                meet &= earlier.barriers == run.barriers
                for loop in loops:
                    meet &= earlier.trips[loop] == run.trips[loop]
                if (culprits := Culprits.among(group, meet)) and rival not in self._feeding(step):
                    self._report(step, rival, culprits, group)
        if (old := last.get(step)) and not group.whole:
            trips = {loop: np.where(group.mask, run.trips[loop], old.trips[loop]) for loop in run.trips}
            start, end, barriers = (np.where(group.mask, new, kept) for new, kept in zip(run[:3], old[:3]))
            run = _Run(start, end, barriers, trips)
        last[step] = run

    def _report(self, step: MemoryStep, rival: MemoryStep, culprits: Culprits, group: Group) -> None:
        access = next(each for each in accesses(step, group) if culprits.pick(each.active).any())
        element, line = access.storage.buffer.element_at(int(culprits.pick(access.offsets)[0])), rival.location.line
        message = (
            f"it {step.verb} {element}, which line {line} {rival.verb}, though `!noalias` says that they never meet"
        )
        self._launch.notes.add(culprits.finding(group, step, "aliasing", message, _ADVICE, [Site(line, "the other")]))


def _run_of(step: MemoryStep, group: Group) -> _Run:
    """A lane that touches nothing gets an empty range."""
    shape = group.batch.shape
    start, end = np.full(shape, np.iinfo(np.int64).max), np.zeros(shape, np.int64)
    for access in accesses(step, group):
        addresses = access.offsets + access.storage.address
        start = np.minimum(start, np.where(access.active, addresses, start[..., None]).min(-1))
        end = np.maximum(end, np.where(access.active, addresses + access.size, 0).max(-1))
    trips = {loop: np.array(group.trips(loop)) for loop in step.block.loops}
    return _Run(start, end, group.batch.arrived[..., None].copy(), trips)


def _by_scope(program: Program) -> list[tuple[list[MemoryStep], list[MemoryStep]]]:
    """For each scope: the steps within it, and those that are apart from it."""
    steps: dict[AliasScope, tuple[list[MemoryStep], list[MemoryStep]]] = defaultdict(lambda: ([], []))
    for step in program.steps:
        for side, scopes in enumerate(step.aliasing or () if isinstance(step, MemoryStep) else ()):
            for scope in scopes:
                steps[scope][side].append(step)  # type: ignore[arg-type]
    return [sides for sides in steps.values() if all(sides)]


def _pairs_in_one_buffer(launch: Launch) -> Iterator[tuple[MemoryStep, MemoryStep]]:
    """A step within a scope and one apart from it, of which one writes. Arrays that overlap count as one buffer."""
    extents = {buffer: extent for extent in global_extents(launch) for buffer in extent.starts}
    for sides in launch.program.analysis(_by_scope):
        sharing: dict[Hashable, tuple[list[MemoryStep], list[MemoryStep]]] = defaultdict(lambda: ([], []))
        for side, steps in enumerate(sides):
            for step in steps:
                for buffer in launch.reached[step]:
                    sharing[extents.get(buffer, buffer)][side].append(step)
        for within, apart in sharing.values():
            yield from ((a, b) for a, b in product(within, apart) if a is not b and (a.writes or b.writes))


def _renewing_loops(one: MemoryStep, other: MemoryStep) -> tuple[Loop, ...] | None:
    """None if nothing parts them. A scope that is not declared is taken to last for one trip of every loop."""
    assert one.aliasing and other.aliasing
    common = tuple(loop for loop in one.block.loops if loop in other.block.loops)
    scopes = one.aliasing.scopes_apart(other.aliasing)
    loops = {loop for scope in scopes for loop in (scope.declared.loops if scope.declared else common)}
    return tuple(loops) if scopes and loops.issubset(common) else None
