"""Drops the instructions that nothing needs, gives each plane a place, and strings the instructions into code."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from simgpu.engine.launch import Launch
from simgpu.engine.native.planes import ALIGNMENT, END, MEET, Emitter, Instruction, Plane
from simgpu.engine.native.routines.calls import UNIFORM_LANES, WORD, Arena
from simgpu.numerics.codegen import Routine, address_of
from simgpu.numerics.dtypes import Array, integer_dtype

FLAGS = 2 * ALIGNMENT  # their place, past the arena's words
assert len(Arena) * WORD <= FLAGS


class Assembly:
    def __init__(self, emit: Emitter) -> None:
        self._lanes = emit.lanes
        self.kept = emit.kept
        self.instructions, used = _needed([*emit.prologue, Instruction(END), *emit.instructions])
        self._start = next(position for position, each in enumerate(self.instructions) if each.routine is END) + 1
        self.routines: set[Routine] = {each.routine for each in self.instructions if each.routine}
        self._late = [(plane, contents) for plane, contents in emit.late if plane in used]
        constants = [plane for plane in emit.constants.values() if plane in used]

        self.arena_size, self.frame_size = FLAGS + _aligned(emit.flags), emit.reserved  # that of a frame is below it
        for plane in constants:
            plane.place = self._grow_arena(self.size_of(plane))
        self._image = np.zeros(self.arena_size, np.uint8)
        self._image[:FLAGS].view(np.int64)[[Arena.ALL_STOP, Arena.UNIFORM_STOP]] = emit.lanes, UNIFORM_LANES
        for plane in constants:
            self._write(self._image, plane, plane.constant)
        for plane, _ in self._late:
            plane.place = self._grow_arena(self.size_of(plane))
        for plane in (plane for each in self.instructions[self._start :] for plane in each.inputs):
            if plane.is_invariant and plane.place is None:
                plane.place = self._grow_arena(self.size_of(plane))
        self._allocate()

    def arena_for(self, launch: Launch) -> Array:
        """What each thread's starts as."""
        arena = np.zeros(self.arena_size, np.uint8)
        arena[: len(self._image)] = self._image
        for plane, contents in self._late:
            self._write(arena, plane, contents(launch))
        return arena

    def size_of(self, plane: Plane) -> int:
        return _aligned(self._count(plane) * max(plane.width // 8, 1))

    def view(self, memory: Array, plane: Plane) -> Array:
        """Its bits, `[..., lane]`, in an arena or in the bytes below frames. A mask is 0 or 255."""
        assert plane.place is not None
        start, dtype = plane.place % memory.shape[-1], integer_dtype(max(plane.width, 8))
        return memory[..., start : start + self._count(plane) * dtype.itemsize].view(dtype)

    def _write(self, memory: Array, plane: Plane, bits: Any) -> None:
        self.view(memory, plane)[...] = np.multiply(bits, 255, dtype=np.uint8) if plane.width == 1 else bits

    @cached_property
    def offsets(self) -> dict[Instruction, int]:
        """In bytes, within the code."""
        offsets, offset = {}, 0
        for each in self.instructions:
            offsets[each] = offset
            offset += WORD * (2 + len(each.outputs) + len(each.inputs) + len(each.immediates)) if each.routine else 0
        return offsets

    @property
    def entry(self) -> int:
        """The offset at which a workgroup starts. The prologue comes before."""
        return self.offsets[self.instructions[self._start]]

    @cached_property
    def code(self) -> Array:
        """To ask for it compiles whatever routines are missing."""
        addresses, offsets = {routine: address_of(routine) for routine in self.routines}, self.offsets
        words: list[int] = []
        for each in self.instructions:
            if each.routine:
                planes = [plane.place | plane.is_varying for plane in (*each.outputs, *each.inputs) if plane.place]
                is_varying = any(word & 1 for word in planes)
                span = (each.span or WORD * Arena.ALL_FIRST) if is_varying else WORD * Arena.UNIFORM_FIRST
                words += addresses[each.routine], span, *planes
                words += (word if isinstance(word, int) else offsets[word] - offsets[each] for word in each.immediates)
        return np.array(words, np.int64)

    def _count(self, plane: Plane) -> int:
        return self._lanes if plane.is_varying else UNIFORM_LANES

    def _grow_arena(self, size: int) -> int:
        self.arena_size += size
        return self.arena_size - size

    def _grow_frame(self, size: int) -> int:
        self.frame_size += size
        return -self.frame_size

    def _allocate(self) -> None:
        """A plane lies in the frame only if it lives across a meeting. The arena stays in the first-level cache."""
        meetings = [position for position, each in enumerate(self.instructions) if each.routine is MEET]
        events = []
        for number, (plane, first, last) in enumerate(_lifetimes(self.instructions)):
            is_own = bisect_left(meetings, first) < bisect_right(meetings, last)
            # An output never shares a place with an input, since some routines read their inputs twice.
            events += [(first, False, number, plane, is_own), (last, True, number, plane, is_own)]
        free: defaultdict[tuple[int, bool], list[int]] = defaultdict(list)
        for _, dies, _, plane, is_own in sorted(events):
            size = self.size_of(plane)
            places = free[size, is_own]
            if dies:
                places.append(plane.place or 0)
            else:
                plane.place = places.pop() if places else self._grow_frame(size) if is_own else self._grow_arena(size)


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _needed(instructions: Sequence[Instruction]) -> tuple[list[Instruction], set[Plane]]:
    """Also the planes that they read."""
    givers = defaultdict(list)
    for each in instructions:
        for plane in each.outputs:
            givers[plane].append(each)
    pending = [each for each in instructions if each.has_effect]
    needed, used = set(pending), set()
    while pending:
        for plane in pending.pop().inputs:
            if plane not in used:
                used.add(plane)
                fresh = [each for each in givers.get(plane, ()) if each not in needed]
                needed.update(fresh)
                pending += fresh
    return [each for each in instructions if each in needed], used


def _lifetimes(instructions: Sequence[Instruction]) -> Iterator[tuple[Plane, int, int]]:
    """The first and the last position of each plane that has no place yet."""
    firsts: dict[Plane, int] = {}
    lasts: dict[Plane, int] = {}
    labels: dict[Instruction, int] = {}
    loops: list[tuple[int, int]] = []  # the innermost first
    for position, each in enumerate(instructions):
        # What follows a meeting may be Python's work, which it does for all workgroups at once.
        start = position - (position > 0 and instructions[position - 1].routine is MEET)
        for plane in (*each.outputs, *each.inputs):
            if plane.place is None:
                firsts.setdefault(plane, start)
                lasts[plane] = position
        if each.routine is None:
            labels[each] = position
        loops += [(labels[word], position) for word in each.immediates if word in labels]
    bounds = sorted(position for loop in loops for position in loop)
    for plane, first in firsts.items():
        last = lasts[plane]
        for start, end in loops if bisect_left(bounds, first) < bisect_right(bounds, last) else ():
            if first < start <= last < end:
                last = end
            elif start < first <= end < last and plane.origin is None:  # later trips may pass its assignment by
                first = start
        yield plane, first, last
