"""The arith dialect on integers and indices."""

from collections.abc import Callable

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.steps import Compute, Undefined
from simgpu.engine.values import Register
from simgpu.ir.core import Op
from simgpu.ir.enumerations import INTEGER_PREDICATES
from simgpu.ir.types import I1, IndexType, IntegerType, Type, element_of, with_element
from simgpu.numerics import integers
from simgpu.numerics.dtypes import Array, integer_dtype
from simgpu.numerics.integers import signed, unsigned, wrap
from simgpu.ops.registry import operation

MAX_WIDTH = 64

# Name: the function, and whether it reads its operands as signed.
_BINARY: dict[str, tuple[Compute, bool]] = {
    "arith.addi": (np.add, False),
    "arith.subi": (np.subtract, False),
    "arith.muli": (np.multiply, False),
    "arith.andi": (np.bitwise_and, False),
    "arith.ori": (np.bitwise_or, False),
    "arith.xori": (np.bitwise_xor, False),
    "arith.minui": (np.minimum, False),
    "arith.maxui": (np.maximum, False),
    "arith.minsi": (np.minimum, True),
    "arith.maxsi": (np.maximum, True),
}
_DIVISIONS: dict[str, tuple[Compute, bool]] = {
    "arith.divui": (np.floor_divide, False),
    "arith.remui": (np.remainder, False),
    "arith.ceildivui": (integers.divide_upward, False),
    "arith.divsi": (integers.divide_toward_zero, True),
    "arith.remsi": (np.fmod, True),
    "arith.ceildivsi": (integers.divide_upward, True),
    "arith.floordivsi": (np.floor_divide, True),
}
_SHIFTS: dict[str, tuple[Compute, bool]] = {
    "arith.shli": (np.left_shift, False),
    "arith.shrui": (np.right_shift, False),
    "arith.shrsi": (np.right_shift, True),
}
_ORDERS = (np.less, np.less_equal, np.greater, np.greater_equal)
_COMPARISONS = dict(zip(INTEGER_PREDICATES, (np.equal, np.not_equal, *_ORDERS, *_ORDERS)))


def integer_width(op: Op, *types: Type) -> int:
    """The width of the elements of these types, which must be one kind of integer."""
    first, *others = map(element_of, types)
    if not isinstance(first, IntegerType | IndexType) or any(getattr(t, "width", 0) != first.width for t in others):
        raise op.error(f"it needs integers of one width, not {' and '.join(map(str, types))}")
    if first.width > MAX_WIDTH:
        raise op.error(f"arithmetic on integers of more than {MAX_WIDTH} bits is not modelled")
    return first.width


def wrapping(function: Compute, is_signed: bool, width: int) -> Compute:
    """`function` of operands read as signed or unsigned, modulo 2^width."""
    if is_signed:
        return lambda *operands: wrap(function(*[signed(operand, width) for operand in operands]), width)
    if width == 8 * integer_dtype(width).itemsize:
        return function
    return lambda *operands: wrap(function(*map(unsigned, operands)), width)


def is_set(op: Op, flag: str) -> bool:
    """For a unit or boolean attribute."""
    return bool(op.attributes.get(flag))


@operation(*_BINARY)
def binary(op: Op, code: Code, a: Register, b: Register) -> Register:
    width = integer_width(op, a.type, b.type)
    compute = wrapping(*_BINARY[op.name], width)
    undefined = _broken_promises(op, lambda is_signed: _overflow(op.name, compute, width, is_signed))
    if is_set(op, "isDisjoint"):  # LLVM's flag, which arith has no spelling for
        undefined.append(Undefined(lambda a, b: (a & b) != 0, "the operands of a `disjoint` or share a set bit"))
    return code.elementwise(compute, a, b, type=a.type, undefined=undefined)


@operation(*_DIVISIONS)
def divide(op: Op, code: Code, a: Register, b: Register) -> Register:
    width = integer_width(op, a.type, b.type)
    function, is_signed = _DIVISIONS[op.name]
    undefined = []
    if b.known is None or not b.known.all():
        undefined.append(Undefined(lambda a, b: b == 0, "it is a division by zero"))
    elif op.name == "arith.remui" and b.known.size == 1 and width > 1:
        function = _remainder_by_constant
    if is_signed and op.name != "arith.remsi" and (b.known is None or (signed(b.known, width) == -1).any()):
        least, minus_one = 1 << width - 1, (1 << width) - 1
        undefined.append(Undefined(lambda a, b: (a == least) & (b == minus_one), "the signed division overflows"))
    if is_set(op, "isExact"):
        remainder = wrapping(np.errstate(all="ignore")(np.fmod), is_signed, width)
        undefined.append(Undefined(lambda a, b: remainder(a, b) != 0, "an `exact` division leaves a remainder"))
    compute = wrapping(np.errstate(all="ignore")(function), is_signed, width)
    return code.elementwise(compute, a, b, type=a.type, undefined=undefined)


@operation(*_SHIFTS)
def shift(op: Op, code: Code, value: Register, amount: Register) -> Register:
    """Shifting by the width or more is poison. Its bits are the hardware's, which wraps the amount."""
    width = integer_width(op, value.type, amount.type)
    left, right, signed_right = (wrapping(*_SHIFTS[name], width) for name in _SHIFTS)
    compute = plain = wrapping(*_SHIFTS[op.name], width)

    def loses_bits(is_signed: bool) -> Compute:
        return lambda value, amount: (signed_right if is_signed else right)(left(value, amount), amount) != value

    undefined = _broken_promises(op, loses_bits)
    if is_set(op, "isExact"):
        undefined.append(Undefined(lambda a, n: left(right(a, n), n) != a, "an `exact` shift drops a set bit"))
    if amount.known is None or (amount.known >= width).any():
        undefined.insert(0, Undefined(lambda _, n: n >= width, f"it is a shift of {width} bits by {width} or more"))
        low_bits = (1 << (width - 1).bit_length()) - 1
        compute = lambda value, amount: plain(value, unsigned(amount) & low_bits)  # noqa: E731
    return code.elementwise(compute, value, amount, type=value.type, undefined=undefined)


@operation("arith.cmpi")
def compare(op: Op, code: Code, a: Register, b: Register) -> Register:
    width, predicate = integer_width(op, a.type, b.type), INTEGER_PREDICATES[op.attributes["predicate"]]
    holds = _COMPARISONS[predicate]
    compute: Compute = (lambda a, b: holds(signed(a, width), signed(b, width))) if predicate[0] == "s" else holds
    return code.elementwise(compute, a, b, type=with_element(a.type, I1))


@operation("arith.addui_extended", "arith.subui_extended")
def add_extended(op: Op, code: Code, a: Register, b: Register) -> list[Register]:
    adds = op.name == "arith.addui_extended"
    result = code.emit("arith.addi" if adds else "arith.subi", a, b)
    return [result, code.elementwise(np.less, result if adds else a, b, type=with_element(a.type, I1))]


@operation("arith.mulsi_extended", "arith.mului_extended")
def multiply_extended(op: Op, code: Code, a: Register, b: Register) -> list[Register]:
    width, is_signed = integer_width(op, a.type, b.type), op.name == "arith.mulsi_extended"
    high = code.elementwise(lambda a, b: integers.multiply_high(a, b, width, is_signed), a, b, type=a.type)
    return [code.emit("arith.muli", a, b), high]


@operation("arith.extsi", "arith.extui", "arith.trunci", "arith.index_cast", "arith.index_castui")
def resize(op: Op, code: Code, value: Register) -> Register:
    old, new = integer_width(op, value.type), integer_width(op, op.result.type)
    extends_sign = new > old and op.name in ("arith.extsi", "arith.index_cast")

    def compute(values: Array) -> Array:
        return wrap(signed(values, old) if extends_sign else unsigned(values), new)

    def loses_bits(is_signed: bool) -> Compute:
        if is_signed:
            return lambda values: signed(compute(values), new) != signed(values, old)
        return lambda values: compute(values) != values

    undefined = _broken_promises(op, loses_bits) + not_negative(op, old)
    return code.elementwise(compute, value, type=op.result.type, undefined=undefined)


def not_negative(op: Op, width: int) -> list[Undefined]:
    if not is_set(op, "nonNeg"):
        return []
    return [Undefined(lambda values: signed(values, width) < 0, "an operand marked `nneg` is negative")]


def _broken_promises(op: Op, overflows: Callable[[bool], Compute]) -> list[Undefined]:
    return [
        Undefined(overflows(flag == "nsw"), f"it overflows as {kind} {element_of(op.result.type)}, despite `{flag}`")
        for flag, kind in (("nsw", "a signed"), ("nuw", "an unsigned"))
        if flag in op.flags("overflowFlags")
    ]


def _overflow(name: str, compute: Compute, width: int, is_signed: bool) -> Compute:
    def overflows(a: Array, b: Array) -> Array:
        if name == "arith.muli":
            return integers.product_overflows(a, b, width, is_signed)
        if not is_signed:
            return compute(a, b) < b if name == "arith.addi" else a < b
        result = compute(a, b)
        return signed((a ^ result) & (b ^ (result if name == "arith.addi" else a)), width) < 0

    return overflows


def _remainder_by_constant(a: Array, b: Array) -> Array:
    """NumPy divides by a constant several times faster than it takes a remainder."""
    return a - a // b * b
