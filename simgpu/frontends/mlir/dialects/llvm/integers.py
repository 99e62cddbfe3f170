"""The integer intrinsics that arith and math do not have."""

from collections.abc import Callable
from functools import wraps

import numpy as np

from simgpu.frontends.mlir.dialects.llvm import wide_intrinsics
from simgpu.frontends.mlir.dialects.llvm.elements import rearrange
from simgpu.frontends.mlir.dialects.llvm.wide import is_wide
from simgpu.frontends.mlir.flags import is_set
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ir.enumerations import INTEGER_PREDICATES
from simgpu.numerics import integers
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import signed
from simgpu.ops.registry import AnyMeaning, operation
from simgpu.program import indices
from simgpu.program.arithmetic import integer_width
from simgpu.program.conditions import Comparison, Operand
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import I1, I8, VectorType, with_element
from simgpu.program.values import Datum

_CHECKED = {"add": "arith.addi", "sub": "arith.subi", "mul": "arith.muli"}


def _of_any_width(*names: str) -> Callable[[AnyMeaning], AnyMeaning]:
    """Registers a meaning for up to 64 bits, and `wide_intrinsics` for more."""

    def register(narrow: AnyMeaning) -> AnyMeaning:
        @operation(*names)
        @wraps(narrow)
        def meaning(op: Op, build: Translator, *operands: Value) -> Datum:
            return (wide_intrinsics.compute if is_wide(operands[0].type) else narrow)(op, build, *operands)

        return narrow

    return register


def _both_signs(*names: str) -> list[str]:
    return [f"llvm.intr.{sign}{name}" for name in names for sign in "su"]


def _is_signed(op: Op) -> bool:
    return op.name.startswith("llvm.intr.s")


@_of_any_width("llvm.intr.abs")
def absolute(op: Op, build: Translator, value: Value) -> Value:
    result, least = build.emit("math.absi", value), 1 << integer_width(value.type) - 1
    if not is_set(op, "is_int_min_poison"):
        return result
    return build.promise(result, Undefined(Comparison(Operand(0), "eq", least), "its operand is the least integer"))


@_of_any_width("llvm.intr.ctlz", "llvm.intr.cttz")
def count_zeros(op: Op, build: Translator, value: Value) -> Value:
    result, width = build.emit(f"math.{op.name[-4:]}", value), integer_width(value.type)
    if not is_set(op, "is_zero_poison"):
        return result
    return build.promise(result, Undefined(Comparison(Operand(0), "eq", width), "its operand is zero"))


@_of_any_width("llvm.intr.bswap", "llvm.intr.bitreverse")
def reverse(op: Op, build: Translator, value: Value) -> Value:
    piece = I8 if op.name == "llvm.intr.bswap" else I1
    count, elements = integer_width(value.type) // piece.width, int(np.prod(value.shape))
    order = np.arange(elements * count).reshape(elements, count)[:, ::-1].ravel().tolist()
    return build.repack(rearrange(build, order, build.repack(value, VectorType((len(order),), piece))), value.type)


@_of_any_width("llvm.intr.fshl", "llvm.intr.fshr")
def funnel_shift(op: Op, build: Translator, high: Value, low: Value, amount: Value) -> Value:
    """Made of plain shifts, so that undefined bits are followed through it."""
    width, type = integer_width(high.type, low.type, amount.type), high.type
    if width == 1:
        return high if op.name == "llvm.intr.fshl" else low
    one, by = build.constant(1, type), build.emit("arith.remui", amount, build.constant(width, type))
    rest = build.emit("arith.subi", build.constant(width - 1, type), by)
    if op.name == "llvm.intr.fshl":
        low, up, down = build.emit("arith.shrui", low, one), by, rest
    else:
        high, up, down = build.emit("arith.shli", high, one), rest, by
    return build.emit("arith.ori", build.emit("arith.shli", high, up), build.emit("arith.shrui", low, down))


@_of_any_width(*_both_signs("add.with.overflow", "sub.with.overflow", "mul.with.overflow"))
def with_overflow(op: Op, build: Translator, a: Value, b: Value) -> tuple[Value, Value]:
    kind, is_signed, width = op.name[11:14], _is_signed(op), integer_width(a.type, b.type)

    def overflows(a: Array, b: Array, result: Array) -> Array:
        if kind == "mul":
            return integers.product_overflows(a, b, width, is_signed) | np.zeros(result.shape, bool)
        if is_signed:
            return signed((a ^ result) & (b ^ (result if kind == "add" else a)), width) < 0
        return result < b if kind == "add" else a < b

    result = build.emit(_CHECKED[kind], a, b)
    return result, build.elementwise(overflows, a, b, result, type=with_element(a.type, I1))


@_of_any_width(*_both_signs("add.sat", "sub.sat", "shl.sat"))
def saturating(op: Op, build: Translator, a: Value, b: Value) -> Value:
    kind, is_signed, width = op.name[11:14], _is_signed(op), integer_width(a.type, b.type)
    if kind == "shl":
        result = build.emit("arith.shli", a, b)
        overflows = _compare(build, "ne", build.emit("arith.shrsi" if is_signed else "arith.shrui", result, b), a)
    else:
        result, overflows = build.emit(op.name.replace(".sat", ".with.overflow"), a, b)
    if is_signed:  # an overflow always lies on the side of a's sign
        sign = build.emit("arith.shrsi", a, build.constant(width - 1, a.type))
        limit = build.emit("arith.xori", sign, build.constant((1 << width - 1) - 1, a.type))
    else:
        limit = build.constant(0 if kind == "sub" else -1, a.type)
    return build.emit("llvm.select", overflows, limit, result)


@_of_any_width(*_both_signs("cmp"))
def three_way(op: Op, build: Translator, a: Value, b: Value) -> Value:
    above, below = (
        indices.resize(build, _compare(build, op.name[10] + order, a, b), op.result.type) for order in ("gt", "lt")
    )
    return build.emit("arith.subi", above, below)


@_of_any_width(*_both_signs("mulh"))
def multiply_high(op: Op, build: Translator, a: Value, b: Value) -> Value:
    return build.emit(f"arith.mul{op.name[10]}i_extended", a, b, type=[a.type, a.type])[1]


def _compare(build: Translator, predicate: str, a: Value, b: Value) -> Value:
    return build.emit("arith.cmpi", a, b, predicate=INTEGER_PREDICATES.index(predicate))
