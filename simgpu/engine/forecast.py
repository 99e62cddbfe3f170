"""Works out when a loop will end, from its counters alone and without running it."""

from collections.abc import Sequence

import numpy as np

from simgpu.engine.batch import Group
from simgpu.numerics.dtypes import Array
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.steps import Elementwise, Move
from simgpu.program.values import THREAD_AXES, values_in

_CHUNK = 1 << 15  # trips worked out at a time


class _Unforeseeable(Exception):
    """A value comes from memory or other lanes, or does not change by the same amount on each trip."""


class Forecast:
    """The coming trips of the lane that has made the most, many at once: the workgroup axis stands for the trip.

    The group is at the header of the loop that is made of `blocks`.
    """

    def __init__(self, group: Group, blocks: Sequence[BasicBlock]) -> None:
        header = group.block
        counts = np.where(group.mask, group.trips(header.loops[-1]), -1)
        self.finished = int(counts.max())
        self._group = group
        self._lane = tuple(map(int, np.unravel_index(counts.argmax(), counts.shape)))
        back_edges = [(block, edge) for block in blocks for edge in block.end.edges if edge.target is header]
        self._updates = {
            parameter: [edge.sources[position] for _, edge in back_edges]
            for position, parameter in enumerate(values_in(header.parameters))
        }
        self._inside = inside = set(blocks)
        self._parameters = {value for block in blocks for value in values_in(block.parameters)}
        self._exits = [(n, side) for n in blocks for side, edge in enumerate(n.end.edges) if edge.target not in inside]
        self._always_reached = {header, back_edges[0][0]} if len(back_edges) == 1 else {header}

    def ends_within(self, trips: int) -> bool | None:
        """Whether the lane leaves before it has made more than that many further trips. None if that cannot be told."""
        verdict: bool | None = False
        for block, side in self._exits:
            try:
                if self._ever(block.end.operands[0], not side, trips):
                    if block in self._always_reached:
                        return True
                    verdict = None
            except (_Unforeseeable, RecursionError):
                verdict = None
        return verdict

    def _ever(self, condition: Value, wanted: bool, trips: int) -> bool:
        """Guesses that the counters behind a condition go on as they start, and proves it trip by trip."""
        now: dict[Value, Array] = {}
        self._evaluate(condition, now)
        following: dict[Value, Array] = {}
        while pending := [counter for counter in now if counter in self._updates and counter not in following]:
            following |= {counter: self._evaluate(self._updates[counter][0], now) for counter in pending}
        for start in range(0, trips + 1, _CHUNK):
            numbers = np.arange(start, min(start + _CHUNK, trips + 1) + 1).reshape(-1, 1, 1)
            guesses = {
                counter: now[counter] + numbers.astype(counter.dtype) * (after - now[counter])
                for counter, after in following.items()
            }
            values = {counter: guess[:-1] for counter, guess in guesses.items()}
            for counter, guess in guesses.items():
                if any((self._evaluate(update, values) != guess[1:]).any() for update in self._updates[counter]):
                    raise _Unforeseeable
            if (self._evaluate(condition, values) == wanted).any():
                return True
        return False

    def _is_made_inside(self, value: Value) -> bool:
        return value.step.block in self._inside if value.step else value in self._parameters

    def _evaluate(self, value: Value, values: dict[Value, Array]) -> Array:
        if value not in values:
            step, present = value.step, self._group.values[value.slot]
            if value.shape or (value in self._updates and value.dtype == bool):
                raise _Unforeseeable
            if value in self._updates or value.invariant or not self._is_made_inside(value):
                lane = (min(index, size - 1) for index, size in zip(self._lane, present.shape[:THREAD_AXES]))
                values[value] = present[tuple(slice(index, index + 1) for index in lane)]
            elif isinstance(step, Elementwise) or (isinstance(step, Move) and not step.across_lanes):
                values[value] = step.compute(*(self._evaluate(operand, values) for operand in step.operands))
            else:
                raise _Unforeseeable
        return values[value]
