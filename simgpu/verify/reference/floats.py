"""Constants, and float arithmetic on intervals."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from simgpu.errors import InputError
from simgpu.ir.attributes import Attribute, Bits, Dense, Float
from simgpu.ir.core import Op
from simgpu.ir.types import TensorType
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.program.types import Type, VectorType, element_of, width_of
from simgpu.verify.reference.evaluator import Evaluator, meaning
from simgpu.verify.reference.intervals import Interval, chosen, dtype_of, format_of, jointly, round_to, widen, wrap
from simgpu.verify.reference.shapes import shape_with

F32, F64 = np.dtype(np.float32), np.dtype(np.float64)


class Function(NamedTuple):
    """`ulps` is OpenCL's limit, which AMD's device library keeps. Near a zero of the function, errors are absolute."""

    apply: Callable[[Array], Array]
    ulps: float
    absolute: bool = False
    turns: Callable[[Array, Array], Array] | None = None  # whether it is not monotonic between two arguments


def _crosses(phase: float) -> Callable[[Array, Array], Array]:
    return lambda low, high: np.floor(low / math.pi + phase) != np.floor(high / math.pi + phase)


FUNCTIONS = {
    "math.exp": Function(np.exp, 3),
    "math.exp2": Function(np.exp2, 3),
    "math.expm1": Function(np.expm1, 3, absolute=True),
    "math.log": Function(np.log, 3, absolute=True),
    "math.log2": Function(np.log2, 3, absolute=True),
    "math.log10": Function(np.log10, 3, absolute=True),
    "math.log1p": Function(np.log1p, 2, absolute=True),
    "math.sqrt": Function(np.sqrt, 3),
    "math.rsqrt": Function(lambda x: 1 / np.sqrt(x), 2),
    "math.cbrt": Function(np.cbrt, 2),
    "math.tanh": Function(np.tanh, 5),
    "math.sinh": Function(np.sinh, 4, absolute=True),
    "math.cosh": Function(np.cosh, 4, turns=lambda low, high: (low < 0) & (high > 0)),
    "math.asinh": Function(np.arcsinh, 4, absolute=True),
    "math.acosh": Function(np.arccosh, 4, absolute=True),
    "math.atanh": Function(np.arctanh, 5, absolute=True),
    "math.erf": Function(np.vectorize(math.erf, otypes=[float]), 16),
    "math.erfc": Function(np.vectorize(math.erfc, otypes=[float]), 16),
    "math.sin": Function(np.sin, 4, absolute=True, turns=_crosses(0.5)),
    "math.cos": Function(np.cos, 4, absolute=True, turns=_crosses(0)),
    "math.tan": Function(np.tan, 5, absolute=True, turns=_crosses(0.5)),
    "math.asin": Function(np.arcsin, 4, absolute=True),
    "math.acos": Function(np.arccos, 4, absolute=True),
    "math.atan": Function(np.arctan, 5),
}
_LEAST_SCALE = 2.0**-127
_DIVIDE_ULPS, _POWER_ULPS, _ATAN2_ULPS = 2.5, 16, 6

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "math.floor": np.floor,
    "math.ceil": np.ceil,
    "math.trunc": np.trunc,
    "math.roundeven": np.rint,
    "math.round": lambda x: np.copysign(np.trunc(x) + np.trunc(2 * (x - np.trunc(np.nan_to_num(x)))), x),
}
EXTREMES: dict[str, np.ufunc] = {
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.maximumnumf": np.fmax,
    "arith.minimumnumf": np.fmin,
}
# For each predicate of arith.cmpf, the relations that make it true: less, equal, greater, unordered.
_RELATIONS = ("", "=", ">", ">=", "<", "<=", "<>", "<=>", "=?", ">?", ">=?", "<?", "<=?", "<>?", "?", "<=>?")


@meaning("arith.constant", "index.constant", "util.unfoldable_constant", "flow.tensor.constant")
def constant(_: Evaluator, op: Op) -> Interval:
    return literal(op.attributes["value"], op.result.type)


def literal(value: Attribute, type: Type) -> Interval:
    if not isinstance(value, Dense | Float | int):
        raise InputError("its elements are not in the file")
    if isinstance(type, VectorType) and isinstance(value, Dense) and len(value.elements) > 1:
        raise InputError("the NumPy reference does not evaluate vectors")
    elements = value.elements if isinstance(value, Dense) else (value.value if isinstance(value, Float) else value,)
    dtype = dtype_of(type)
    if dtype.kind == "i":
        flat = wrap(np.array([int(each) % 2**64 for each in elements], np.uint64).view(np.int64), width_of(type))
    else:
        is_bits = [isinstance(each, Bits) for each in elements]
        patterns = np.array([each if bits else 0 for each, bits in zip(elements, is_bits)], f"u{dtype.itemsize}")
        flat = np.where(is_bits, widen(patterns.view(dtype)), round_to(np.array(elements, np.float64), dtype))
    shape = shape_with(type.shape, ()) if isinstance(type, TensorType) else ()
    flat = flat.astype(dtype)
    return Interval.point(np.broadcast_to(flat[0], shape) if flat.size == 1 else flat.reshape(shape))


@meaning("ub.poison")
def poison(_: Evaluator, op: Op) -> Interval:
    return Interval.anything(op.result.type)


def negative(x: Interval) -> Interval:
    flipped = x.wide().map(np.negative)
    return Interval(flipped.high, flipped.low)


def add(a: Interval, b: Interval, dtype: np.dtype[Any]) -> Interval:
    """In `dtype`, or a wider type."""
    total = jointly(np.add if dtype == F64 else _sum_rounded_to_odd, a.wide(), b.wide())
    return Interval.between(total.low, total.high).unless(a.unbounded | b.unbounded).maybe_rounded(dtype)


def _sum_rounded_to_odd(a: Array, b: Array) -> Array:
    """A term too small for float64 to keep must still break a tie in a narrower type."""
    total = np.asarray(a + b)
    error = (a - (total - (kept := total - a))) + (b - kept)  # exact, by Knuth's two-sum
    if not (lost := np.abs(error) > 0).any():
        return total
    return np.where(lost & (bits_of(total) % 2 == 0), np.nextafter(total, error * np.inf), total)


def corners(function: Callable[[Array, Array], Array], a: Interval, b: Interval) -> Interval:
    """Of a function that takes its extremes at the ends of its arguments."""
    candidates = [function(x, y) for x in a.wide().ends for y in b.wide().ends]
    return Interval.around(*candidates).unless(a.unbounded | b.unbounded)


def multiply(a: Interval, b: Interval) -> Interval:
    """Unrounded. Float64 itself rounds a product of operands wider than f32, and may overflow where an FMA does not."""
    product = corners(np.multiply, a, b)
    if max(x.narrow(F32).low.itemsize for x in (a, b)) <= 4:
        return product
    wide, (a, b) = format_of(F64), (magnitude(a), magnitude(b))
    finite = np.isfinite(a.low) & np.isfinite(b.low)
    product = Interval.around(
        *product.ends, np.where(finite, product.low.clip(-wide.largest, wide.largest), product.low)
    )
    return product.blurred(2 * wide.unit, wide.spacing * ((a.high > 0) & (b.high > 0))).unless(
        a.unbounded | b.unbounded
    )


def divide(a: Interval, b: Interval, dtype: np.dtype[Any]) -> Interval:
    """It may be a product with the reciprocal, which is exact for a power of two."""
    b = b.wide()
    quotient = corners(np.divide, a, b).unless((b.low <= 0) & (b.high >= 0) & (b.low != b.high))
    quotient = quotient.unless((a.low <= 0) & (a.high >= 0) & (a.low != a.high) & (b.low == 0))
    if b.is_point and (np.abs(np.frexp(b.low)[0]) == 0.5).all():
        return quotient.maybe_rounded(dtype)
    return approximated(quotient, dtype, _DIVIDE_ULPS)


def approximated(exact: Interval, dtype: np.dtype[Any], ulps: float, absolute: bool = False) -> Interval:
    """Narrow types work in f32, or have instructions good to an ULP. Subnormal f32 results may be flushed."""
    own, working = format_of(dtype), format_of(F64 if dtype == F64 else F32)
    error = 2 * ulps * working.unit
    return exact.blurred(error + 2 * own.unit * (own != working), working.normal + error * absolute).maybe_rounded(
        dtype
    )


def approximate(name: str, x: Interval, dtype: np.dtype[Any]) -> Interval:
    function = FUNCTIONS[name]
    if name in ("math.exp", "math.sin", "math.cos", "math.tan"):  # the argument is first scaled by a rounded constant
        x = x.blurred(2 * format_of(F64 if dtype == F64 else F32).unit)
    x = x.wide()
    exact = Interval.around(*(function.apply(end) for end in x.ends))
    exact = exact.unless(np.isnan(exact.low) & (x.low < 0) & (x.high > 0))  # its domain may lie between the ends
    if function.turns:
        exact = exact.unless(function.turns(x.low, x.high))
    return approximated(exact.unless(x.unbounded), dtype, function.ulps, function.absolute)


@meaning(*FUNCTIONS)
def _approximate(evaluator: Evaluator, op: Op, x: Interval) -> Interval:
    evaluator.seen.approximates = True
    if op.name == "math.sqrt" and _may_approximate(op):  # the bare instruction takes a subnormal f32 for zero
        x = x.wide()
        x = Interval(np.where((x.low > 0) & (x.low < format_of(F32).normal), 0, x.low), x.high)
    return approximate(op.name, x, dtype_of(op.result.type))


@meaning("math.powf", "math.fpowi", "math.atan2")
def _approximate_pair(evaluator: Evaluator, op: Op, a: Interval, b: Interval) -> Interval:
    evaluator.seen.approximates = True
    a, b, dtype = a.wide(), b.wide(), dtype_of(op.result.type)
    crosses_zero = np.signbit(a.low) & ~np.signbit(a.high)
    if op.name == "math.atan2":
        return approximated(corners(np.arctan2, a, b).unless(crosses_zero & (b.low <= 0)), dtype, _ATAN2_ULPS)
    power = corners(np.float_power, a, b)  # `np.power` takes a root for 0.5, which differs at -inf
    power = Interval.around(*power.ends, np.where(crosses_zero, np.power(0.0, b.low), power.low))
    doubt = crosses_zero & (b.low < 0) | (a.low < 0) & (b.low < b.high)
    if b.is_integer:  # it may be the reciprocal of a chain of products
        count, format = np.abs(b.low.astype(F64)), format_of(dtype)
        doubt = (
            doubt
            | (count * format.unit > 0.5)
            | (b.low < 0) & (magnitude(power).high * format.normal > 1) & (a.low != 0)
        )
        power = power.blurred(2 * count * format.unit, 0 if dtype != np.float16 else (b.low < 0) / format.largest)
    return approximated(power.unless(doubt), dtype, _POWER_ULPS)


@meaning("arith.addf", "arith.subf")
def _add(_: Evaluator, op: Op, a: Interval, b: Interval) -> Interval:
    return add(a, b if op.name == "arith.addf" else negative(b), dtype_of(op.result.type))


@meaning("arith.mulf")
def _multiply(_: Evaluator, op: Op, a: Interval, b: Interval) -> Interval:
    return multiply(a, b).maybe_rounded(dtype_of(op.result.type))


@meaning("math.fma")
def _fused(_: Evaluator, op: Op, a: Interval, b: Interval, c: Interval) -> Interval:
    dtype = dtype_of(op.result.type)
    return add(multiply(a, b).maybe_rounded(dtype), c, dtype)


@meaning("arith.divf")
def _divide(_: Evaluator, op: Op, a: Interval, b: Interval) -> Interval:
    dtype = dtype_of(op.result.type)
    if not _may_approximate(op):
        return divide(a, b, dtype)
    size, normal = magnitude(b.wide()), format_of(dtype).normal  # the hardware's reciprocal has a narrower range
    return divide(a, b, dtype).unless((size.low < normal) & (size.high > 0) | (size.high > 1 / normal))


def _may_approximate(op: Op) -> bool:
    return "fastmath" in op.attributes and not {"fast", "afn", "arcp"}.isdisjoint(op.flags("fastmath"))


@meaning("arith.remf")
def _remainder(_: Evaluator, op: Op, a: Interval, b: Interval) -> Interval:
    wraps = corners(lambda x, y: np.trunc(x / y), a, b)
    return corners(np.fmod, a, b).unless(wraps.low < wraps.high)


@meaning("arith.negf")
def _negate(_: Evaluator, op: Op, x: Interval) -> Interval:
    return negative(x)


def magnitude(x: Interval) -> Interval:
    x = x.wide()
    if x.is_point:
        return x.map(np.abs)
    return Interval.between(np.maximum(np.maximum(x.low, -x.high), 0) + 0.0, np.maximum(-x.low, x.high) + 0.0)


@meaning("math.absf")
def _absolute(_: Evaluator, op: Op, x: Interval) -> Interval:
    return magnitude(x).unless(x.unbounded)


@meaning("math.copysign")
def _copy_sign(_: Evaluator, op: Op, x: Interval, sign: Interval) -> Interval:
    """The sign of a NaN is open."""
    sign = sign.wide()
    sign = Interval(np.where(np.isnan(sign.low), -1.0, sign.low), np.where(np.isnan(sign.low), 1.0, sign.high))
    return corners(np.copysign, magnitude(x), sign).unless(x.unbounded)


@meaning(*_ROUNDINGS)
def _round(_: Evaluator, op: Op, x: Interval) -> Interval:
    return x.wide().map(_ROUNDINGS[op.name])


@meaning(*EXTREMES)
def _extreme(evaluator: Evaluator, op: Op, a: Interval, b: Interval) -> Interval:
    def extreme(x: Array, y: Array) -> Array:
        """NumPy takes the two zeros as equal."""
        zero = x + y if op.name.startswith("arith.max") else -(-x - y)
        return np.where((x == 0) & (y == 0), zero, EXTREMES[op.name](x, y))

    return picked(evaluator, jointly(extreme, a.wide(), b.wide())).unless(a.unbounded | b.unbounded)


def picked(evaluator: Evaluator, extreme: Interval) -> Interval:
    """A maximum or minimum, which some compilers choose to compute as if it were `maxnumf` or `minnumf`."""
    if extreme.is_integer or not evaluator.tolerance.drops_nan:
        return extreme
    return evaluator.unsigned_zeros(extreme).unless(np.isnan(extreme.low))


@meaning("math.clampf")
def _clamp(evaluator: Evaluator, op: Op, *operands: Interval) -> Interval:
    x, least, most = (operand.wide() for operand in operands)
    doubt = x.unbounded | least.unbounded | most.unbounded | ~(least.high <= most.low)
    evaluator.seen.undefined |= bool((least.high > most.low).any())
    return picked(evaluator, jointly(np.clip, x, least, most)).unless(doubt)


@meaning("arith.extf")
def _extend(_: Evaluator, op: Op, x: Interval) -> Interval:
    """The narrow dtype stays: it tells a contraction which matrix instructions it may meet."""
    return x.narrow(dtype_of(op.operands[0].type))


@meaning("arith.scaling_extf")
def _scale(_: Evaluator, op: Op, x: Interval, scale: Interval) -> Interval:
    dtype = dtype_of(op.result.type)
    return multiply(x, power_of_two(scale).maybe_rounded(dtype)).maybe_rounded(dtype)


def power_of_two(scale: Interval) -> Interval:
    """A scale of any float type counts by its exponent alone, if f8E8M0FNU can hold that."""
    scale = scale.wide()
    powers = scale.map(lambda x: np.where(np.isfinite(x), np.ldexp(0.5, np.frexp(x)[1]), np.nan))
    return powers.unless((scale.low < _LEAST_SCALE) | (scale.high == np.inf))


@meaning("arith.truncf", "arith.convertf", "arith.scaling_truncf")
def _narrow(evaluator: Evaluator, op: Op, x: Interval, *scale: Interval) -> Interval:
    dtype, tolerance = dtype_of(op.result.type), evaluator.tolerance
    x, own = x.wide(), dtype_of(op.operands[0].type)
    if scale:
        x = corners(np.divide, x, power_of_two(*scale).maybe_rounded(own)).maybe_rounded(own)
    if mode := op.attributes.get("roundingmode"):
        to_integer = (np.rint, np.floor, np.ceil, np.trunc, _ROUNDINGS["math.round"])[mode]
        return x.map(lambda end: round_to(end, dtype, to_integer)).unless(magnitude(x).high > format_of(dtype).largest)
    if str(element_of(op.result.type)) == "f8E8M0FNU":  # lowerings keep the exponent, and folders round
        powers = power_of_two(magnitude(x))
        high = np.where(powers.high == x.high, 1, 2) * powers.high
        return Interval.between(powers.low, high).unless((x.low <= 0) | (high > format_of(dtype).largest))
    ends = list(x.rounded(dtype).ends)
    if own == F64 and dtype.itemsize == 1:  # no target converts it directly
        ends += x.rounded(F32).rounded(dtype).ends
    largest = format_of(dtype).largest
    if tolerance.saturates_fp8 and width_of(op.result.type) == 8:
        # Whether the pass has run yet is open, so a type with no infinity cannot be bounded past its largest value.
        ends += x.map(lambda end: np.clip(end, -largest, largest)).rounded(dtype).ends
    if tolerance.truncates_f16 and dtype == np.float16:
        ends += x.map(lambda end: round_to(np.clip(end, -largest, largest), dtype, np.trunc)).ends
    if {"contract", "fast"} & set(op.flags("fastmath")):
        ends += x.ends
    return Interval.around(*map(widen, ends))


@meaning("arith.cmpf")
def _compare(_: Evaluator, op: Op, a: Interval, b: Interval) -> Interval:
    return compare(a.wide(), b.wide(), _RELATIONS[op.attributes["predicate"]])


def compare(a: Interval, b: Interval, relations: str) -> Interval:
    """An i1 that may be either, where both a wanted relation and another can hold."""
    possible = {
        "<": a.low < b.high,
        "=": (a.low <= b.high) & (b.low <= a.high),
        ">": a.high > b.low,
        "?": (a.low != a.low) | (b.low != b.low) | a.unbounded | b.unbounded,
    }
    may_hold = may_fail = np.zeros_like(possible["<"])
    for relation, where in possible.items():
        may_hold, may_fail = (may_hold | where, may_fail) if relation in relations else (may_hold, may_fail | where)
    return Interval.between(np.where(may_hold, -1, 0), np.where(may_fail, 0, -1))


@meaning("arith.select")
def _select(_: Evaluator, op: Op, condition: Interval, one: Interval, other: Interval) -> Interval:
    return chosen(condition, one, other)


@meaning("math.isnan", "math.isinf", "math.isfinite", "math.isnormal")
def _classify(_: Evaluator, op: Op, x: Interval) -> Interval:
    size, normal = magnitude(x), format_of(dtype_of(op.operands[0].type)).normal
    if op.name == "math.isnan":
        return compare(x.wide(), x.wide(), "?")
    finite = compare(size, Interval.point(np.inf), "=" if op.name == "math.isinf" else "<")
    if op.name == "math.isnormal":
        return jointly(np.maximum, finite, compare(size, Interval.point(normal), ">="))
    return finite
