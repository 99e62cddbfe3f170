"""Atomics, which lanes carry out one after another: in workgroup, wave and lane order.

The lanes that name one address form a queue. Serving a long queue lane by lane would be slow. So what each lane will
find in memory is guessed, all lanes are served at once, and the answers stand as far as each lane left what the next
was guessed to find. A guess thus decides the speed, but only the step's own function decides the bits.
"""

from itertools import cycle
from math import prod

import numpy as np

from simgpu.engine.batch import Group
from simgpu.engine.memory import permitted
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.host import HostBuffer
from simgpu.program.packing import from_bytes, to_bytes
from simgpu.program.steps import Atomic
from simgpu.program.types import FloatType, element_of, width_of

_LEAST_DEPTH = 4  # a guess costs about as much as serving this many lanes of each queue singly,
_LANES_PER_TURN = 1024  # and one more for every so many lanes that it covers


def atomic(step: Atomic, group: Group) -> None:
    batch, update = group.batch, _Update(step, group)
    found = np.zeros(prod(batch.shape), update.cell)
    for access in permitted(step, group):
        storage = access.storage
        lanes = np.flatnonzero(np.broadcast_to(access.active[..., 0], batch.shape))
        if not len(lanes):
            continue
        is_hosts = isinstance(storage.buffer, HostBuffer)
        (batch.launch.host_atomics if is_hosts else batch.launch.shared_atomics).add(step.location)
        places = _of_lanes(access.offsets[..., 0], batch.shape)[lanes]
        overhangs = access.size < step.size
        memory = np.pad(storage.bytes, ((0, 0), (0, step.size))) if overhangs else storage.bytes
        if storage.stride:
            places += memory.shape[1] * (
                lanes if storage.buffer.space is Space.PRIVATE else lanes // prod(batch.shape[1:])
            )
        cells = np.ndarray(memory.size - step.size + 1, update.cell, memory.data, strides=(1,))
        if not step.writes:
            found[lanes] = cells[places]
            continue
        order = np.argsort(places, kind="stable")
        lanes, places = lanes[order], places[order]
        starts = np.flatnonzero(np.r_[True, places[1:] != places[:-1]])
        before = cells[places[starts]]
        after = _Queues(update, lanes, starts, before, found).serve()
        if before.tobytes() != after.tobytes():
            cells[places[starts]] = after
            batch.writes += 1
            if overhangs:
                np.copyto(storage.bytes, memory[:, : -step.size])
    group.give(step.result, update.unpack(found.view(np.uint8).reshape(*batch.shape, -1)))


def _of_lanes(values: Array, threads: tuple[int, ...]) -> Array:
    """With one axis for all the lanes of the batch."""
    vector = values.shape[len(threads) :]
    return np.broadcast_to(values, threads + vector).reshape(-1, *vector)


class _Update:
    """What lanes do to cells, each of which holds the bytes at one address. Both come as `[queue, depth]`."""

    def __init__(self, step: Atomic, group: Group) -> None:
        self.cell = np.dtype(f"u{step.size}" if step.size in (1, 2, 4, 8) else f"V{step.size}")
        self.unpack = from_bytes(step.type)
        self._step = step
        self._operands = [_of_lanes(group.values[value.slot], group.batch.shape) for value in step.values]
        self.guesses = [self._float_sums if isinstance(element_of(step.type), FloatType) else self._integer_sums]
        if [value.type for value in step.values] == [step.type]:
            self.guesses.append(self._scan)

    def __call__(self, cells: Array, lanes: Array) -> Array:
        return self._cells(self._combine(self._values(cells), lanes))

    def _integer_sums(self, first: Array, lanes: Array) -> Array:
        """Guesses that each lane adds what it would add if it came first, which may be nothing."""
        found = first.repeat(lanes.shape[1], axis=1)
        if self.cell.kind == "V":
            return found
        amounts = self(found, lanes) - found
        return found + amounts.cumsum(axis=1, dtype=self.cell) - amounts

    def _float_sums(self, first: Array, lanes: Array) -> Array:
        """Likewise, with every partial sum rounded. A NaN stays as it is."""
        start = self._values(first)
        amounts = self._combine(np.full(lanes.shape + start.shape[2:], -0.0, start.dtype), lanes)
        sums = np.add.accumulate(np.concatenate([start, amounts[:, :-1]], axis=1), axis=1, dtype=start.dtype)
        return self._cells(np.where(start != start, start, sums))

    def _scan(self, first: Array, lanes: Array) -> Array:
        """Guesses that the function is associative, as maxima, bitwise operations and exchanges are."""
        values, reach = np.concatenate([self._values(first), self._operands[0][lanes[:, :-1, None]]], axis=1), 1
        while reach < lanes.shape[1]:
            values[:, reach:] = self._step.combine(values[:, :-reach], values[:, reach:])
            reach *= 2
        return self._cells(values)

    def _combine(self, values: Array, lanes: Array) -> Array:
        combined = self._step.combine(values, *(operand[lanes[..., None]] for operand in self._operands))
        return combined if combined.shape == values.shape else np.broadcast_to(combined, values.shape)

    def _values(self, cells: Array) -> Array:
        return self.unpack(cells.view(np.uint8).reshape(*cells.shape, 1, -1))

    def _cells(self, values: Array) -> Array:
        return to_bytes(values, width_of(self._step.type)).view(self.cell)[..., 0, 0]


class _Queues:
    """One for each address. They lie end to end in `lanes`."""

    def __init__(self, update: _Update, lanes: Array, starts: Array, cells: Array, found: Array) -> None:
        """`found` takes what each lane finds."""
        self._update, self._lanes, self._found = update, lanes, found
        self._cells = cells.copy()
        self._heads, self._ends = starts.copy(), np.r_[starts[1:], len(lanes)]
        self._open = np.arange(len(starts))  # those that still have lanes

    def serve(self) -> Array:
        """Gives what each address holds in the end."""
        guesses, singly = cycle(self._update.guesses), 1
        guess = next(guesses)
        self._serve_singly(singly)  # after which a lock is taken, and most guesses hold
        while len(self._open):
            heads, ends = self._heads[self._open], self._ends[self._open]
            lengths = ends - heads
            depth = min(int(lengths.max()), 2 * int(lengths.sum()) // len(lengths))  # which bounds the padding
            if depth <= _LEAST_DEPTH:
                self._serve_singly(depth)
                continue
            lanes = self._lanes[np.minimum(heads[:, None] + np.arange(depth), ends[:, None] - 1)]
            served = self._serve_guessed(lanes, np.minimum(lengths, depth), guess(self._cells[self._open, None], lanes))
            if served < _LEAST_DEPTH + lanes.size // _LANES_PER_TURN:
                guess, singly = next(guesses), 2 * singly
                self._serve_singly(singly)
        return self._cells

    def _serve_singly(self, turns: int) -> None:
        for _ in range(turns):
            if not len(queues := self._open):
                return
            lanes = self._lanes[self._heads[queues]]
            self._found[lanes] = found = self._cells[queues]
            self._advance(1, self._update(found[:, None], lanes[:, None])[:, 0])

    def _serve_guessed(self, lanes: Array, lengths: Array, guessed: Array) -> float:
        """Gives how far the guess held on average, among the queues in which it failed."""
        guessed[:, 0] = self._cells[self._open]
        left = self._update(guessed, lanes)
        fails = np.ones(lanes.shape, bool)
        fails[:, :-1] = left[:, :-1] != guessed[:, 1:]
        served = np.minimum(fails.argmax(axis=1) + 1, lengths)
        stands = np.arange(lanes.shape[1]) < served[:, None]
        self._found[lanes[stands]] = guessed[stands]
        self._advance(served, left[np.arange(len(left)), served - 1])
        return float(served[served < lengths].mean()) if (served < lengths).any() else np.inf

    def _advance(self, served: Array | int, cells: Array) -> None:
        queues = self._open
        self._cells[queues] = cells
        self._heads[queues] += served
        self._open = queues[self._heads[queues] < self._ends[queues]]
