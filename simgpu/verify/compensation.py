"""Runs a kernel with its long sums made nearly exact.

A narrow sum stalls once its terms are below half an ULP of it. A GPU that adds them as a tree does not, so its result
may lie anywhere between the simulation's and the exact one.
"""

from collections.abc import Callable, Collection, Sequence
from math import prod

import numpy as np

from simgpu.engine.batch import Group
from simgpu.engine.observer import Action, Observer
from simgpu.numerics.dtypes import FLOAT_NAMES, Array
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Step
from simgpu.program.steps import Elementwise, Pure, Reduce
from simgpu.verify.reference.intervals import widen

_LONG = 64  # terms
_PARTS = 16  # that a long fold is cut into
_EXACTLY: dict[Opcode, Callable[..., Array]] = {
    Opcode.FADD: np.add, Opcode.FSUB: np.subtract, Opcode.FMA: lambda a, b, c: a * b + c,
}  # fmt: skip


def is_long_fold(step: Pure) -> bool:
    """It takes many terms, one after another."""
    terms = max(prod(operand.shape) for operand in step.operands) // prod(step.result.shape)
    return isinstance(step, Reduce) and not step.across_lanes and terms > _LONG


class Compensator(Observer):
    """Each execution of a step takes up the rounding error of the one before."""

    def __init__(self, operations: Collection[tuple[int, str]]) -> None:
        self.operations = operations  # by line and name

    def after(self, step: Step) -> Action | None:
        if not isinstance(step, Pure) or (step.location.line, step.location.name) not in self.operations:
            return None
        adds = isinstance(step, Elementwise) and step.opcode in _EXACTLY
        if step.result.dtype not in FLOAT_NAMES or not (adds or is_long_fold(step)):
            return None

        def compensate(group: Group) -> None:
            rounded, error = group.values[step.result.slot], group.batch.state.get((self, step), 0.0)
            operands = group.operands(step)
            exact = _EXACTLY[step.opcode](*map(widen, operands)) if adds else _in_parts(step, operands, rounded)
            exact = np.broadcast_to(exact + (error if np.shape(error) == rounded.shape else 0.0), rounded.shape)
            result = group.values[step.result.slot] = exact.astype(rounded.dtype)
            group.batch.state[self, step] = np.nan_to_num(exact - widen(result), posinf=0, neginf=0)

        return compensate


def _in_parts(step: Pure, operands: Sequence[Array], rounded: Array) -> Array:
    """Each part is the fold with all other terms set to 0. They are computed side by side, along the first axis."""
    is_stream = [each.ndim > rounded.ndim and each.dtype in FLOAT_NAMES for each in operands]
    start = step.compute(*(np.zeros_like(each) if stream else each for each, stream in zip(operands, is_stream)))
    if start.dtype != operands[0].dtype or (start != operands[0]).any():  # it is no sum
        return widen(rounded)

    def parts(values: Array, stream: bool) -> Array:
        values = np.broadcast_to(values, (len(rounded), *values.shape[1:]))
        trips = values.shape[rounded.ndim :]
        owners = np.arange(prod(trips)).reshape(trips) % _PARTS
        kept = [owners == part if stream else values.dtype not in FLOAT_NAMES for part in range(_PARTS)]
        return np.concatenate([np.where(mask, values, np.zeros((), values.dtype)) for mask in kept])

    sums = widen(step.compute(*map(parts, operands, is_stream)))
    return np.asarray(widen(start) + sums.reshape(_PARTS, len(rounded), *sums.shape[1:]).sum(0))
