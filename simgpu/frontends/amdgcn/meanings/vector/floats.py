"""Float arithmetic."""

from dataclasses import replace

from simgpu.fidelity import Level
from simgpu.frontends.amdgcn.floats import Float
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.vector.forms import each, packed, vector, with_operands
from simgpu.frontends.amdgcn.meanings.vector.operands import Operands
from simgpu.frontends.amdgcn.terms import Signed, Unsigned
from simgpu.hardware import floats
from simgpu.numerics.rounding import Rounding
from simgpu.program.floats import Flushing
from simgpu.program.opcodes import Opcode
from simgpu.program.types import F16, F32, Type

ALL, NARROW = "f16 f32 f64", "f16 f32"
_FLUSHED = Flushing(results=True, operands=True)


@vector(*each("v_add_{}", ALL))
@packed("v_pk_add_f16", "v_pk_add_f32")
def add(a: Float, b: Float) -> Float:
    return a + b


@vector(*each("v_sub_{}", NARROW))
def sub(a: Float, b: Float) -> Float:
    return a - b


@vector(*each("v_subrev_{}", NARROW))
def subrev(a: Float, b: Float) -> Float:
    return b - a


@vector(*each("v_mul_{}", ALL))
@packed("v_pk_mul_f16", "v_pk_mul_f32")
def mul(a: Float, b: Float) -> Float:
    return a * b


@vector(*each("v_fma_{}", ALL), *each("v_fmaak_{}", NARROW), *each("v_fmamk_{}", NARROW), "v_fma_legacy_f16")
@vector(*each("v_fmac_{}", ALL), accumulates=True)
@packed("v_pk_fma_f16", "v_pk_fma_f32")
@packed("v_pk_fmac_f16", accumulates=True)
def fma(a: Float, b: Float, c: Float) -> Float:
    return a.fma(b, c)


@vector(*each("v_mad_{}", NARROW), *each("v_madak_{}", NARROW), *each("v_madmk_{}", NARROW), "v_mad_legacy_f16")
@vector(*each("v_mac_{}", NARROW), accumulates=True)
def mad(a: Float, b: Float, c: Float) -> Float:
    """It rounds twice, and knows no subnormals. Compilers use it only in the modes that flush them."""
    if a.mode.flushing != _FLUSHED and a.value.type == F16:
        a.build.inexact(Level.ASSUMED)
    return a.apply(Opcode.FMUL, b, flushing=_FLUSHED).apply(Opcode.FADD, c, flushing=_FLUSHED)


@with_operands("v_fma_mix_f32", "v_fma_mixlo_f16", "v_fma_mixhi_f16")
def fma_mix(build: Lifter, operands: Operands) -> None:
    """Each source is an f16 or an f32. A result in f16 leaves the other half of its register alone."""
    sources = (operands.term(Float, source) for source in operands.sources)
    a, b, c = (each if each.width == 32 else each.converted(F32) for each in sources)
    (result,), mnemonic = operands.results, operands.instruction.mnemonic
    if mnemonic.endswith("f32"):
        operands.give(result, a.fma(b, c))
    else:
        half = a.like(floats.fma_to_half(build, a.value, b.value, c.value))
        operands.give(replace(result, half=int("mixhi" in mnemonic)), half)


# In these, zero times anything is +0.


def _unless_zero(a: Float, b: Float) -> tuple[Float, Float]:
    counts = ~((a == 0) | (b == 0))
    return counts.where(a, 0), counts.where(b, 0)


@vector("v_mul_legacy_f32", "v_mul_dx9_zero_f32")
def mul_dx9(a: Float, b: Float) -> Float:
    return mul(*_unless_zero(a, b))


@vector("v_fma_dx9_zero_f32")
@vector("v_fmac_dx9_zero_f32", accumulates=True)
def fma_dx9(a: Float, b: Float, c: Float) -> Float:
    return fma(*_unless_zero(a, b), c)


@vector("v_mad_legacy_f32")
def mad_dx9(a: Float, b: Float, c: Float) -> Float:
    return mad(*_unless_zero(a, b), c)


# The least and the greatest. In the `minimum` and `maximum` forms a NaN wins.


@vector(*each("v_min_{}", ALL), *each("v_min_num_{}", ALL))
@packed("v_pk_min_f16", "v_pk_min_num_f16")
def min2(a: Float, b: Float) -> Float:
    return a.min(b)


@vector(*each("v_max_{}", ALL), *each("v_max_num_{}", ALL))
@packed("v_pk_max_f16", "v_pk_max_num_f16")
def max2(a: Float, b: Float) -> Float:
    return a.max(b)


@vector(*each("v_min3_{}", NARROW), *each("v_min3_num_{}", NARROW))
def min3(a: Float, b: Float, c: Float) -> Float:
    return a.min(b).min(c)


@vector(*each("v_max3_{}", NARROW), *each("v_max3_num_{}", NARROW))
def max3(a: Float, b: Float, c: Float) -> Float:
    return a.max(b).max(c)


@vector(*each("v_med3_{}", NARROW), *each("v_med3_num_{}", NARROW))
def med3(a: Float, b: Float, c: Float) -> Float:
    return a.like(floats.median(a.build, a.value, b.value, c.value, a.mode.nans))


@vector(*each("v_minmax_{}", NARROW), *each("v_minmax_num_{}", NARROW))
def minmax(a: Float, b: Float, c: Float) -> Float:
    return a.min(b).max(c)


@vector(*each("v_maxmin_{}", NARROW), *each("v_maxmin_num_{}", NARROW))
def maxmin(a: Float, b: Float, c: Float) -> Float:
    return a.max(b).min(c)


@vector(*each("v_minimum_{}", ALL))
@packed("v_pk_minimum_f16")
def minimum(a: Float, b: Float) -> Float:
    return a.minimum(b)


@vector(*each("v_maximum_{}", ALL))
@packed("v_pk_maximum_f16")
def maximum(a: Float, b: Float) -> Float:
    return a.maximum(b)


@vector(*each("v_minimum3_{}", NARROW))
@packed("v_pk_minimum3_f16")
def minimum3(a: Float, b: Float, c: Float) -> Float:
    return a.minimum(b).minimum(c)


@vector(*each("v_maximum3_{}", NARROW))
@packed("v_pk_maximum3_f16")
def maximum3(a: Float, b: Float, c: Float) -> Float:
    return a.maximum(b).maximum(c)


@vector(*each("v_minimummaximum_{}", NARROW))
def minimummaximum(a: Float, b: Float, c: Float) -> Float:
    return a.minimum(b).maximum(c)


@vector(*each("v_maximumminimum_{}", NARROW))
def maximumminimum(a: Float, b: Float, c: Float) -> Float:
    return a.maximum(b).minimum(c)


# Whole numbers, fractions and exponents


@vector(*each("v_floor_{}", ALL))
def floor(a: Float) -> Float:
    return a.whole(Rounding.DOWNWARD)


@vector(*each("v_ceil_{}", ALL))
def ceil(a: Float) -> Float:
    return a.whole(Rounding.UPWARD)


@vector(*each("v_trunc_{}", ALL))
def trunc(a: Float) -> Float:
    return a.whole(Rounding.TOWARD_ZERO)


@vector(*each("v_rndne_{}", ALL))
def rndne(a: Float) -> Float:
    return a.whole(Rounding.NEAREST_EVEN)


@vector(*each("v_fract_{}", ALL))
def fract(a: Float) -> Float:
    return a.like(floats.fraction(a.build, a.value))


@vector(*each("v_frexp_mant_{}", ALL))
def frexp_mant(a: Float) -> Float:
    return a.like(floats.significand(a.build, a.value))


@vector(*each("v_frexp_exp_{}", "i16_f16 i32_f32 i32_f64"))
def frexp_exp(a: Float, *, to: Type) -> Signed:
    return Signed(a.build, floats.exponent(a.build, a.value, to))


@vector(*each("v_ldexp_{}", ALL))
def ldexp(a: Float, power: Signed) -> Float:
    return a.scaled(power)


@vector("v_trig_preop_f64")
def trig_preop(a: Float, segment: Unsigned) -> Float:
    return a.like(floats.segment_of_two_over_pi(a.build, a.value, segment.low(5).value))
