"""Finds work that conflicts with work on another stream, with nothing to order the two.

This goes by vector clocks, and not by the order in which the work ran. Threads can tell each other things in ways that
HIP does not see, so what one thread has waited for counts as finished for them all.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from simgpu.drivers.hip.footprints import Touch

ADVICE = "order the two with hipEventRecord and hipStreamWaitEvent, or with an edge of the graph"
MAX_PENDING = 1 << 14  # the packets in a queue of ROCm's. The host waits for room, so older work has finished

Clock: TypeAlias = "dict[Timeline, int]"  # the last tick of each that is known to have passed


class Operation:
    """A launch, a copy, a fill, or an allocation or release in a stream's order."""

    __slots__ = ("reads", "tick", "writes")

    def __init__(self, reads: frozenset[int], writes: frozenset[int]) -> None:
        """Those are the regions that it may read and write."""
        self.reads, self.writes, self.tick = reads, writes, 0

    def touches(self) -> list[Touch]:
        raise NotImplementedError

    def describe(self, touch: Touch) -> str:
        raise NotImplementedError

    def may_conflict(self, other: Operation | Timeline) -> bool:
        writes = self.writes
        return not (
            writes.isdisjoint(other.writes) and writes.isdisjoint(other.reads) and self.reads.isdisjoint(other.writes)
        )

    def conflicts_with(self, touch: Touch) -> Iterator[tuple[int, Touch]]:
        """Its own touches that do, each with the first address."""
        for own in self.touches():
            needs_order = touch.region == own.region and (touch.writes or own.writes)
            if needs_order and (address := touch.spans.first_shared(own.spans)) is not None:
                yield address, own


class Conflict(NamedTuple):
    address: int
    touch: Touch
    earlier: Operation
    earlier_touch: Touch
    timeline: Timeline  # of the earlier

    def wording(self, place: str, where: str) -> str:
        """`place` names the address, and `where` says who touches it, such as "on stream 1"."""
        verb, earlier_verb = ("write" if each.writes else "read" for each in (self.touch, self.earlier_touch))
        earlier = f"{self.earlier.describe(self.earlier_touch)} may still {earlier_verb} it on {self.timeline.name}"
        return f"it {verb}s {place} {where}, while {earlier}"


@dataclass(eq=False)
class Timeline:
    """A stream, or a branch of a graph."""

    name: str
    device: int = 0
    null: Timeline | None = None  # the null stream that a blocking stream takes turns with
    tick: int = 0
    finished: int = 0  # the last tick that the host has waited for
    known: Clock = field(default_factory=dict)
    pending: OrderedDict[Hashable, Operation] = field(default_factory=OrderedDict)  # oldest first
    reads: set[int] = field(default_factory=set)  # the regions of those, and perhaps more
    writes: set[int] = field(default_factory=set)

    def takes_turns_with(self, other: Timeline) -> bool:
        return self.null is other or other.null is self

    def now(self) -> Clock:
        self.known = {other: tick for other, tick in self.known.items() if tick > other.finished}
        return self.known | {self: self.tick}

    def wait(self, clock: Clock) -> None:
        for other, tick in clock.items():
            if other is not self and tick > self.known.get(other, 0):
                self.known[other] = tick

    def add(self, operation: Operation, likeness: Hashable) -> None:
        """Operations of one `likeness` touch the same. Whatever races with one also races with the next."""
        operation.tick = self.tick
        self.pending.pop(likeness, None)
        self.pending[likeness] = operation
        if len(self.pending) > MAX_PENDING:
            self.pending.popitem(last=False)
        if len(self.reads) + len(self.writes) > 4 * MAX_PENDING and not self.tick % MAX_PENDING:
            self.reads = {region for each in self.pending.values() for region in each.reads}
            self.writes = {region for each in self.pending.values() for region in each.writes}
        self.reads |= operation.reads
        self.writes |= operation.writes

    def finish(self, tick: int) -> None:
        self.finished = max(self.finished, tick)
        while self.pending and next(iter(self.pending.values())).tick <= tick:
            self.pending.popitem(last=False)
        if not self.pending:
            self.reads, self.writes = set(), set()


class Ordering:
    def __init__(self) -> None:
        self._busy: dict[Timeline, None] = {}  # those with a tick that the host has not waited for

    def advance(self, timeline: Timeline) -> None:
        """Call it before each thing that is put on the timeline."""
        for other in self._busy:
            if other.takes_turns_with(timeline):
                timeline.wait(other.now())
        timeline.tick += 1
        self._busy[timeline] = None

    def now(self, device: int | None) -> Clock:
        """Of all the work on a device, or on them all."""
        everything = Timeline("")
        for timeline in self._busy:
            if device in (None, timeline.device):
                everything.wait(timeline.now())
        return everything.known

    def finish(self, clock: Clock) -> None:
        """The host has waited for it."""
        for timeline, tick in clock.items():
            timeline.finish(tick)
            if timeline.finished == timeline.tick:
                self._busy.pop(timeline, None)

    def pending(self) -> Iterator[Operation]:
        return (operation for timeline in self._busy for operation in timeline.pending.values())

    def rivals(self, timeline: Timeline, operation: Operation) -> Iterator[tuple[Timeline, Operation]]:
        """What shares a region with it, and may still be running when the timeline gets to its present tick."""
        for other in self._busy:
            if other is not timeline and operation.may_conflict(other):
                for earlier in reversed(other.pending.values()):
                    if earlier.tick <= timeline.known.get(other, 0):
                        break
                    if operation.may_conflict(earlier):
                        yield other, earlier

    def conflicts(self, timeline: Timeline, operation: Operation) -> Iterator[Conflict]:
        for other, earlier in self.rivals(timeline, operation):
            for touch in operation.touches():
                for address, theirs in earlier.conflicts_with(touch):
                    yield Conflict(address, touch, earlier, theirs, other)


class Access(Operation):
    """One whose touches are known."""

    __slots__ = ("_name", "_touches")

    def __init__(self, touches: list[Touch], name: Callable[[], str] = str) -> None:
        reads, writes = (frozenset(each.region for each in touches if each.writes == kind) for kind in (False, True))
        super().__init__(reads, writes)
        self._touches, self._name = touches, name

    def touches(self) -> list[Touch]:
        return self._touches

    def describe(self, touch: Touch) -> str:
        return self._name()
