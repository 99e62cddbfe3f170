"""The math dialect."""

from functools import partial

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.dialects.arith import floats
from simgpu.frontends.mlir.flags import fast_math
from simgpu.frontends.mlir.floats import float_step
from simgpu.frontends.mlir.tensors.elementwise import on_each_element
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.mode import flushing
from simgpu.ir.core import Op
from simgpu.numerics import arithmetic, integers
from simgpu.numerics.convert import widen
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import signed
from simgpu.ops.registry import operation
from simgpu.program.arithmetic import integer_width, wrapping
from simgpu.program.floats import flushed
from simgpu.program.opcodes import Compute
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import I1, with_element

_EXACT: dict[str, Compute] = {
    "math.sqrt": np.sqrt,
    "math.floor": np.floor,
    "math.ceil": np.ceil,
    "math.trunc": np.trunc,
    "math.roundeven": np.rint,
    "math.round": arithmetic.round_half_away,
}
_NAMED_ALIKE = (
    "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan sinh cosh tanh asin acos atan atan2 asinh acosh atanh"
)
_APPROXIMATE: dict[str, Compute] = {f"math.{name}": getattr(np, name) for name in _NAMED_ALIKE.split()} | {
    "math.powf": np.power,
    "math.rsqrt": lambda values: 1 / np.sqrt(values),
    "math.erf": arithmetic.error_function,
    "math.erfc": partial(arithmetic.error_function, complement=True),
}
_CLASSES: dict[str, Compute] = {
    "math.isnan": arithmetic.is_nan,
    "math.isinf": lambda values: np.isinf(widen(values)),
    "math.isfinite": lambda values: np.isfinite(widen(values)),
    "math.isnormal": arithmetic.is_normal,
}
_COUNTS: dict[str, Compute] = {
    "math.ctlz": integers.count_leading_zeros,
    "math.cttz": integers.count_trailing_zeros,
    "math.ctpop": lambda values, width: integers.wrap(np.bitwise_count(values), width),
}
operation("math.*", on_tensors=True)(on_each_element)
operation("math.fma")(floats.rounded)
operation("math.absf", "math.copysign")(floats.on_bits)


@operation(*_EXACT)
def exact(op: Op, build: Translator, value: Value) -> Value:
    if op.name == "math.sqrt" and fast_math(op, "afn"):
        build.inexact(Level.APPROXIMATE)
    return float_step(op, build, partial(arithmetic.apply, _EXACT[op.name]), value)


@operation(*_APPROXIMATE)
def approximate(op: Op, build: Translator, *operands: Value) -> Value:
    build.inexact(Level.APPROXIMATE)
    return float_step(op, build, partial(arithmetic.approximate, _APPROXIMATE[op.name]), *operands)


@operation("math.sincos")
def sine_and_cosine(op: Op, build: Translator, value: Value) -> list[Value]:
    return [build.emit(name, value, **op.attributes) for name in ("math.sin", "math.cos")]


@operation("math.fpowi")
def power_by_integer(op: Op, build: Translator, base: Value, exponent: Value) -> Value:
    width, mode = integer_width(exponent.type), flushing(build, base.element)

    def compute(bases: Array, exponents: Array) -> Array:
        power = partial(arithmetic.approximate, lambda wide: np.power(wide, signed(exponents, width)))
        return flushed(power, mode)(bases)

    build.inexact(Level.APPROXIMATE)
    return build.elementwise(compute, base, exponent, type=base.type)


@operation("math.clampf")
def clamp(op: Op, build: Translator, value: Value, low: Value, high: Value) -> Value:
    result = float_step(
        op, build, lambda x, lo, hi: arithmetic.maximum(arithmetic.minimum(x, hi), lo), value, low, high
    )
    crossed = Undefined(lambda _, low, high: widen(low) > widen(high), "its lower bound is above its upper bound")
    return build.promise(result, crossed, low, high)


@operation(*_CLASSES)
def classify(op: Op, build: Translator, value: Value) -> Value:
    return build.elementwise(_CLASSES[op.name], value, type=with_element(value.type, I1))


@operation(*_COUNTS)
def count_bits(op: Op, build: Translator, value: Value) -> Value:
    return build.elementwise(partial(_COUNTS[op.name], width=integer_width(value.type)), value, type=value.type)


@operation("math.absi")
def absolute(op: Op, build: Translator, value: Value) -> Value:
    return build.elementwise(wrapping(np.abs, True, integer_width(value.type)), value, type=value.type)


@operation("math.ipowi")
def integer_power(op: Op, build: Translator, base: Value, exponent: Value) -> Value:
    width = integer_width(base.type, exponent.type)
    by_zero = Undefined(lambda a, b: (a == 0) & (signed(b, width) < 0), "it raises zero to a negative power")
    return build.elementwise(wrapping(integers.power, True, width), base, exponent, type=base.type, undefined=by_zero)
