"""Numbers the places where an undefined value can begin. The numbers depend on the program alone."""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from simgpu.checks.undefined.bits import HALF
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer, Space
from simgpu.program.dataflow import ANY_BUFFER, buffers_reached
from simgpu.program.opcodes import Opcode
from simgpu.program.program import Program
from simgpu.program.ssa import Step
from simgpu.program.steps import Indeterminate, Load, MemoryStep, Pure

FIRST_OF_HEAP = 1 << HALF - 1  # the numbers from here on depend on the launch: see `allocations`
COMPUTED = FIRST_OF_HEAP >> 1  # this bit of a number may be set once its bits have been more than moved


class Origin(NamedTuple):
    step: Step
    kind: str
    reason: str  # completes "it is undefined because ..."
    is_variable: bool = False  # it reads a thread's own memory, which was never written


def may_read_past_end(step: Step) -> bool:
    """Not the load that starts a compare-and-swap, which puts those bytes back as they were."""
    return isinstance(step, Load) and step.may_overhang and not step.is_atomic


class Origins:
    """Where two meet, the greater number is kept. The least telling come first: what was frozen, then `undef`."""

    def __init__(self, program: Program) -> None:
        self._origins: list[Origin] = []
        self._numbers: dict[tuple[Step, int], int] = {}
        for step in program.steps:
            if isinstance(step, Pure) and step.opcode is Opcode.FREEZE:
                self._add(Origin(step, "", "it was frozen"), 0, is_poison=False)
        self.last_frozen = 2 * len(self._origins)
        for step in program.steps:
            if isinstance(step, Indeterminate):
                self._add(Origin(step, step.kind, step.reason), 0, step.is_poison)
            elif may_read_past_end(step):
                reason = "that scalar load runs past the end of its buffer"
                self._add(Origin(step, "out-of-bounds", reason), 0, is_poison=False)
        for step in reversed(program.steps):
            for position, case in enumerate(step.undefined if isinstance(step, Pure) else ()):
                self._add(Origin(step, case.kind, case.reason), position, case.kind == "poison")

        # A read of unwritten memory has a number for each byte, as far as numbers go, so that the element can be named.
        local = [buffer for buffer in program.buffers if buffer.space is not Space.GLOBAL]
        self._reads = [
            (step, buffer)
            for step, ids in reversed(program.analysis(buffers_reached).items())
            for buffer in (local if ANY_BUFFER in ids else [program.buffers[id] for id in sorted(ids)])
            if step.result and buffer.space is not Space.GLOBAL
        ]
        self._room = (COMPUTED // 2 - len(self._origins) - 1) // max(len(self._reads), 1)
        self._starts = [len(self._origins) + 1 + self._room * position for position in range(len(self._reads))]
        self._start_of = dict(zip(self._reads, self._starts))

    def of(self, step: Step, case: int = 0) -> int:
        return self._numbers[step, case]

    def unwritten(self, step: MemoryStep, buffer: Buffer, offsets: Array) -> Array:
        last = self._room - 1
        return (2 * (self._start_of[step, buffer] + last - np.clip(offsets, 0, last))).astype(np.uint64)

    def __getitem__(self, number: int) -> Origin:
        index = (number & ~COMPUTED) // 2
        if index <= len(self._origins):
            return self._origins[index - 1]
        position = bisect_right(self._starts, index) - 1
        (step, buffer), spare = self._reads[position], index - self._starts[position]
        what = buffer.element_at(self._room - 1 - spare) if spare else f"a part of {buffer.name}"
        is_variable = buffer.space is Space.PRIVATE or buffer.scratch
        return Origin(step, "uninitialized", f"it reads {what}, which was never written", is_variable)

    def _add(self, origin: Origin, case: int, is_poison: bool) -> None:
        self._origins.append(origin)
        self._numbers[origin.step, case] = 2 * len(self._origins) + is_poison
