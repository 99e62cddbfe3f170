"""Sorts a program's accesses into streams. Within a stream, a wave's accesses complete in the order of issue."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from simgpu.hardware.counters import counting
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.dataflow import ANY_BUFFER, buffers_reached
from simgpu.program.ordering import Counter, CounterWait, Fence, Scope
from simgpu.program.program import Program
from simgpu.program.ssa import Step
from simgpu.program.steps import Arrive, Atomic, MemoryStep, Notice, Store

SHARED_SPACES = (Space.LDS, Space.GLOBAL)
ISSUED = 0  # a stream of all accesses, which a barrier completes: it tells whether one lies between two accesses


class Policy(NamedTuple):
    """How a global access treats the caches. It matters only where a flag may hand it over."""

    writes: bool = False
    is_cached: bool = False  # a write that may stay in an L2 cache
    is_coherent: bool = False  # it is volatile, and goes past them all
    is_awaited: bool = False  # the backend waits for it at once


class Stream(NamedTuple):
    space: Space
    counter: Counter
    copy: str | None
    read: MemoryStep | None  # a read has a stream of its own if it matters when its value is used
    policy: Policy | None = Policy()  # none for `Streams.landed`


class Streams:
    """Numbers them from 1. A set of streams is a mask over those numbers."""

    def __init__(self, program: Program, watched: Collection[Space]) -> None:
        """Only reads of the `watched` spaces can have streams of their own."""
        touched = _spaces_touched(program)
        self.copies = {step.copy for step in touched if step.copy}
        used = (_unfenced_spaces(program) | ({Space.LDS} if self.copies else set())).intersection(watched)
        self._numbers: dict[Stream, int] = {}
        self.of: dict[MemoryStep, dict[Space, int]] = {step: {} for step in touched}
        hands_over = any(step.volatile or isinstance(step, Atomic) for step in touched)
        for step, spaces in touched.items():
            assert step.counting, "the front end states how each access is counted"
            for space in spaces:
                read = step if step.result and space in used and not step.copy else None
                policy = _policy(step) if hands_over and space is Space.GLOBAL else Policy()
                stream = Stream(space, step.counting.counters[space], step.copy, read, policy)
                self.of[step][space] = self._numbers.setdefault(stream, 1 + len(self._numbers))
        of_writes = counting(program.target, writes=True).counters[Space.GLOBAL]
        if hands_over:
            self._numbers[Stream(Space.GLOBAL, of_writes, None, None, None)] = 1 + len(self._numbers)
        self.count = 1 + len(self._numbers)
        self.own = [(stream.read, number) for stream, number in self._numbers.items() if stream.read]

        events = [step.event for step in program.steps if isinstance(step, Notice)]
        # The counters whose queues must be kept, as some wait lets a part of them stay.
        self.queued = {event.counter for event in events if isinstance(event, CounterWait) and event.count}
        self.all = self._where(lambda stream: True)
        self.on_counter = {each: self._where(lambda stream, each=each: stream.counter is each) for each in Counter}
        self.in_lds = self._where(lambda stream: stream.space is Space.LDS)
        self.in_global_memory = self.all & ~self.in_lds
        self.plain_copies = self._where(lambda stream: stream.copy == "plain")
        self.async_copies = self._where(lambda stream: stream.copy == "async")
        # Waves that share a cache see each other's writes with no wait. This one says which were waited for.
        self.landed = self._where(lambda stream: stream.policy is None)
        self.writes, self.cached, self.coherent, self.awaited = (
            self._where(lambda stream, at=at: bool(stream.policy and stream.policy[at])) for at in range(4)
        )
        self.writes &= self.on_counter[of_writes]
        self._shares_cache = not program.target.has("store_counter")

    def in_spaces_of(self, fence: Fence) -> Array:
        return self.in_lds & fence.covers(Space.LDS) | self.in_global_memory & fence.covers(Space.GLOBAL)

    def completed_by(self, release: Fence) -> Array:
        """A release of LDS waits for both ends of a plain copy. None waits for an async one."""
        left = self.async_copies | self.landed & (self._shares_cache and release.scope < Scope.AGENT)
        return (self.in_spaces_of(release) | self.plain_copies & release.covers(Space.LDS)) & ~left

    def _where(self, holds: Callable[..., bool]) -> Array:
        return np.array([False, *map(holds, self._numbers)])


def _policy(step: MemoryStep) -> Policy:
    assert step.counting
    is_coherent = step.volatile and step.scope is Scope.AGENT and not isinstance(step, Atomic)
    is_awaited = is_coherent and not step.counting.is_exact and step.pointer.descriptor is None
    return Policy(step.writes, isinstance(step, Store) and not is_coherent, is_coherent, is_awaited)


def _spaces_touched(program: Program) -> dict[MemoryStep, list[Space]]:
    def spaces(ids: frozenset[int]) -> list[Space]:
        reached = {program.buffers[id].space for id in ids - {ANY_BUFFER} if program.buffers[id].can_race}
        return [space for space in SHARED_SPACES if space in reached or ANY_BUFFER in ids]

    return {step: found for step, ids in program.analysis(buffers_reached).items() if (found := spaces(ids))}


def _unfenced_spaces(program: Program) -> set[Space]:
    """Those whose reads may be pending at some barrier."""
    spaces = set()
    for block in program.blocks:
        pending = set(SHARED_SPACES)
        for step in block.steps:
            if isinstance(step, MemoryStep):
                pending = set(SHARED_SPACES)
            elif fence := fence_in(step):
                pending = {space for space in pending if not (fence.release and fence.covers(space))}
            elif isinstance(step, Arrive):
                spaces |= pending
    return spaces


def fence_in(step: Step) -> Fence | None:
    return step.event if isinstance(step, Notice) and isinstance(step.event, Fence) else None
