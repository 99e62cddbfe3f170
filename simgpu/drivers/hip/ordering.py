"""Finds work that conflicts with work on another stream, with nothing to order the two.

Work runs as soon as it is given, so this goes by vector clocks and not by what happened. Threads can tell each other
things in ways that HIP does not see, so what one thread has waited for counts as finished for them all.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from simgpu.drivers.hip.footprints import Touch

MAX_PENDING = 1024  # operations that a timeline remembers until the host waits for them

Clock: TypeAlias = "dict[Timeline, int]"  # the last tick of each that is known to have passed


@dataclass(eq=False)
class Operation:
    """A launch, a copy, a fill, or an allocation or release in a stream's order."""

    describe: Callable[[Touch], str]
    reads: set[int]  # the regions that it may read
    writes: set[int]
    find_touches: Callable[[], list[Touch]]
    is_certain: bool = True  # those are the very ones that it made
    tick: int = 0

    def may_conflict(self, other: Operation) -> bool:
        return bool(self.writes & other.writes or self.writes & other.reads or self.reads & other.writes)

    @cached_property
    def touches(self) -> list[Touch]:
        return self.find_touches()


class Conflict(NamedTuple):
    address: int
    touch: Touch
    earlier: Operation
    earlier_touch: Touch
    timeline: Timeline  # of the earlier


@dataclass(eq=False)
class Timeline:
    """A stream, or a branch of a graph."""

    name: str
    is_blocking: bool = False  # it takes turns with the null stream
    tick: int = 0
    finished: int = 0  # the last tick that the host has waited for
    known: Clock = field(default_factory=dict)
    pending: deque[Operation] = field(default_factory=lambda: deque(maxlen=MAX_PENDING))

    def now(self) -> Clock:
        self.known = {other: tick for other, tick in self.known.items() if tick > other.finished}
        return self.known | {self: self.tick}

    def wait(self, clock: Clock) -> None:
        for other, tick in clock.items():
            if other is not self and tick > self.known.get(other, 0):
                self.known[other] = tick


class Ordering:
    def __init__(self) -> None:
        self.null = Timeline("the null stream")
        self._busy: dict[Timeline, None] = {}  # those with a tick that the host has not waited for

    def advance(self, timeline: Timeline) -> None:
        """Call it before each thing that is put on the timeline."""
        if timeline is self.null:
            for other in self._busy:
                timeline.wait(other.now() if other.is_blocking else {})
        elif timeline.is_blocking:
            timeline.wait(self.null.now())
        timeline.tick += 1
        self._busy[timeline] = None

    def add(self, timeline: Timeline, operation: Operation) -> None:
        operation.tick = timeline.tick
        timeline.pending.append(operation)

    def finish(self, clock: Clock | None = None) -> None:
        """The host has waited for it, or else for everything."""
        for timeline, tick in (clock if clock is not None else {each: each.tick for each in self._busy}).items():
            timeline.finished = max(timeline.finished, tick)
            while timeline.pending and timeline.pending[0].tick <= tick:
                timeline.pending.popleft()
            if timeline.finished == timeline.tick:
                self._busy.pop(timeline, None)

    def unordered(self, timeline: Timeline) -> Iterator[tuple[Timeline, Operation]]:
        """What may still be running when the timeline gets to its present tick."""
        for other in self._busy:
            if other is not timeline:
                for earlier in reversed(other.pending):
                    if earlier.tick <= timeline.known.get(other, 0):
                        break
                    yield other, earlier

    def conflicts(self, timeline: Timeline, operation: Operation) -> Iterator[Conflict]:
        for other, earlier in self.unordered(timeline):
            if operation.may_conflict(earlier):
                for touch in operation.touches:
                    for theirs in earlier.touches:
                        needs_order = touch.region == theirs.region and (touch.writes or theirs.writes)
                        if needs_order and (address := touch.spans.first_shared(theirs.spans)) is not None:
                            yield Conflict(address, touch, earlier, theirs, other)
