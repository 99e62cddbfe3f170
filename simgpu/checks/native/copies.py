"""The twin of `checks.waits`, for loads straight into LDS. It tells the race screen which may be in flight.

It keeps one count for a whole workgroup, and heeds only what all its waves do together. That can only make it late.
"""

from simgpu.checks.native.routines import copies
from simgpu.checks.native.routines.copies import Count
from simgpu.checks.waits.progress import QUEUE_LENGTH
from simgpu.checks.waits.streams import SHARED_SPACES, Streams
from simgpu.engine.native.lowering import Lowering
from simgpu.engine.native.planes import Plane, Unsupported
from simgpu.engine.native.routines.calls import routine
from simgpu.program.ordering import AsyncMark, AsyncWait, Counter, CounterWait, Fence, Issued
from simgpu.program.ssa import Step
from simgpu.program.steps import MemoryStep, Notice
from simgpu.program.values import DWORD


class Copies:
    def __init__(self, lowering: Lowering) -> None:
        self._lowering, self._emit = lowering, lowering.emit
        self._streams = Streams(lowering.program, SHARED_SPACES)
        self._copies = (self._streams.plain_copies | self._streams.async_copies) & self._streams.in_lds
        if not self._streams.on_counter[Counter.LOADS][self._copies].all():
            raise Unsupported("loads into LDS that have a counter of their own")
        self.place = self._emit.reserve(Count.END * DWORD)  # of the `Count`s

    def begin(self) -> None:
        """Those of the frame's last workgroup are over."""
        self._advance(Count.COMPLETE, Count.ISSUED, self._lowering.present)
        self.publish()

    def publish(self) -> None:
        """As all waves arrive at a barrier, with no access to LDS before they pass it."""
        self._advance(Count.VISIBLE, Count.COMPLETE, self._lowering.present)

    def before(self, step: Step) -> None:
        if isinstance(step, MemoryStep):
            self._count(step)
        elif isinstance(step, Notice):
            self._notice(step.event, self._lowering.active(step))

    def _count(self, step: MemoryStep) -> None:
        assert step.counting
        counters = {step.counting.counters[space] for space in self._streams.of.get(step, ())}
        for _ in range(step.counting.instructions if counters == {Counter.LOADS} else 0):
            self._notice(Issued(Counter.LOADS), self._lowering.active(step))
        if step.copy and step.writes:
            self._emit.effect(routine(copies.issue), immediates=[self.place])

    def _notice(self, event: object, lanes: Plane) -> None:
        """As `Progress.notice`, but only for what is promised."""
        streams = self._streams
        match event:
            case Issued(Counter.LOADS) if Counter.LOADS in streams.queued:
                self._enqueue(Count.INSTRUCTIONS, lanes)
            case AsyncMark():
                self._enqueue(Count.MARKS, lanes)
            case CounterWait(Counter.LOADS, 0):
                self._advance(Count.COMPLETE, Count.ISSUED, lanes)
            case CounterWait(Counter.LOADS, count):
                self._advance(Count.COMPLETE, Count.INSTRUCTIONS + min(count, QUEUE_LENGTH) - 1, lanes)
            case AsyncWait(count) if count < QUEUE_LENGTH and streams.async_copies[self._copies].all():
                self._advance(Count.COMPLETE, Count.MARKS + count, lanes)
            case Fence(release=True, waits=True) if streams.completed_by(event)[self._copies].all():
                self._advance(Count.COMPLETE, Count.ISSUED, lanes)

    def _enqueue(self, queue: Count, lanes: Plane) -> None:
        emit = self._emit
        emit.effect(routine(copies.enqueue, emit.wave, queue), emit.spread(lanes), immediates=[self.place])

    def _advance(self, count: Count, to: int, lanes: Plane) -> None:
        emit = self._emit
        emit.effect(routine(copies.advance, emit.wave, count), emit.spread(lanes), immediates=[self.place, int(to)])
