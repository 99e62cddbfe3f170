"""The hardware's own float functions."""

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.dialects.llvm import floats
from simgpu.frontends.mlir.flags import fast_math, fast_math_flags
from simgpu.frontends.mlir.floats import float_step
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import functions
from simgpu.hardware.floats import compare, exponent, fraction, median, segment_of_two_over_pi, significand
from simgpu.hardware.functions import require_float
from simgpu.hardware.mode import nan_rules
from simgpu.ir.core import Op
from simgpu.numerics.transcendentals import INSTRUCTIONS
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import F32

operation("rocdl.class")(floats.is_of_class)
operation("rocdl.ldexp")(floats.scale)


@operation(*(f"rocdl.{name}" for name in INSTRUCTIONS))
def instruction(op: Op, build: Translator, value: Value) -> Value:
    if value.shape:
        raise op.error(f"it takes a scalar, not {value.type}")
    if value.literal or fast_math(op, "afn", "contract"):  # it may be folded, or merged with its neighbour
        build.inexact(Level.APPROXIMATE)
        if value.literal and op.name == "rocdl.rcp":  # which the backend always folds
            functions.require_float(build, value)
            return float_step(op, build, Opcode.FDIV, build.constant(1.0, value.type), value)
    return functions.approximate(build, op.name.removeprefix("rocdl."), value, fast_math_flags(op))


@operation("rocdl.rsq.clamp")
def clamped_rsq(op: Op, build: Translator, value: Value) -> Value:
    """The backend limits `rsq` to the finite values, so a NaN gives the largest."""
    largest = float(np.finfo(value.dtype).max)
    below = build.emit("arith.minnumf", build.emit("rocdl.rsq", value), build.constant(largest, value.type))
    return build.emit("arith.maxnumf", below, build.constant(-largest, value.type))


@operation("rocdl.fdiv.fast")
def fast_division(op: Op, build: Translator, numerator: Value, denominator: Value) -> Value:
    """The backend scales a huge denominator down, so that its reciprocal is not flushed."""
    is_huge = compare(build, "ogt", build.emit("math.absf", denominator), build.constant(2.0**96, F32))
    scale = indices.select(build, is_huge, build.constant(2.0**-32, F32), build.constant(1.0, F32))
    reciprocal = functions.approximate(build, "rcp", float_step(op, build, Opcode.FMUL, denominator, scale))
    return float_step(op, build, Opcode.FMUL, scale, float_step(op, build, Opcode.FMUL, numerator, reciprocal))


@operation("rocdl.exp")
def approximate(op: Op, build: Translator, value: Value) -> Value:
    return build.emit("math.exp", value, **op.attributes)


@operation("rocdl.fmed3")
def fmed3(op: Op, build: Translator, a: Value, b: Value, c: Value) -> Value:
    """Before gfx12, kernels run in IEEE mode."""
    require_float(build, a, on_doubles=False)
    return median(build, a, b, c, nan_rules(build.target, ieee=True), fast_math_flags(op))


@operation("rocdl.frexp.mant")
def mantissa(op: Op, build: Translator, value: Value) -> Value:
    if build.op.name.startswith("rocdl."):  # LLVM's own `frexp` takes any type
        require_float(build, value)
    return significand(build, value)


@operation("rocdl.frexp.exp")
def frexp_exponent(op: Op, build: Translator, value: Value) -> Value:
    return exponent(build, value, op.result.type)


@operation("rocdl.fract")
def fract(op: Op, build: Translator, value: Value) -> Value:
    require_float(build, value)
    return fraction(build, value, fast_math_flags(op))


@operation("rocdl.trig.preop")
def trig_preop(op: Op, build: Translator, value: Value, segment: Value) -> Value:
    return segment_of_two_over_pi(build, value, segment)
