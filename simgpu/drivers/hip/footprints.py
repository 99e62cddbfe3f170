"""The addresses that a copy or a launch touches."""

from collections import defaultdict
from threading import Lock
from typing import NamedTuple

import numpy as np

from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer
from simgpu.program.ssa import Step
from simgpu.program.steps import Atomic, MemoryStep

_PARTS = 64  # are merged into one


class Spans(NamedTuple):
    """Ranges of addresses that are apart, and ascending."""

    starts: Array
    stops: Array

    @classmethod
    def of(cls, starts: Array, stops: Array) -> "Spans":
        """From one or more, in any order."""
        if (starts[1:] < starts[:-1]).any():
            order = starts.argsort()
            starts, stops = starts[order], stops[order]
        reach = np.maximum.accumulate(stops)
        gaps = np.flatnonzero(starts[1:] > reach[:-1])
        return cls(np.append(starts[0], starts[gaps + 1]), np.append(reach[gaps], reach[-1]))

    @classmethod
    def between(cls, start: int, stop: int) -> "Spans":
        return cls(np.array([start]), np.array([stop]))

    @classmethod
    def merged(cls, parts: list["Spans"]) -> "Spans":
        return parts[0] if len(parts) == 1 else cls.of(*map(np.concatenate, zip(*parts)))

    def first_shared(self, other: "Spans") -> int | None:
        if self.stops[-1] <= other.starts[0] or other.stops[-1] <= self.starts[0]:
            return None
        nearest = np.minimum(other.stops.searchsorted(self.starts, side="right"), len(other.stops) - 1)
        starts = np.maximum(self.starts, other.starts[nearest])
        shared = starts[starts < np.minimum(self.stops, other.stops[nearest])]
        return int(shared[0]) if shared.size else None


class Touch(NamedTuple):
    """What one step of a kernel, or one side of a copy, does to one buffer."""

    region: int  # the buffer's address
    spans: Spans
    writes: bool
    step: MemoryStep | None = None

    @property
    def is_atomic(self) -> bool:
        return self.step is not None and (isinstance(self.step, Atomic) or self.step.is_atomic)


def region_of(launch: Launch, buffer: Buffer) -> int:
    """A variable counts as the part of the code object that holds it."""
    return getattr(launch.memory.allocations.get(buffer.id), "region", 0) or buffer.address or 0


class Footprint(Observer):
    kinds = (MemoryStep,)

    def __init__(self) -> None:
        self._lock = Lock()
        self._parts: dict[tuple[MemoryStep, Buffer], list[Spans]] = defaultdict(list)

    def start(self, launch: Launch) -> None:
        self._launch = launch
        self._parts.clear()

    def before(self, step: Step) -> Action | None:
        if not isinstance(step, MemoryStep) or not any(each.outlives_launch for each in self._launch.reached[step]):
            return None

        def note(group: Group) -> None:
            for access in accesses(step, group):
                buffer, (offsets, active) = access.storage.buffer, np.broadcast_arrays(access.offsets, access.active)
                if buffer.outlives_launch and (starts := offsets[active] + (buffer.address or 0)).size:
                    self._add(step, buffer, Spans.of(starts, starts + access.size))

        return note

    def _add(self, step: MemoryStep, buffer: Buffer, spans: Spans) -> None:
        """A large part waits until the others are as large, so that the work stays linear."""
        with self._lock:
            parts = self._parts[step, buffer]
            parts.append(spans)
            if len(parts) % _PARTS == 0 and sum(len(each.starts) for each in parts[1:]) >= len(parts[0].starts):
                parts[:] = [Spans.merged(parts)]

    def touches(self) -> list[Touch]:
        parts = sorted(self._parts.items(), key=lambda item: (item[0][0].location.line, item[0][1].id))
        return [
            Touch(region_of(self._launch, buffer), Spans.merged(own), step.writes, step)
            for (step, buffer), own in parts
        ]
