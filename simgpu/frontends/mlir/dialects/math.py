"""The math dialect."""

from functools import partial

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir import expansions
from simgpu.frontends.mlir.dialects.arith import floats
from simgpu.frontends.mlir.flags import fast_math
from simgpu.frontends.mlir.floats import float_step
from simgpu.frontends.mlir.tensors.elementwise import on_each_element
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.mode import flushing
from simgpu.ir.core import Op
from simgpu.numerics import arithmetic, functions, integers
from simgpu.numerics.convert import widen
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import signed
from simgpu.numerics.rounding import Rounding
from simgpu.ops.registry import operation
from simgpu.program.arithmetic import integer_width, wrapping
from simgpu.program.floats import flushed
from simgpu.program.opcodes import Compute, Opcode
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import I1, with_element

_TO_WHOLE = {
    "math.floor": Rounding.DOWNWARD,
    "math.ceil": Rounding.UPWARD,
    "math.trunc": Rounding.TOWARD_ZERO,
    "math.roundeven": Rounding.NEAREST_EVEN,
    "math.round": Rounding.NEAREST_AWAY,
}
_NAMED_ALIKE = (
    "exp exp2 expm1 log log2 log10 log1p cbrt rsqrt erf erfc "
    "sin cos tan sinh cosh tanh asin acos atan atan2 asinh acosh atanh"
)
_FUNCTIONS = {f"math.{name}": name for name in _NAMED_ALIKE.split()} | {"math.powf": "pow"}
_CLASSES: dict[str, Compute] = {
    "math.isnan": arithmetic.is_nan,
    "math.isinf": lambda values: np.isinf(widen(values)),
    "math.isfinite": lambda values: np.isfinite(widen(values)),
    "math.isnormal": arithmetic.is_normal,
}
_COUNTS = {"math.ctlz": Opcode.CTLZ, "math.cttz": Opcode.CTTZ, "math.ctpop": Opcode.CTPOP}
operation("math.*", on_tensors=True)(on_each_element)
operation("math.fma")(floats.rounded)
operation("math.absf", "math.copysign")(floats.on_bits)


@operation(*_TO_WHOLE)
def to_whole(op: Op, build: Translator, value: Value) -> Value:
    return float_step(op, build, Opcode.FROUND, value, immediate=_TO_WHOLE[op.name])


@operation("math.sqrt")
def square_root(op: Op, build: Translator, value: Value) -> Value:
    if fast_math(op, "afn"):
        build.inexact(Level.APPROXIMATE)
    return expansions.square_root(op, build, value) or float_step(op, build, Opcode.FSQRT, value)


@operation(*_FUNCTIONS)
def approximate(op: Op, build: Translator, *operands: Value) -> Value:
    if expanded := expansions.function(op, build, _FUNCTIONS[op.name], operands[0]):
        return expanded
    build.inexact(Level.APPROXIMATE)
    return float_step(op, build, Opcode.FUNCTION, *operands, immediate=_FUNCTIONS[op.name])


@operation("math.sincos")
def sine_and_cosine(op: Op, build: Translator, value: Value) -> list[Value]:
    return [build.emit(name, value, **op.attributes) for name in ("math.sin", "math.cos")]


@operation("math.fpowi")
def power_by_integer(op: Op, build: Translator, base: Value, exponent: Value) -> Value:
    width, mode = integer_width(exponent.type), flushing(build, base.element)

    def compute(bases: Array, exponents: Array) -> Array:
        def power(wide: Array) -> Array:
            return functions.of_doubles(
                "pow", wide, signed(exponents, width).astype(float), precise=bases.itemsize == 8
            )

        return flushed(partial(arithmetic.approximate, power), mode)(bases)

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
    return build.elementwise(_COUNTS[op.name], value)


@operation("math.absi")
def absolute(op: Op, build: Translator, value: Value) -> Value:
    return build.elementwise(Opcode.SMAX, value, build.elementwise(Opcode.SUB, build.zeros(value.type), value))


@operation("math.ipowi")
def integer_power(op: Op, build: Translator, base: Value, exponent: Value) -> Value:
    width = integer_width(base.type, exponent.type)
    by_zero = Undefined(lambda a, b: (a == 0) & (signed(b, width) < 0), "it raises zero to a negative power")
    return build.elementwise(wrapping(integers.power, True, width), base, exponent, type=base.type, undefined=by_zero)
