"""The float instructions that IEEE 754 does not have, and the modifiers of a result."""

from functools import partial

import numpy as np

from simgpu.fidelity import Level
from simgpu.hardware.mode import float_mode, flushing
from simgpu.numerics import arithmetic, exponents
from simgpu.numerics.convert import convert
from simgpu.numerics.dtypes import Array
from simgpu.numerics.formats import FORMATS
from simgpu.numerics.integers import wrap
from simgpu.numerics.rounding import Rounding
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.floats import FloatMode, Flushing, Nans
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Flag
from simgpu.program.ssa import Value
from simgpu.program.types import F16, I1, Type, width_of, with_element


def compare(build: Builder, comparison: str, a: Value, b: Value) -> Value:
    """By LLVM's name for the comparison."""
    mode = float_mode(build, a.type, I1)
    return build.elementwise(Opcode.FCMP, a, b, type=with_element(a.type, I1), immediate=comparison, mode=mode)


def median(build: Builder, a: Value, b: Value, c: Value, nans: Nans, flags: Flag = Flag.NONE) -> Value:
    """`v_med3`. With a NaN it is the least of the three.

    RDNA was measured to put -0 below +0. CDNA follows AMD's pseudocode, which drops the first that equals the greatest.
    """
    mode = FloatMode(flushing=Flushing(operands=flushing(build, a.element).operands), nans=nans)
    least, greatest = (
        partial(build.elementwise, each, mode=mode, flags=flags) for each in (Opcode.FMINNUM, Opcode.FMAXNUM)
    )
    low, high = least(a, b), greatest(a, b)
    if build.target.major == 9:
        top = greatest(high, c)
        is_a, is_b = (compare(build, "oeq", each, top) for each in (a, b))
        middle = indices.select(build, is_a, greatest(b, c), indices.select(build, is_b, greatest(a, c), high))
    else:
        middle = greatest(low, least(high, c))
    has_nan = build.elementwise(Opcode.OR, compare(build, "uno", a, b), compare(build, "uno", c, c))
    return indices.select(build, has_nan, least(low, c), middle)


def significand(build: Builder, value: Value) -> Value:
    return build.elementwise(exponents.significand, value, mode=float_mode(build, value.type, value.type))


def exponent(build: Builder, value: Value, type: Type) -> Value:
    def compute(values: Array) -> Array:
        return wrap(exponents.exponent(values), width_of(type))

    return build.elementwise(compute, value, type=type, mode=float_mode(build, value.type, type))


def fraction(build: Builder, value: Value, flags: Flag = Flag.NONE) -> Value:
    """Never 1, even where the difference rounds to it."""
    mode, most = float_mode(build, value.type, value.type), 1 - 2.0 ** -(FORMATS[value.dtype].fraction_bits + 1)
    whole = build.elementwise(Opcode.FROUND, value, immediate=Rounding.DOWNWARD, mode=mode)
    difference = build.elementwise(Opcode.FSUB, value, whole, mode=mode, flags=flags)
    return build.elementwise(Opcode.FMINIMUM, difference, build.constant(most, value.type), mode=mode)


def segment_of_two_over_pi(build: Builder, value: Value, segment: Value) -> Value:
    build.inexact(Level.ASSUMED)
    return build.elementwise(exponents.segment_of_two_over_pi, value, segment)


def fma_to_half(build: Builder, a: Value, b: Value, c: Value) -> Value:
    """Of f32, rounded once to f16, as AMD's emulator has it. AMD's pseudocode and LLVM round to f32 first."""
    build.inexact(Level.ASSUMED)
    mode = float_mode(build, a.type, F16)

    def compute(*operands: Array) -> Array:
        return convert(arithmetic.fma_to_odd(*operands), np.float16, mode.rounding)

    return build.elementwise(compute, a, b, c, type=F16, mode=mode)


def clamp(build: Builder, value: Value, *, keeps_nans: bool) -> Value:
    """To [+0, 1]. Otherwise a NaN gives 0."""
    raised = build.elementwise(Opcode.FMAXNUM, value, build.constant(0.0, value.type))
    clamped = build.elementwise(Opcode.FMINNUM, raised, build.constant(1.0, value.type))
    return indices.select(build, compare(build, "uno", value, value), value, clamped) if keeps_nans else clamped


def scale_output(build: Builder, value: Value, factor: float) -> Value:
    """`omod`. Zeros and subnormals give +0, but what underflows only now keeps its sign."""
    mode = float_mode(build, value.type, value.type)._replace(flushing=Flushing(True, True))
    product = build.elementwise(Opcode.FMUL, value, build.constant(factor, value.type), mode=mode)
    zero, flushed = build.zeros(value.type), FloatMode(flushing=Flushing(operands=True))
    is_zero = build.elementwise(Opcode.FCMP, value, zero, type=I1, immediate="oeq", mode=flushed)
    return indices.select(build, is_zero, zero, product)
