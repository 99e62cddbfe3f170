"""Value numbering by lane: finds the lanes of a workgroup that hold the same value, whatever the inputs.

Compilers have several lanes, or waves, store one value to one place. That is no race, and here it is proved once.
A number is a hash of how the element was computed. Equal numbers mean equal values, but for NaNs' payloads.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from simgpu.engine.native.lowering import Lowering
from simgpu.numerics.dtypes import Array, integer_dtype
from simgpu.program import steps
from simgpu.program.buffers import Space
from simgpu.program.dataflow import behind, incoming
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Step, Value
from simgpu.program.values import THREAD_AXES, UNIFORM, per_element

_EXTREMES = {
    Opcode.UMIN, Opcode.UMAX, Opcode.SMIN, Opcode.SMAX, Opcode.FMAXIMUM, Opcode.FMINIMUM, Opcode.FMAXNUM, Opcode.FMINNUM
}  # fmt: skip
_ASSOCIATIVE = {*_EXTREMES, Opcode.ADD, Opcode.MUL, Opcode.AND, Opcode.OR, Opcode.XOR}  # and commutative
_SUMMING_UP = {Opcode.FIRST_LANE, Opcode.ANY_LANE, Opcode.BALLOT, Opcode.LANE_BITS, Opcode.REDUCE_LANES}
_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
_INVERSE = np.uint64(pow(int(_ODD), -1, 1 << 64))


class Numbering:
    def __init__(self, lowering: Lowering) -> None:
        self._lowering, self._divergence, program = lowering, lowering.divergence, lowering.program
        self._lanes = np.arange(lowering.emit.lanes, dtype=np.uint64).reshape(lowering.threads)
        self._sources, self._numbers = program.analysis(incoming), dict[Value, Array]()
        self._positions = {step.result: position for position, step in enumerate((*program.prologue, *program.steps))}
        self._parted = {
            each
            for block in program.blocks
            if self._divergence.parts(block)
            for edge in block.end.edges
            for each in edge.parameters
        }

    def leaders(self, values: Sequence[Value]) -> Array:
        """`[wave, lane]`: the first lane of the workgroup that agrees on all those values."""
        self._number(values)
        return self._first_alike([self._numbers[value] for value in values])[0]

    def _number(self, wanted: Sequence[Value]) -> None:
        """A loop's parameters start out alike in all lanes, and are told apart until nothing changes."""

        def operands(step: Step) -> Sequence[Value]:
            assert step.result
            return () if step.result in self._numbers or self._lowering.known(step.result) is not None else step.uses

        values = [each for each in behind(self._lowering.program, wanted, operands) if each not in self._numbers]
        values.sort(key=lambda value: self._positions.get(value, -1))
        parameters = {each: np.zeros(UNIFORM, np.int64) for each in values if each in self._sources}
        changed = True
        while changed:
            for value in values:
                lanes = parameters.get(value)
                self._numbers[value] = self._of(value) if lanes is None else _spread(lanes.astype(np.uint64), value)
            changed = False
            for value, old in parameters.items():
                sources = (
                    [self._lanes] if value in self._parted else [self._numbers[each] for each in self._sources[value]]
                )
                parameters[value] = self._first_alike([old.astype(np.uint64), *sources])
                changed |= bool((parameters[value] != old).any())

    def _of(self, value: Value) -> Array:
        step, known = value.step, self._lowering.known(value)
        if known is not None:
            return _mixed(known.view(integer_dtype(8 * known.itemsize)).astype(np.uint64))
        if not self._divergence.varies(value):
            return _spread(np.zeros(UNIFORM, np.uint64), value)
        if value in self._divergence.escaping or not isinstance(step, steps.Pure | steps.Lookup | steps.Load):
            return _spread(self._lanes, value)
        numbers = [self._numbers[each] for each in step.operands]
        if isinstance(step, steps.Load):
            id = step.pointer.buffer.integer
            if (
                id is None
                or self._lowering.program.buffers[id].space is Space.PRIVATE
                or step.volatile
                or step.is_atomic
            ):
                return _spread(self._lanes, value)
            return _spread(_by_lane([self._numbers[each] for each in step.uses]), value)
        # Two steps that compute alike give equal numbers from equal ones.
        details = (getattr(step, name, None) for name in ("opcode", "immediate", "mode", "is_flat"))
        salt = hash(repr((type(step), value.type, *details))) % (1 << 64)
        if isinstance(step, steps.Elementwise):
            return _of_elementwise(step, numbers, salt)
        if isinstance(step, steps.Repack) and step.operands[0].shape == value.shape:
            return numbers[0]
        if isinstance(step, steps.Move):
            controls = [each for each in map(self._lowering.known, step.operands[step.moved :]) if each is not None]
            if step.opcode is Opcode.COPY or len(controls) == len(numbers) - step.moved:
                return step.compute(*numbers[: step.moved], *controls)
        if not (isinstance(step, steps.Matrix) or (isinstance(step, steps.Move | steps.Reduce) and step.across_lanes)):
            return _spread(_by_lane(numbers), value, salt)
        places = self._lanes[:, :1]
        wave = _chained([_by_lane(numbers), places], 0).sum(axis=2, keepdims=True)
        if step.opcode is Opcode.READ_LANE:  # a lane has only its fallback and its source to itself
            return _spread(_by_lane([wave, *numbers[1:-1]]), value)
        return _spread(wave if step.opcode in _SUMMING_UP else _chained([wave, places], 0), value)

    def _first_alike(self, numbers: Sequence[Array]) -> Array:
        keys = np.broadcast_to(_by_lane(numbers), self._lanes.shape).ravel()
        _, firsts, classes = np.unique(keys, return_index=True, return_inverse=True)
        return firsts[classes].reshape(self._lanes.shape)


def _of_elementwise(step: steps.Elementwise, numbers: Sequence[Array], salt: int) -> Array:
    if step.opcode in _EXTREMES and step.operands[0] is step.operands[1]:  # which only quiets a NaN
        return numbers[0]
    if step.opcode in _ASSOCIATIVE:
        key = np.uint64(salt)
        return _unmixed(_mixed(numbers[0] ^ key) + _mixed(numbers[1] ^ key)) ^ key
    return _chained([numbers[0] + numbers[1]] if step.opcode in (Opcode.FADD, Opcode.FMUL) else numbers, salt)


def _mixed(numbers: Array) -> Array:
    numbers = (numbers + _ODD) * _ODD
    numbers = (numbers ^ numbers >> 32) * _ODD
    return numbers ^ numbers >> 32


def _unmixed(numbers: Array) -> Array:
    numbers = (numbers ^ numbers >> 32) * _INVERSE
    return (numbers ^ numbers >> 32) * _INVERSE - _ODD


def _chained(numbers: Sequence[Array], salt: int) -> Array:
    total = np.full((), salt, np.uint64)
    for each in numbers:
        total = _mixed(total * _ODD + each)
    return total


def _by_lane(numbers: Sequence[Array]) -> Array:
    """One for all the elements that a lane holds of them."""

    def whole(each: Array) -> Array:
        elements = each.reshape(*each.shape[:THREAD_AXES], -1)
        return _mixed(elements + np.arange(elements.shape[-1], dtype=np.uint64) * _ODD).sum(axis=-1)

    return _chained([each if each.ndim == THREAD_AXES else whole(each) for each in numbers], 1)


def _spread(by_lane: Array, value: Value, salt: int = 0) -> Array:
    """For each element of that value."""
    elements = np.arange(prod(value.shape), dtype=np.uint64).reshape(UNIFORM + value.shape)
    return _chained([per_element(by_lane, elements), elements], salt or value.slot)
