"""Atomic updates of memory."""

import numpy as np

from simgpu.fidelity import Level
from simgpu.numerics import arithmetic
from simgpu.program.arithmetic import wrapping
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Compute, Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import FloatType, width_of
from simgpu.program.values import Pointer

# Each gives memory's new value from its old one and the operand.
_ON_INTEGERS: dict[str, Compute] = {
    "add": np.add,
    "sub": np.subtract,
    "and": np.bitwise_and,
    "nand": lambda old, value: ~(old & value),
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "max": np.maximum,
    "min": np.minimum,
    "umax": np.maximum,
    "umin": np.minimum,
    "uinc_wrap": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "udec_wrap": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "usub_cond": lambda old, value: np.where(old >= value, old - value, old),
    "usub_sat": lambda old, value: old - np.minimum(old, value),
}
_ON_FLOATS: dict[str, Compute] = {
    "fadd": arithmetic.add,
    "fsub": arithmetic.subtract,
    "fmax": arithmetic.maximum_number,
    "fmin": arithmetic.minimum_number,
    "fmaximum": arithmetic.maximum,
    "fminimum": arithmetic.minimum,
    "fmaximumnum": arithmetic.maximum_number,
    "fminimumnum": arithmetic.minimum_number,
}


def update(build: Builder, pointer: Pointer, kind: str, value: Value) -> Value:
    """One of LLVM's `atomicrmw` operations, by its name. Gives the old value."""
    if kind in ("fadd", "fsub", "xchg"):
        build.inexact(Level.ORDER_DEPENDENT)
    if kind == "xchg":
        return build.atomic(pointer, Opcode.EXCHANGE, value)
    if isinstance(value.element, FloatType):
        return build.atomic(pointer, _ON_FLOATS[kind], value)
    return build.atomic(pointer, wrapping(_ON_INTEGERS[kind], kind in ("max", "min"), width_of(value.type)), value)


def swap_if_equal(build: Builder, pointer: Pointer, expected: Value, new: Value) -> Value:
    build.inexact(Level.ORDER_DEPENDENT)
    return build.atomic(pointer, Opcode.COMPARE_EXCHANGE, new, expected)
