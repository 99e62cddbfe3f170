"""Atomic read-modify-writes, exchanges, loads and stores."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.dialects.llvm.layout import address_space, is_pointer
from simgpu.frontends.mlir.dialects.llvm.pointers import address_of, integer_type, pointer_at
from simgpu.frontends.mlir.dialects.llvm.storage import check_size_was_given
from simgpu.frontends.mlir.dialects.synchronization import fence_of
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ir.enumerations import ATOMIC_KINDS, ORDERINGS
from simgpu.numerics import arithmetic
from simgpu.ops.registry import operation
from simgpu.program.arithmetic import wrapping
from simgpu.program.opcodes import Compute, Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import FloatType, Type, width_of
from simgpu.program.values import Datum, Pointer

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
def read_modify_write(op: Op, build: Translator, pointer: Pointer, value: Datum) -> Datum:
    type = op.result.type
    with _ordered(op, build, pointer, "ordering"):
        old = update(build, pointer, ATOMIC_KINDS[op.attributes["bin_op"]], _as_bits(build, value, type))
    return _from_bits(build, old, type)


@operation(*_INTRINSICS)
def older_intrinsic(op: Op, build: Translator, pointer: Pointer, value: Value, *_: Value) -> Value:
    """Older releases have these for `atomicrmw`. They are taken to be relaxed, as HIP's are."""
    check_size_was_given(build, pointer)
    return update(build, pointer, _INTRINSICS[op.name], value)


@operation("llvm.cmpxchg")
def compare_and_exchange(
    op: Op, build: Translator, pointer: Pointer, expected: Datum, new: Datum
) -> tuple[Datum, Value]:
    type = op.operands[1].type
    expected = _as_bits(build, expected, type)
    with _ordered(op, build, pointer, "success_ordering"):
        old = swap_if_equal(build, pointer, expected, _as_bits(build, new, type))
    return _from_bits(build, old, type), build.emit("arith.cmpi", old, expected, predicate=0)


def atomic_load(op: Op, build: Translator, pointer: Pointer) -> Datum:
    type = op.result.type
    unused = build.zeros(integer_type(type) if is_pointer(type) else type)
    with _ordered(op, build, pointer, "ordering", releases=False):
        old = build.atomic(pointer, Opcode.KEEP, unused)
    return _from_bits(build, old, type)


def atomic_store(op: Op, build: Translator, value: Datum, pointer: Pointer) -> None:
    with _ordered(op, build, pointer, "ordering", acquires=False):
        build.atomic(pointer, Opcode.EXCHANGE, _as_bits(build, value, op.operands[0].type))


def update(build: Translator, pointer: Pointer, kind: str, value: Value) -> Value:
    """One of LLVM's `atomicrmw` operations, by its name. Gives the old value."""
    if kind in ("fadd", "fsub", "xchg"):
        build.inexact(Level.ORDER_DEPENDENT)
    if kind == "xchg":
        return build.atomic(pointer, Opcode.EXCHANGE, value)
    if isinstance(value.element, FloatType):
        return build.atomic(pointer, _ON_FLOATS[kind], value)
    return build.atomic(pointer, wrapping(_ON_INTEGERS[kind], kind in ("max", "min"), width_of(value.type)), value)


def swap_if_equal(build: Translator, pointer: Pointer, expected: Value, new: Value) -> Value:
    build.inexact(Level.ORDER_DEPENDENT)
    return build.atomic(pointer, Opcode.COMPARE_EXCHANGE, new, expected)


@contextmanager
def _ordered(
    op: Op, build: Translator, pointer: Pointer, attribute: str, *, releases: bool = True, acquires: bool = True
) -> Iterator[None]:
    """Puts the fences that the operation's ordering stands for around the access."""
    check_size_was_given(build, pointer)
    fence = fence_of(ORDERINGS[op.attributes[attribute]], op.attributes.get("syncscope", ""))
    if fence and fence.release and releases:
        build.notice(replace(fence, acquire=False))
    yield
    if fence and fence.acquire and acquires:
        build.notice(replace(fence, release=False))


def _as_bits(build: Translator, value: Datum, type: Type) -> Value:
    return address_of(build, value, address_space(type)) if is_pointer(type) else value


def _from_bits(build: Translator, bits: Value, type: Type) -> Datum:
    return pointer_at(build, bits, address_space(type)) if is_pointer(type) else bits
