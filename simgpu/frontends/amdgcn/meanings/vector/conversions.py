"""Conversions among integers and the floats of 16 bits and more."""

from dataclasses import replace

from simgpu.fidelity import Level
from simgpu.frontends.amdgcn.floats import Float
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.vector.bits import bfi
from simgpu.frontends.amdgcn.meanings.vector.forms import each, limited, packing, vector, with_operands
from simgpu.frontends.amdgcn.meanings.vector.operands import Operands
from simgpu.frontends.amdgcn.terms import AnyInteger, Integer, Signed, Unsigned
from simgpu.numerics.rounding import Rounding
from simgpu.program.opcodes import Opcode
from simgpu.program.types import F16, F32, F64, I8, I16, I32, Type, width_of

# From float to float


@vector(*each("v_cvt_{}", "f16_f32 f32_f16 f64_f32"))
def cvt(a: Float, *, to: Type) -> Float:
    return a.converted(to)


@vector("v_cvt_f32_f64")
def cvt_f32_f64(a: Float) -> Float:
    """LLVM sets the rounding mode of f64 for it."""
    if a.mode.rounding is not a.build.mode.rounding(F32):
        a.build.inexact(Level.ASSUMED)
    return a.converted(F32, rounding=a.mode.rounding)


@vector("v_cvt_f32_bf16")
def cvt_f32_bf16(a: Float) -> Float:
    return a.like(a.build.concatenate([a.build.constant(0, I16), a.value], F32))


@packing("v_cvt_pk_f16_f32", "v_cvt_pk_bf16_f32")
def cvt_pk(a: Float, *, to: Type) -> Float:
    return a.converted(to, rounding=Rounding.NEAREST_EVEN)


@packing("v_cvt_pkrtz_f16_f32", "v_cvt_pk_rtz_f16_f32")
def cvt_pk_rtz(a: Float) -> Float:
    return a.converted(F16, rounding=Rounding.TOWARD_ZERO)


@packing("v_pack_b32_f16")
def pack(a: Float) -> Float:
    return a.canonical()


# From integer to float


@vector(*each("v_cvt_{}", "f16_i16 f32_i32 f64_i32"))
def from_signed(a: Signed, *, to: Type) -> Float:
    return Float.of(a, to)


@vector(*each("v_cvt_{}", "f16_u16 f32_u32 f64_u32"))
def from_unsigned(a: Unsigned, *, to: Type) -> Float:
    return Float.of(a, to)


@with_operands(*each("v_cvt_f32_ubyte{}", "0 1 2 3"))
def from_byte(build: Lifter, operands: Operands) -> None:
    byte = build.part(operands.read(operands.sources[0], I32), 8 * int(operands.instruction.mnemonic[-1]), I8)
    operands.give(operands.results[0], Float.of(Unsigned(build, byte), F32))


@vector("v_cvt_off_f32_i4")
def from_sixteenths(a: Signed) -> Float:
    return Float.of(a.low(4), F32) * (1 / 16)


# From float to integer. All saturate.


@vector(*each("v_cvt_{}", "i16_f16 i32_f32 i32_f64"))
@packing("v_cvt_pk_i16_f32")
def to_signed(a: Float, *, to: Type) -> Signed:
    return a.truncated(Signed, width_of(to))


@vector(*each("v_cvt_{}", "u16_f16 u32_f32 u32_f64"))
@packing("v_cvt_pk_u16_f32")
def to_unsigned(a: Float, *, to: Type) -> Unsigned:
    return a.truncated(Unsigned, width_of(to))


@vector("v_cvt_flr_i32_f32", "v_cvt_floor_i32_f32")
def to_floor(a: Float) -> Signed:
    return _floor(a, a)


@vector("v_cvt_rpi_i32_f32", "v_cvt_nearest_i32_f32")
def to_nearest(a: Float) -> Signed:
    """A half goes up. The sum is not rounded first."""
    return _floor(a, a.apply(Opcode.FADD, 0.5, rounding=Rounding.DOWNWARD))


def _floor(source: Float, a: Float) -> Signed:
    """A NaN saturates by its sign, as was measured on gfx12 alone."""
    if a.build.target.major < 12:
        a.build.inexact(Level.ASSUMED)
    sign = Signed(a.build, a.build.repack(source.value, I32)) >> 31
    return source.is_nan.where(sign ^ (1 << 31) - 1, a.whole(Rounding.DOWNWARD).truncated(Signed, 32))


@vector("v_cvt_norm_i16_f16")
@packing(*each("v_cvt_{}", "pknorm_i16_f16 pknorm_i16_f32 pk_norm_i16_f16 pk_norm_i16_f32"))
def to_snorm(a: Float) -> Signed:
    return _normalized(a, Signed, (1 << 15) - 1).max(1 - (1 << 15))


@vector("v_cvt_norm_u16_f16")
@packing(*each("v_cvt_{}", "pknorm_u16_f16 pknorm_u16_f32 pk_norm_u16_f16 pk_norm_u16_f32"))
def to_unorm(a: Float) -> Unsigned:
    return _normalized(a, Unsigned, (1 << 16) - 1)


def _normalized(a: Float, kind: type[AnyInteger], one: int) -> AnyInteger:
    a.build.inexact(Level.ASSUMED)
    return (a.converted(F64) * one).whole(Rounding.NEAREST_EVEN).truncated(kind, 16)


@vector("v_cvt_pk_u8_f32")
@vector("v_cvt_pkaccum_u8_f32", accumulates=True)
def to_byte(a: Float, byte: Unsigned, old: Unsigned) -> Unsigned:
    """Unlike the others, it rounds as MODE says."""
    shift = byte.low(2) << 3
    return bfi(0xFF << shift, a.whole(a.mode.rounding).truncated(Unsigned, 8).resized(32) << shift, old)


# From integer to integer


@vector("v_cvt_i32_i16")
def sign_extend(a: Signed) -> Signed:
    return a.resized(32)


@vector("v_cvt_u32_u16")
def zero_extend(a: Unsigned) -> Unsigned:
    return a.resized(32)


@packing("v_cvt_pk_i16_i32")
def narrow_signed(a: Signed) -> Signed:
    return limited(a, Signed, 16)


@packing("v_cvt_pk_u16_u32")
def narrow_unsigned(a: Unsigned) -> Unsigned:
    return limited(a, Unsigned, 16)


@vector("v_sat_pk_u8_i16")
def sat_pk(a: Signed) -> Unsigned:
    return _bytes(Unsigned, a.resized(16), a >> 16)


@with_operands("v_ashr_pk_i8_i32", "v_ashr_pk_u8_i32")
def ashr_pk(build: Lifter, operands: Operands) -> None:
    """It writes the half that `op_sel` picks, and keeps the other."""
    a, b, amount = (operands.term(Signed, source) for source in operands.sources)
    kind: type[Integer] = Signed if "_i8" in operands.instruction.mnemonic else Unsigned
    result = replace(operands.results[0], half=operands.flag("op_sel", 3))
    operands.give(result, _bytes(kind, a >> (amount & 31), b >> (amount & 31)))


def _bytes(kind: type[Integer], low: Signed, high: Signed) -> Unsigned:
    return Unsigned(low.build, low.build.concatenate([limited(each, kind, 8).value for each in (low, high)], I16))
