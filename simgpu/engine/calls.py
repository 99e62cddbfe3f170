"""The calls that each wave is in, where they are not inlined. A finding names them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.program.ssa import Step
from simgpu.program.steps import Transfer


class CallStacks(NamedTuple):
    """As they are at one moment, so a check may keep them."""

    numbers: Array  # by workgroup and wave: the place of its stack among these
    stacks: tuple[tuple[Transfer, ...], ...] = ((),)  # the innermost call first

    def after(self, step: Transfer, waves: Array, operands: Sequence[Array]) -> "CallStacks":
        """A recursion's call is there only once, or its paths would be countless."""
        numbers, stacks = self.numbers, self.stacks
        for stack, here in self._apart(waves):
            if step.back is not None:
                stack = stack if step in stack else (step, *stack)
            elif stack:
                stack, here = stack[1:], here & (operands[0][:, :, 0] == stack[0].back)
            stacks += (stack,) * (stack not in stacks)
            numbers = np.where(here, stacks.index(stack), numbers)
        return CallStacks(numbers, stacks)

    def callers(self, step: Step, workgroup: int, wave: int) -> tuple[int, ...]:
        """The lines of the calls that have led a wave of the batch to the step, inlined or not."""
        return step.callers or _lines(self.stacks[self.numbers[workgroup, wave]])

    def by_callers(self, step: Step, waves: Array) -> list[tuple[tuple[int, ...], Array]]:
        """Likewise for many waves, each with a mask of those that came that way."""
        if len(self.stacks) == 1:
            return [(step.callers, waves)]
        return [(_lines(stack), here) for stack, here in self._apart(waves)]

    def _apart(self, waves: Array) -> Iterator[tuple[tuple[Transfer, ...], Array]]:
        for number in np.unique(self.numbers[np.broadcast_to(waves, self.numbers.shape)]).tolist():
            yield self.stacks[number], waves & (self.numbers == number)


def _lines(stack: Sequence[Transfer]) -> tuple[int, ...]:
    return tuple(call.location.line for call in stack)
