"""Gives types to the bits that machine code only moves.

Bits have the type of the caller's array that they are loaded from or stored to. They are floats too if an instruction
takes or gives a copy of them as floats, before or after. All others are marked as raw.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from simgpu.numerics.dtypes import FLOAT_DTYPES, Array
from simgpu.trace.origins import Origins
from simgpu.trace.records import COPIES, Named, Operation, Step, Value
from simgpu.trace.values import FLOAT_BYTES, retyped

_FLOATS = ["", *FLOAT_BYTES]
_LOW_BITS = np.array([0, *(2 ** (8 * min(size, 4)) - 1 for size in FLOAT_BYTES.values())], np.uint32)


class _Held(NamedTuple):
    value: Value
    mask: Array  # [wave, lane]


def infer_types(origins: Origins) -> None:
    """Changes the workgroup's values in place."""
    held = []
    for position, operation in enumerate(origins.workgroup.operations):
        steps = origins.steps_by_operation[position]
        if operation.instruction:
            _mark_raw(operation, steps)
            held += [_Held(value, operation.mask) for value in _values_of(operation, steps)]
        for step in steps:
            if step.memory:
                _take_type_of_array(operation, step, origins.buffers[step.memory.buffer])
    if held:
        floats = _Floats(origins, held)
        for each in held:
            if each.value.is_raw and (element := floats.type_of(each)):
                _give(each.value, element)


def _values_of(operation: Operation, steps: list[Step]) -> Iterator[Value]:
    yield from operation.values
    yield from operation.instruction.operands if operation.instruction else ()
    yield from (value for step in steps for value in step.values)


def _mark_raw(operation: Operation, steps: list[Step]) -> None:
    for value in _values_of(operation, [step for step in steps if step.memory]):
        if value.element not in (*FLOAT_DTYPES, "i1"):
            slots = value.bits.shape[2]
            value.type, value.is_raw = f"raw {f'{slots}x' * (slots > 1)}b{8 * value.bits.itemsize}", True


def _take_type_of_array(operation: Operation, step: Step, buffer: Named) -> None:
    """IR has types of its own, so only integers that it stores among floats of their width change."""
    assert step.memory
    size, element = buffer.element_bits // 8, buffer.element
    is_aligned = size and not (step.memory.size % size or (step.memory.offsets % size).any())
    if not operation.instruction:
        moved = [each for each in step.values if each.element == f"i{buffer.element_bits}" and element in FLOAT_BYTES]
    else:
        moved = [each for each in (*step.values, *operation.values * (step.kind != "store")) if each.is_raw]
    for value in moved if is_aligned else ():
        if element in FLOAT_BYTES or (element and value.bits.itemsize == size):
            _give(value, element)
    if operation.instruction and step.kind == "store":
        for stored in step.values:
            for register in operation.instruction.operands:
                _share_type(stored, register)


def _share_type(*pair: Value) -> None:
    """Between what is stored and the register that it comes from, which may owe nothing to memory."""
    typed, raw = sorted(pair, key=lambda value: value.is_raw)
    if raw.is_raw and typed.number_type in FLOAT_BYTES and raw.bits.tobytes() == typed.bits.tobytes():
        _give(raw, typed.number_type)


def _give(value: Value, element: str) -> None:
    vars(value).update(vars(retyped(value, element)))


class _Floats:
    """The floats that a workgroup is known to have held, each by the id that copies of its first byte go back to."""

    def __init__(self, origins: Origins, held: list[_Held]) -> None:
        self._roots = np.arange(origins.total, dtype=np.int32)
        for step in (step for step in origins.steps if step.kind in COPIES):
            parents = step.parents[0].ravel()
            np.copyto(self._roots[step.first : step.first + parents.size], self._roots[parents], where=parents != 0)
        self._types = np.zeros(origins.total, np.uint8)  # positions in `_FLOATS`
        self._bits = np.zeros(origins.total, np.uint32)
        for value, mask in reversed(held):  # so that the earliest counts
            if value.tags is not None and value.number_type in FLOAT_BYTES:
                roots, type = self._roots[value.tags[mask]], _FLOATS.index(value.number_type)
                self._types[roots], self._bits[roots] = type, value.bits[mask] & _LOW_BITS[type]
        self._types[0] = 0

    def type_of(self, held: _Held) -> str:
        """Tags outlast a mask or a shift, so the bits must be the same too. Every slot must have held such a float."""
        value, mask = held
        if value.tags is None:
            return ""
        roots = self._roots[value.tags[mask]]
        types = self._types[roots]
        if not (type := types.max(initial=0)):
            return ""
        stride = max(FLOAT_BYTES[_FLOATS[type]] // value.bits.itemsize, 1)
        is_copy = ((types == type) & (value.bits[mask] & _LOW_BITS[type] == self._bits[roots]))[:, ::stride]
        fits = is_copy.any(axis=0).all() and (is_copy | (types[:, ::stride] == 0)).all()
        return _FLOATS[type] if fits else ""
