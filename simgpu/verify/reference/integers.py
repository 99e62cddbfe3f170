"""Integer and index arithmetic, and conversions. Where an operand is in doubt, so is the result."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from simgpu.ir import affine
from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array
from simgpu.program.types import Type, width_of
from simgpu.verify.reference.evaluator import Evaluator, meaning
from simgpu.verify.reference.floats import F32, compare
from simgpu.verify.reference.intervals import Interval, dtype_of, format_of, jointly, widen, wrap
from simgpu.verify.reference.storage import bits_to_values, values_to_bits


def _quotient(a: Array, b: Array) -> Array:
    return (a - np.fmod(a, b)) // b


def _ceiling(a: Array, b: Array) -> Array:
    return a // b + (a % b != 0)


# These take their extremes at the ends of their operands, so that a doubt of one step stays small.
_BOUNDED: dict[str, Callable[..., Array]] = {
    "addi": np.add, "subi": np.subtract, "muli": np.multiply, "maxsi": np.maximum, "minsi": np.minimum,
    "shrsi": np.right_shift,
}  # fmt: skip
SIGNED: dict[str, Callable[..., Any]] = _BOUNDED | {
    "andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor, "shli": np.left_shift,
    "divsi": _quotient, "remsi": np.fmod, "floordivsi": np.floor_divide, "ceildivsi": _ceiling,
}  # fmt: skip
UNSIGNED: dict[str, Callable[..., Any]] = {
    "divui": np.floor_divide, "remui": np.remainder, "ceildivui": _ceiling,
    "shrui": np.right_shift, "maxui": np.maximum, "minui": np.minimum,
}  # fmt: skip
_RELATIONS = ("=", "<>", "<", "<=", ">", ">=", "<", "<=", ">", ">=")  # of arith.cmpi; the last four are unsigned


def unsigned(values: Array, width: int) -> Array:
    return widen(values).astype(np.uint64) & np.uint64(2**width - 1)


def wrapped(interval: Interval, type: Type) -> Interval:
    ends = interval.wide().map(lambda end: wrap(end, width_of(type)))
    return ends if interval.is_point else ends.unless(ends.high - ends.low != widen(interval.high) - interval.low, type)


def as_unsigned(x: Interval, width: int) -> Interval:
    ends = x.map(lambda end: unsigned(end, width))
    if x.is_point:
        return ends
    crosses = (x.low < 0) & (x.high >= 0)
    return Interval(np.where(crosses, np.uint64(0), ends.low), np.where(crosses, np.uint64(2**width - 1), ends.high))


@meaning(*(f"arith.{name}" for name in SIGNED | UNSIGNED))
def _binary(_: Evaluator, op: Op, a: Interval, b: Interval) -> Interval:
    name, type = op.name.removeprefix("arith."), op.result.type
    a, b, width = a.wide(), b.wide(), width_of(type)
    if name in _BOUNDED and (width <= 32 or (not (a.is_point and b.is_point) and _are_small(a, b))):
        result = Interval.around(*(_BOUNDED[name](x, y) for x in a.ends for y in b.ends))
        return wrapped(result, type)
    if name in SIGNED:
        values = SIGNED[name](a.low, b.low)
    else:
        values = UNSIGNED[name](unsigned(a.low, width), unsigned(b.low, width)).astype(np.int64)
    return Interval.point(wrap(values, width)).unless((a.low != a.high) | (b.low != b.high), type)


def _are_small(*intervals: Interval) -> bool:
    """Whether int64 holds their sums and products."""
    return all(((each.low >= -(2**31)) & (each.high < 2**31)).all() for each in intervals)


@meaning("arith.mulsi_extended", "arith.mului_extended", "arith.addui_extended", "math.ipowi")
def _unbounded(_: Evaluator, op: Op, a: Interval, b: Interval) -> list[Interval]:
    """In Python's integers. A negative power is rounded towards zero."""
    width, is_signed = width_of(op.results[0].type), "ui" not in op.name
    x, y = (np.asarray(each.low if is_signed else unsigned(each.low, width)).astype(object) for each in (a, b))
    doubt = (a.low != a.high) | (b.low != b.high)
    if op.name == "math.ipowi":
        parts = [np.where((y >= 0) | (x * x == 1), np.frompyfunc(pow, 3, 1)(x, abs(y), 2**width), 0)]
        doubt = doubt | (a.low == 0) & (b.low < 0)
    else:
        whole = x + y if "add" in op.name else x * y
        parts = [whole, whole >> width]
    bits = [np.array(np.asarray(part, object) % 2**64, np.uint64).view(np.int64) for part in parts]
    return [
        Interval.point(wrap(part, width_of(value.type))).unless(doubt, value.type)
        for part, value in zip(bits, op.results)
    ]


@meaning("math.absi")
def _absolute(_: Evaluator, op: Op, x: Interval) -> Interval:
    return wrapped(Interval.point(np.abs(widen(x.low))), op.result.type).unless(x.low != x.high, op.result.type)


@meaning("math.ctpop", "math.ctlz", "math.cttz")
def _count_bits(_: Evaluator, op: Op, x: Interval) -> Interval:
    width = width_of(op.result.type)
    bits: Any = [unsigned(x.low, width) >> np.uint64(place) & np.uint64(1) for place in range(width)]
    if op.name != "math.ctpop":
        bits = np.cumprod([bit == 0 for bit in (bits if op.name == "math.cttz" else bits[::-1])], axis=0)
    return Interval.point(wrap(np.asarray(np.sum(bits, axis=0, dtype=np.int64)), width)).unless(
        x.low != x.high, op.result.type
    )


@meaning("arith.cmpi")
def _compare(_: Evaluator, op: Op, a: Interval, b: Interval) -> Interval:
    predicate, width = op.attributes["predicate"], width_of(op.operands[0].type)
    if predicate >= 6:
        a, b = as_unsigned(a, width), as_unsigned(b, width)
    return compare(a, b, _RELATIONS[predicate])


@meaning("arith.extsi")
def _extend(_: Evaluator, op: Op, x: Interval) -> Interval:
    return x


@meaning("arith.trunci", "arith.index_cast")
def _truncate(_: Evaluator, op: Op, x: Interval) -> Interval:
    return wrapped(x, op.result.type)


@meaning("arith.extui", "arith.index_castui")
def _extend_unsigned(_: Evaluator, op: Op, x: Interval) -> Interval:
    return wrapped(as_unsigned(x, width_of(op.operands[0].type)).map(lambda end: end.astype(np.int64)), op.result.type)


@meaning("arith.sitofp", "arith.uitofp")
def _to_float(_: Evaluator, op: Op, x: Interval) -> Interval:
    x = as_unsigned(x, width_of(op.operands[0].type)) if op.name == "arith.uitofp" else x
    dtype = dtype_of(op.result.type)
    if dtype == np.float64 or width_of(op.operands[0].type) <= format_of(F32).precision:
        return x.map(lambda end: end.astype(np.float64)).rounded(dtype).narrow(dtype)
    # A narrower float is reached directly or through f32, which rounds twice.
    exact = x.map(_rounded_to_odd)
    return Interval.around(*exact.rounded(dtype).ends, *exact.rounded(F32).rounded(dtype).ends).narrow(dtype)


def _rounded_to_odd(values: Array) -> Array:
    """As float64, such that rounding it again gives what rounding once would."""
    if values.itemsize < 8:
        return values.astype(np.float64)
    spare = 2047  # the low bits that float64 may lack
    sticky = (values | spare) - spare | np.where(values & spare, spare + 1, 0).astype(values.dtype)
    return np.where(np.abs(values.astype(np.float64)) < 2**53, values, sticky).astype(np.float64)


@meaning("arith.fptosi", "arith.fptoui")
def _to_integer(_: Evaluator, op: Op, x: Interval) -> Interval:
    return wrapped(x.wide().map(lambda end: end.astype(np.int64)), op.result.type)


@meaning("arith.bitcast", "tensor.bitcast")
def _bitcast(_: Evaluator, op: Op, x: Interval) -> Interval:
    source, type = op.operands[0].type, op.result.type
    x = x.rounded(dtype_of(source))
    low, high = (values_to_bits(end, source) for end in (x.low, x.high))
    doubt = (low != high) | (x.low != x.low) | x.unbounded  # a NaN's bits are open
    return Interval.point(bits_to_values(low, type)).unless(doubt, type)


@meaning("affine.apply", "affine.min", "affine.max")
def _affine(_: Evaluator, op: Op, *operands: Interval) -> Interval:
    map = op.attributes["map"]
    indices = [widen(operand.low) for operand in operands]
    results = [affine.evaluate(result, indices[: map.dims], indices[map.dims :]) for result in map.results]
    result = Interval.point(reduce(np.minimum if op.name == "affine.min" else np.maximum, results))
    for operand in operands:
        result = result.unless(operand.low != operand.high, op.result.type)
    return result


@meaning("affine.delinearize_index")
def _delinearize(evaluator: Evaluator, op: Op, index: Interval, *_: Interval) -> list[Interval]:
    rest, digits = widen(index.low), []
    for size in evaluator.mixed(op, "static_basis", op.operands[1:])[::-1][: len(op.results) - 1]:
        rest, digit = np.divmod(rest, size)
        digits.append(digit)
    return [Interval.point(each).unless(index.low != index.high, op.results[0].type) for each in (rest, *digits[::-1])]


@meaning("affine.linearize_index")
def _linearize(evaluator: Evaluator, op: Op, *_: Interval) -> Interval:
    indices, basis = op.segments()
    total, *digits = (evaluator.values[index].wide() for index in indices)
    for digit, size in zip(digits, evaluator.mixed(op, "static_basis", basis)[-len(digits) :]):
        total = jointly(lambda high, low, size=size: high * size + low, total, digit)
    return total


@meaning("linalg.index", "iree_linalg_ext.index")
def _index(evaluator: Evaluator, op: Op) -> Interval:
    return Interval.point(evaluator.indices[op.attributes["dim"]])
