"""Atomic updates of memory."""

import numpy as np

from simgpu.fidelity import Level
from simgpu.program.arithmetic import integer_width, wrapping
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Compute, Opcode
from simgpu.program.ordering import RELAXED, Fence
from simgpu.program.ssa import Value
from simgpu.program.values import Pointer

# Each gives memory's new value from its old one and the operand.
_OPCODES = {
    "xchg": Opcode.EXCHANGE, "add": Opcode.ADD, "sub": Opcode.SUB, "and": Opcode.AND, "or": Opcode.OR,
    "xor": Opcode.XOR, "max": Opcode.SMAX, "min": Opcode.SMIN, "umax": Opcode.UMAX, "umin": Opcode.UMIN,
    "fadd": Opcode.FADD, "fsub": Opcode.FSUB, "fmaximum": Opcode.FMAXIMUM, "fminimum": Opcode.FMINIMUM,
    "fmax": Opcode.FMAXNUM, "fmin": Opcode.FMINNUM, "fmaximumnum": Opcode.FMAXNUM, "fminimumnum": Opcode.FMINNUM,
}  # fmt: skip
_RARE: dict[str, Compute] = {
    "nand": lambda old, value: ~(old & value),
    "uinc_wrap": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "udec_wrap": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "usub_cond": lambda old, value: np.where(old >= value, old - value, old),
    "usub_sat": lambda old, value: old - np.minimum(old, value),
}


def update(build: Builder, pointer: Pointer, kind: str, value: Value, ordering: Fence = RELAXED) -> Value:
    """One of LLVM's `atomicrmw` operations, by its name. Gives the old value."""
    if kind in ("fadd", "fsub", "xchg"):
        build.inexact(Level.ORDER_DEPENDENT)
    how = _OPCODES.get(kind) or wrapping(_RARE[kind], False, integer_width(value.type))
    return build.atomic(pointer, how, value, ordering=ordering)


def swap_if_equal(
    build: Builder,
    pointer: Pointer,
    expected: Value,
    new: Value,
    ordering: Fence = RELAXED,
    on_failure: Fence | None = None,
) -> Value:
    return build.atomic(pointer, Opcode.COMPARE_EXCHANGE, new, expected, ordering=ordering, on_failure=on_failure)
