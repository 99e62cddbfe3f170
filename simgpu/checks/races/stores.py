"""What the program says of the value that a store writes, for judging lanes that collide in it."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from simgpu.program.dataflow import flow, moved
from simgpu.program.opcodes import Opcode
from simgpu.program.program import Program
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import Elementwise, Load, Move, Pure, Reduce, Repack, Store
from simgpu.program.types import FloatType
from simgpu.program.values import values_in

_SUMS = (Opcode.ADD, Opcode.SUB, Opcode.FADD, Opcode.FSUB)
_DEPTH = 12  # to which two addresses are compared


def counting_stores(program: Program) -> set[Store]:
    """Those of the form `x[i] += constant`. Lanes that collide in one agree on the sum, and still lose counts."""
    stores = set()
    for store in (step for step in program.steps if isinstance(step, Store)):
        total = _origin(store.values[0]).step
        if isinstance(total, Elementwise) and total.opcode in _SUMS:
            for old, addend in (total.operands, total.operands[::-1]):
                load = _origin(old).step
                if isinstance(load, Load) and addend.invariant and _is_same_place(load, store):
                    stores.add(store)
    return stores


def reduced_floats(program: Program) -> dict[Step, np.dtype[Any]]:
    """The stores of floats that lanes have combined. In a butterfly each lane rounds in an order of its own."""

    def carried(step: Step) -> Sequence[Value]:
        return step.operands if isinstance(step, Repack) else moved(step)

    exchanged = [step.result for step in program.steps if isinstance(step, Move | Reduce) and step.across_lanes]
    mixed = flow(
        program, dict.fromkeys(exchanged, (True,)), lambda step: step.operands if isinstance(step, Pure) else ()
    )
    computed = (
        value for value in mixed if isinstance(value.step, Elementwise) and isinstance(value.element, FloatType)
    )
    dtypes = flow(program, {value: [value.dtype] for value in computed if value.dtype.itemsize > 1}, carried)
    stores = (step for step in program.steps if isinstance(step, Store) and len(dtypes.get(step.values[0], ())) == 1)
    return {store: next(iter(dtypes[store.values[0]])) for store in stores}


def _origin(value: Value) -> Value:
    """Past steps that only change its type or shape."""
    while isinstance(step := value.step, Move | Repack) and len(step.operands) == 1:
        if prod(step.operands[0].shape) != prod(value.shape):
            break
        value = step.operands[0]
    return value


def _is_same_place(load: Load, store: Store) -> bool:
    read, written = list(values_in(load.pointer)), list(values_in(store.pointer))
    return len(read) == len(written) and all(_is_same(a, b, _DEPTH) for a, b in zip(read, written))


def _is_same(a: Value, b: Value, depth: int) -> bool:
    """Whether they are computed alike."""
    if a is b or a.constant is not None or b.constant is not None:
        return a is b or (a.constant is not None and b.constant is not None and np.array_equal(a.constant, b.constant))
    x, y = a.step, b.step
    if not (depth and isinstance(x, Pure) and isinstance(y, Pure)) or len(x.operands) != len(y.operands):
        return False
    is_same_function = (x.opcode, a.type) == (y.opcode, b.type) and repr(x.immediate) == repr(y.immediate)
    return is_same_function and all(_is_same(p, q, depth - 1) for p, q in zip(x.operands, y.operands))
