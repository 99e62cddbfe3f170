"""Atomic read-modify-writes, exchanges, loads and stores."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.steps import Compute
from simgpu.engine.values import Datum, Pointer, Register
from simgpu.fidelity import Level
from simgpu.ir.core import Op
from simgpu.ir.enumerations import ATOMIC_KINDS, ORDERINGS
from simgpu.ir.types import FloatType, Type, width_of
from simgpu.numerics import arithmetic
from simgpu.numerics.dtypes import Array
from simgpu.ops.arith_integer import wrapping
from simgpu.ops.llvm.layout import address_space, is_pointer
from simgpu.ops.llvm.pointers import address_of, integer_type, pointer_at
from simgpu.ops.llvm.storage import check_size_was_given
from simgpu.ops.registry import operation
from simgpu.ops.synchronization import fence_of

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
_INTRINSICS = {"rocdl.atomic.inc": "uinc_wrap", "rocdl.atomic.dec": "udec_wrap"} | {
    f"rocdl.{stem}.{kind}": kind for stem in ("global.atomic", "flat.atomic", "ds") for kind in ("fadd", "fmin", "fmax")
}


@operation("llvm.atomicrmw")
def read_modify_write(op: Op, code: Code, pointer: Pointer, value: Datum) -> Datum:
    type = op.result.type
    with _ordered(op, code, pointer, "ordering"):
        old = update(code, pointer, ATOMIC_KINDS[op.attributes["bin_op"]], _as_bits(code, value, type))
    return _from_bits(code, old, type)


@operation(*_INTRINSICS)
def older_intrinsic(op: Op, code: Code, pointer: Pointer, value: Register, *_: Register) -> Register:
    """Older releases have these for `atomicrmw`. They are taken to be relaxed, as HIP's are."""
    check_size_was_given(code, pointer)
    return update(code, pointer, _INTRINSICS[op.name], value)


@operation("llvm.cmpxchg")
def compare_and_exchange(op: Op, code: Code, pointer: Pointer, expected: Datum, new: Datum) -> tuple[Datum, Register]:
    type = op.operands[1].type
    expected = _as_bits(code, expected, type)
    with _ordered(op, code, pointer, "success_ordering"):
        old = swap_if_equal(code, pointer, expected, _as_bits(code, new, type))
    return _from_bits(code, old, type), code.emit("arith.cmpi", old, expected, predicate=0)


def atomic_load(op: Op, code: Code, pointer: Pointer) -> Datum:
    type = op.result.type
    unused = code.zeros(integer_type(type) if is_pointer(type) else type)
    with _ordered(op, code, pointer, "ordering", releases=False):
        old = code.atomic(pointer, lambda old, _: old, unused, writes=False)
    return _from_bits(code, old, type)


def atomic_store(op: Op, code: Code, value: Datum, pointer: Pointer) -> None:
    with _ordered(op, code, pointer, "ordering", acquires=False):
        code.atomic(pointer, lambda _, new: new, _as_bits(code, value, op.operands[0].type))


def update(code: Code, pointer: Pointer, kind: str, value: Register) -> Register:
    """One of LLVM's `atomicrmw` operations, by its name. Gives the old value."""
    if kind in ("fadd", "fsub", "xchg"):
        code.inexact(Level.ORDER_DEPENDENT)
    if kind == "xchg":
        return code.atomic(pointer, lambda _, new: new, value)
    if isinstance(value.element, FloatType):
        return code.atomic(pointer, _ON_FLOATS[kind], value)
    return code.atomic(pointer, wrapping(_ON_INTEGERS[kind], kind in ("max", "min"), width_of(value.type)), value)


def swap_if_equal(code: Code, pointer: Pointer, expected: Register, new: Register) -> Register:
    code.inexact(Level.ORDER_DEPENDENT)
    return code.atomic(pointer, _swapped, new, expected, compares=True)


def _swapped(old: Array, new: Array, expected: Array) -> Array:
    return np.where(old == expected, new, old)


@contextmanager
def _ordered(
    op: Op, code: Code, pointer: Pointer, attribute: str, *, releases: bool = True, acquires: bool = True
) -> Iterator[None]:
    """Puts the fences that the operation's ordering stands for around the access."""
    check_size_was_given(code, pointer)
    fence = fence_of(ORDERINGS[op.attributes[attribute]], op.attributes.get("syncscope", ""))
    if fence and fence.release and releases:
        code.notice(replace(fence, acquire=False))
    yield
    if fence and fence.acquire and acquires:
        code.notice(replace(fence, release=False))


def _as_bits(code: Code, value: Datum, type: Type) -> Register:
    return address_of(code, value, address_space(type)) if is_pointer(type) else value


def _from_bits(code: Code, bits: Register, type: Type) -> Datum:
    return pointer_at(code, bits, address_space(type)) if is_pointer(type) else bits
