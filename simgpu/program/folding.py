"""Works out before the kernel runs whatever is the same in all workgroups.

What follows from constants and thread ids alone becomes a constant. What also needs the launch's inputs is bound late:
its steps go into the prologue, which runs once for each launch. Most index arithmetic is one or the other.
"""

from collections.abc import Hashable
from typing import Any

from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array
from simgpu.program.graphs import reverse_postorder
from simgpu.program.inputs import Input, Inputs
from simgpu.program.ssa import Value
from simgpu.program.steps import Given, Pure
from simgpu.program.types import Type
from simgpu.program.values import THREAD_AXES

_MAX_FOLDED_BYTES = 1 << 16  # folded values stay for good, so big ones are left to die at run time


class Folder:
    def __init__(self, inputs: Inputs) -> None:
        """`inputs` are those of the launch that the program is being built for."""
        self.inputs = inputs
        self.constants: list[Array | None] = []  # by slot
        self.prologue: list[Given | Pure] = []
        self.assumptions: dict[Input, Hashable] = {}

    def new_slot(self) -> int:
        self.constants.append(None)
        return len(self.constants) - 1

    def constant(self, contents: Array, type: Type, literal: bool = False) -> Value:
        value = Value(self.new_slot(), type)
        self.settle(value, contents, literal)
        return value

    def give(self, step: Given) -> None:
        step.result.late = self.inputs.array(step.input, step.result.type)
        self.prologue.append(step)

    def assume(self, input: Input) -> Hashable:
        return self.assumptions.setdefault(input, self.inputs[input])

    def fix(self, value: Value) -> None:
        """Makes a value that was bound late constant, by assuming the inputs that it comes from."""

        def sources(value: Value) -> list[Value]:
            return [each for each in value.step.operands if each.late is not None] if value.step else []

        for each in reverse_postorder([value] * (value.late is not None), sources):
            if isinstance(each.step, Given):
                self.assume(each.step.input)
            each.constant = self.constants[each.slot] = each.late
            each.late = None

    def fold(self, step: Pure) -> bool:
        """Says whether the step has been done. One that gives poison is not, since observers must see it."""
        operands, is_late = [], False
        for operand in step.operands:
            if operand.constant is None:
                if operand.late is None:
                    return False
                is_late = True
            operands.append(operand.late if operand.constant is None else operand.constant)
        if step.undefined and any(case.where(*operands).any() for case in step.undefined):
            return False
        contents = step.compute(*operands)
        if contents.nbytes > _MAX_FOLDED_BYTES and 0 not in contents.strides:
            return False
        if is_late:
            step.result.late = _verified(contents, step.result)
            self.prologue.append(step)
        else:
            self.settle(step.result, contents, all(operand.literal for operand in step.operands))
        return True

    def settle(self, value: Value, contents: Any, literal: bool) -> None:
        value.constant = self.constants[value.slot] = _verified(contents, value)
        value.literal = literal


def _verified(contents: Array, value: Value) -> Array:
    if contents.dtype != value.dtype or contents.shape[THREAD_AXES:] != value.shape or contents.ndim < THREAD_AXES:
        raise InputError(f"it gives {contents.dtype}{list(contents.shape[THREAD_AXES:])}, not {value.type}")
    return contents
