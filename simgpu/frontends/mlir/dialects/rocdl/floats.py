"""The hardware's own float functions."""

from functools import cache, partial

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.dialects.llvm import floats
from simgpu.frontends.mlir.flags import fast_math_flags
from simgpu.frontends.mlir.floats import float_step
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import functions
from simgpu.hardware.functions import INSTRUCTIONS
from simgpu.hardware.mode import flushing
from simgpu.ir.core import Op
from simgpu.numerics import arithmetic
from simgpu.numerics.convert import convert
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.numerics.formats import FORMATS
from simgpu.numerics.integers import wrap
from simgpu.ops.registry import operation
from simgpu.program.floats import Flushing, flushed
from simgpu.program.ssa import Value
from simgpu.program.types import width_of

_TWO_OVER_PI_BITS = 1201  # of its fraction, in the hardware's table

operation("rocdl.class")(floats.is_of_class)
operation("rocdl.ldexp")(floats.scale)


@operation(*(f"rocdl.{name}" for name in INSTRUCTIONS))
def instruction(op: Op, build: Translator, value: Value) -> Value:
    return functions.approximate(build, op.name.removeprefix("rocdl."), value, fast_math_flags(op))


@operation("rocdl.exp", "rocdl.tanh")
def approximate(op: Op, build: Translator, value: Value) -> Value:
    return build.emit(op.name.replace("rocdl", "math"), value, **op.attributes)


@operation("rocdl.fmed3")
def median(op: Op, build: Translator, a: Value, b: Value, c: Value) -> Value:
    return float_step(op, build, arithmetic.median, a, b, c)


@operation("rocdl.frexp.mant")
def mantissa(op: Op, build: Translator, value: Value) -> Value:
    return float_step(op, build, partial(arithmetic.approximate, lambda wide: np.frexp(wide)[0]), value)


@operation("rocdl.frexp.exp")
def exponent(op: Op, build: Translator, value: Value) -> Value:
    """Zero for an infinity or a NaN."""
    width = width_of(op.result.type)

    def compute(values: Array) -> Array:
        wide = convert(values, np.float64)
        return wrap(np.frexp(np.where(np.isfinite(wide), wide, 0))[1].astype(np.int64), width)

    mode = Flushing(operands=flushing(build, value.element).operands)
    return build.elementwise(flushed(compute, mode), value, type=op.result.type)


@operation("rocdl.fract")
def fraction(op: Op, build: Translator, value: Value) -> Value:
    """Never 1, even where the difference rounds to it."""
    most = 1 - 2.0 ** -(FORMATS[value.dtype].fraction_bits + 1)
    function = partial(arithmetic.approximate, lambda wide: np.minimum(wide - np.floor(wide), most))
    return float_step(op, build, function, value)


@operation("rocdl.trig.preop")
def segment_of_two_over_pi(op: Op, build: Translator, value: Value, segment: Value) -> Value:
    """53 bits of 2/pi, from where they start to matter in the product with `value`."""
    build.inexact(Level.ASSUMED)
    one = np.vectorize(_segment, otypes=[np.float64])
    return build.elementwise(lambda x, n: one(bits_of(x) >> 52 & 0x7FF, n & 31), value, segment, type=value.type)


@cache
def _segment(exponent: int, segment: int) -> float:
    shift = int(segment) * 53 + max(int(exponent) - 1077, 0)
    bits = (_two_over_pi() << shift) % (1 << _TWO_OVER_PI_BITS) >> _TWO_OVER_PI_BITS - 53
    return float(np.ldexp(float(bits), -53 - shift + (128 if exponent >= 1968 else 0)))


@cache
def _two_over_pi() -> int:
    """By Machin's formula, with guard bits."""
    one = 1 << _TWO_OVER_PI_BITS + 64

    def arctangent(inverse: int) -> int:
        return sum((-1) ** term * (one // inverse ** (2 * term + 1) // (2 * term + 1)) for term in range(300))

    return (one << _TWO_OVER_PI_BITS + 1) // (16 * arctangent(5) - 4 * arctangent(239))
