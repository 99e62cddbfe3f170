"""The integer intrinsics that arith and math do not have."""

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.steps import Compute, Undefined
from simgpu.engine.values import Register
from simgpu.ir.core import Op
from simgpu.ir.enumerations import INTEGER_PREDICATES
from simgpu.ir.types import I1, I8, I16, I32, I64, IntegerType, VectorType, width_of, with_element
from simgpu.numerics import integers
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import signed, wrap
from simgpu.ops.arith_integer import integer_width, is_set
from simgpu.ops.llvm.elements import rearrange
from simgpu.ops.llvm.pointers import resized
from simgpu.ops.registry import operation

_CHECKED = {"add": "arith.addi", "sub": "arith.subi", "mul": "arith.muli"}
_PERMUTE_ZERO = 12  # v_perm selects one of 8 bytes, one of 4 signs, zero or, from 13, all ones


def _both_signs(*names: str) -> list[str]:
    return [f"llvm.intr.{sign}{name}" for name in names for sign in "su"]


def _is_signed(op: Op) -> bool:
    return op.name.startswith("llvm.intr.s")


@operation("llvm.intr.abs")
def absolute(op: Op, code: Code, value: Register) -> Register:
    result, least = code.emit("math.absi", value), 1 << integer_width(op, value.type) - 1
    if not is_set(op, "is_int_min_poison"):
        return result
    return code.promise(result, Undefined(lambda values: values == least, "its operand is the least integer"))


@operation("llvm.intr.ctlz", "llvm.intr.cttz")
def count_zeros(op: Op, code: Code, value: Register) -> Register:
    result, width = code.emit(f"math.{op.name[-4:]}", value), integer_width(op, value.type)
    if not is_set(op, "is_zero_poison"):
        return result
    return code.promise(result, Undefined(lambda counts: counts == width, "its operand is zero"))


@operation("llvm.intr.bswap", "llvm.intr.bitreverse")
def reverse(op: Op, code: Code, value: Register) -> Register:
    piece = I8 if op.name == "llvm.intr.bswap" else I1
    count, elements = integer_width(op, value.type) // piece.width, int(np.prod(value.shape))
    order = np.arange(elements * count).reshape(elements, count)[:, ::-1].ravel().tolist()
    return code.repack(rearrange(code, order, code.repack(value, VectorType((len(order),), piece))), value.type)


@operation("llvm.intr.fshl", "llvm.intr.fshr", "rocdl.alignbit")
def funnel_shift(op: Op, code: Code, high: Register, low: Register, amount: Register) -> Register:
    """Made of plain shifts, so that undefined bits are followed through it."""
    width, type = integer_width(op, high.type, low.type, amount.type), high.type
    one, by = code.constant(1, type), code.emit("arith.remui", amount, code.constant(width, type))
    rest = code.emit("arith.subi", code.constant(width - 1, type), by)
    if op.name == "llvm.intr.fshl":
        low, up, down = code.emit("arith.shrui", low, one), by, rest
    else:
        high, up, down = code.emit("arith.shli", high, one), rest, by
    return code.emit("arith.ori", code.emit("arith.shli", high, up), code.emit("arith.shrui", low, down))


@operation("rocdl.alignbyte")
def align_bytes(op: Op, code: Code, high: Register, low: Register, amount: Register) -> Register:
    return code.emit("llvm.intr.fshr", high, low, code.emit("arith.shli", amount, code.constant(3, I32)))


@operation(*_both_signs("add.with.overflow", "sub.with.overflow", "mul.with.overflow"))
def with_overflow(op: Op, code: Code, a: Register, b: Register) -> tuple[Register, Register]:
    kind, is_signed, width = op.name[11:14], _is_signed(op), integer_width(op, a.type, b.type)

    def overflows(a: Array, b: Array, result: Array) -> Array:
        if kind == "mul":
            return integers.product_overflows(a, b, width, is_signed) | np.zeros(result.shape, bool)
        if is_signed:
            return signed((a ^ result) & (b ^ (result if kind == "add" else a)), width) < 0
        return result < b if kind == "add" else a < b

    result = code.emit(_CHECKED[kind], a, b)
    return result, code.elementwise(overflows, a, b, result, type=with_element(a.type, I1))


@operation(*_both_signs("add.sat", "sub.sat", "shl.sat"))
def saturating(op: Op, code: Code, a: Register, b: Register) -> Register:
    kind, is_signed, width = op.name[11:14], _is_signed(op), integer_width(op, a.type, b.type)
    if kind == "shl":
        result = code.emit("arith.shli", a, b)
        overflows = _compare(code, "ne", code.emit("arith.shrsi" if is_signed else "arith.shrui", result, b), a)
    else:
        result, overflows = code.emit(op.name.replace(".sat", ".with.overflow"), a, b)
    if is_signed:  # an overflow always lies on the side of a's sign
        sign = code.emit("arith.shrsi", a, code.constant(width - 1, a.type))
        limit = code.emit("arith.xori", sign, code.constant((1 << width - 1) - 1, a.type))
    else:
        limit = code.constant(0 if kind == "sub" else -1, a.type)
    return code.emit("llvm.select", overflows, limit, result)


@operation(*_both_signs("cmp"))
def three_way(op: Op, code: Code, a: Register, b: Register) -> Register:
    above, below = (resized(code, _compare(code, op.name[10] + order, a, b), op.result.type) for order in ("gt", "lt"))
    return code.emit("arith.subi", above, below)


@operation(*_both_signs("mulh"))
def multiply_high(op: Op, code: Code, a: Register, b: Register) -> Register:
    return code.emit(f"arith.mul{op.name[10]}i_extended", a, b, type=[a.type, a.type])[1]


@operation("rocdl.mul.i24", "rocdl.mul.u24", "rocdl.mulhi.i24", "rocdl.mulhi.u24")
def multiply_24_bits(op: Op, code: Code, a: Register, b: Register) -> Register:
    extend = "arith.extsi" if op.name.endswith("i24") else "arith.extui"
    product = code.emit("arith.muli", *(code.emit(extend, resized(code, x, IntegerType(24)), type=I64) for x in (a, b)))
    if "mulhi" in op.name:
        product = code.emit("arith.shrui", product, code.constant(32, I64))
    return resized(code, product, op.result.type)


@operation("rocdl.ubfe", "rocdl.sbfe")
def extract_field(op: Op, code: Code, value: Register, offset: Register, length: Register) -> Register:
    width, dtype = width_of(value.type), value.dtype
    read: Compute = (lambda values: signed(values, width)) if op.name == "rocdl.sbfe" else np.asarray

    def compute(values: Array, offsets: Array, lengths: Array) -> Array:
        values, lengths = read(values), lengths % width
        spare = ((width - lengths) % width).astype(values.dtype)
        field = values >> (offsets % width).astype(values.dtype) << spare >> spare
        return wrap(np.where(lengths == 0, 0, field), width).astype(dtype)

    return code.elementwise(compute, value, offset, length, type=value.type)


@operation("rocdl.perm")
def permute_bytes(op: Op, code: Code, high: Register, low: Register, selectors: Register) -> Register:
    octets = VectorType((4,), I8)
    high, low, selectors = (code.repack(word, octets) for word in (high, low, selectors))
    both = rearrange(code, range(8), low, high)
    signs = code.emit("arith.shrsi", rearrange(code, range(1, 8, 2), both), code.constant(7, octets))
    choices = rearrange(code, range(_PERMUTE_ZERO + 2), both, signs, code.constant(0, I8), code.constant(-1, I8))

    def compute(choices: Array, selectors: Array) -> Array:
        return np.take_along_axis(choices, np.minimum(selectors, _PERMUTE_ZERO + 1), axis=-1)

    return code.repack(code.move(compute, choices, type=octets, controls=(selectors,)), I32)


@operation("rocdl.sad.u8", "rocdl.sad.hi.u8", "rocdl.msad.u8", "rocdl.sad.u16")
def sum_of_differences(op: Op, code: Code, a: Register, b: Register, total: Register) -> Register:
    """`msad` leaves out the bytes that are zero in b; `hi` adds to the upper half of the total."""
    parts = VectorType((2,), I16) if op.name.endswith("u16") else VectorType((4,), I8)
    masked, shift = "msad" in op.name, 16 if ".hi." in op.name else 0

    def compute(a: Array, b: Array, total: Array) -> Array:
        differences = (np.maximum(a, b) - np.minimum(a, b)) * (b != 0 if masked else True)
        return total + (differences.sum(axis=-1, dtype=np.uint32) << shift)

    return code.reduce(compute, code.repack(a, parts), code.repack(b, parts), total, type=I32)


def _compare(code: Code, predicate: str, a: Register, b: Register) -> Register:
    return code.emit("arith.cmpi", a, b, predicate=INTEGER_PREDICATES.index(predicate))
