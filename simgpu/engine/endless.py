"""Ends loops that would never end, in seconds, while sparing those that are merely long."""

import os
from collections.abc import Sequence

import numpy as np

from simgpu.engine.batch import Batch, Group
from simgpu.engine.program import Edge, Loop, Node
from simgpu.engine.steps import Elementwise, Move
from simgpu.engine.values import THREAD_AXES, Register, registers_in
from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array

MAX_STEPS = 10_000_000  # per batch; a matmul with K = 16384 takes about 200,000
STEPS_PER_NODE = 6  # about what changing node costs
FIRST_CHECK = 256  # trips; then each time that their number doubles

_LONG = 2048  # trips in one go, from which it is worth looking ahead
_MAX_FORESEEN = 1 << 21  # trips
# A step of a loop whose end cannot be foreseen counts several times, and more in a wide batch, where it takes longer.
_BLIND_WEIGHT, _LANES_PER_WEIGHT = 8, 512


class Watchdog:
    """Watches the loops of one batch."""

    def __init__(self, batch: Batch) -> None:
        limit = os.environ.get("SIMGPU_MAX_STEPS", str(MAX_STEPS))
        if not limit.isdecimal():
            raise InputError(f"SIMGPU_MAX_STEPS must be a whole number, not {limit!r}")
        self.batch = batch
        self.limit = int(limit)
        self.snapshots: dict[Loop, object] = {}  # of the loops whose next trip is to be compared with their last

    def out_of_steps(self, loop: Loop) -> InputError:
        cause = f"this loop still runs after {self.limit:,} steps: it is endless, or SIMGPU_MAX_STEPS must be raised"
        return InputError(cause, loop.line)

    def check(self, group: Group, edge: Edge, loop: Loop, others_parked: bool) -> None:
        """Called as a group starts another trip."""
        if loop in self.batch.launch.program.endless:
            raise InputError("this loop is endless: it has no way out", loop.line)
        carried = [group.values[parameter.slot].tobytes() for parameter in edge.parameters]
        outer_trips = [group.trips(outer).tobytes() for outer in group.node.loops if outer != loop]
        barriers = self.batch.arrived.tobytes() if others_parked else None
        state = (carried, outer_trips, group.mask.tobytes(), self.batch.writes, barriers)
        if loop not in self.snapshots:
            self.snapshots[loop] = state
        elif self.snapshots.pop(loop) == state:
            cause = "this loop is endless, or waits for another wave or workgroup, which is not modelled"
            raise InputError(cause, loop.line)
        else:
            self._look_ahead(group, loop)

    def _look_ahead(self, group: Group, loop: Loop) -> None:
        counts = np.where(group.mask, group.trips(loop), -1)
        trips = int(counts.max())
        if trips < _LONG:
            return
        nodes = [node for node in self.batch.launch.program.nodes if loop in node.loops]
        allowed = self.limit // (sum(not step.passive for step in group.node.steps) + STEPS_PER_NODE) - trips
        lane = tuple(map(int, np.unravel_index(counts.argmax(), counts.shape)))
        horizon = trips
        while (ends := _Forecast(group, nodes, lane, horizon).ends()) is False and horizon < _MAX_FORESEEN:
            if horizon > allowed:
                raise self.out_of_steps(loop)
            horizon = min(8 * horizon, allowed + 1, _MAX_FORESEEN)
        cost = sum(self.batch.launch.routines[node].cost for node in nodes)
        weight = _BLIND_WEIGHT + int(np.prod(self.batch.shape)) // _LANES_PER_WEIGHT
        if ends is None and trips * cost * weight > self.limit:
            cause = f"this loop has no end in sight after {trips:,} trips"
            raise InputError(f"{cause}: it is endless, or SIMGPU_MAX_STEPS must be raised", loop.line)


class _Unforeseeable(Exception):
    """A value comes from memory or other lanes, or does not change by the same amount on each trip."""


class _Forecast:
    """One lane's coming trips of a loop, all at once: the workgroup axis stands for the trip."""

    def __init__(self, group: Group, nodes: Sequence[Node], lane: tuple[int, ...], trips: int) -> None:
        self.group, self.nodes, self.lane, self.trips = group, set(nodes), lane, trips
        back_edges = [edge for node in nodes for edge in node.end.edges if edge.target is group.node]
        self.updates = {
            parameter: [edge.sources[position] for edge in back_edges]
            for position, parameter in enumerate(registers_in(group.node.parameters))
        }

    def ends(self) -> bool | None:
        """Whether the lane leaves within those trips. None if that cannot be told."""
        verdict: bool | None = False
        for node in self.nodes:
            for side, edge in enumerate(node.end.edges):
                if edge.target not in self.nodes:
                    try:
                        if (self._ahead(node.end.operands[0]) != bool(side)).any():
                            return True
                    except (_Unforeseeable, RecursionError):
                        verdict = None
        return verdict

    def _ahead(self, register: Register) -> Array:
        """Guesses that the counters behind a value go on as they start, and then proves it."""
        now: dict[Register, Array] = {}
        self._evaluate(register, now)
        following: dict[Register, Array] = {}
        while pending := [counter for counter in now if counter in self.updates and counter not in following]:
            following |= {counter: self._evaluate(self.updates[counter][0], now) for counter in pending}
        trips = np.arange(self.trips + 1).reshape(-1, 1, 1)
        guesses = {
            counter: now[counter] + trips.astype(counter.dtype) * (after - now[counter])
            for counter, after in following.items()
        }
        values = {counter: guess[:-1] for counter, guess in guesses.items()}
        for counter, guess in guesses.items():
            if any((self._evaluate(update, values) != guess[1:]).any() for update in self.updates[counter]):
                raise _Unforeseeable
        return self._evaluate(register, values)

    def _evaluate(self, register: Register, values: dict[Register, Array]) -> Array:
        if register not in values:
            step, present = register.step, self.group.values[register.slot]
            if register.shape or (register in self.updates and register.dtype == bool):
                raise _Unforeseeable
            if present is not None:  # at the head of a loop, only what it carries and what it never changes are live
                lane = (min(index, size - 1) for index, size in zip(self.lane, present.shape[:THREAD_AXES]))
                values[register] = present[tuple(slice(index, index + 1) for index in lane)]
            elif isinstance(step, Elementwise) or (isinstance(step, Move) and not step.across_lanes):
                values[register] = step.compute(*(self._evaluate(operand, values) for operand in step.operands))
            else:
                raise _Unforeseeable
        return values[register]
