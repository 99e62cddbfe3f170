"""Between the bits of a float format and the f32 or f64 that it is computed in. `numerics.convert` is their twin."""

from llvmlite import ir

from simgpu.numerics import formats
from simgpu.numerics.codegen import host_converts_f16
from simgpu.numerics.formats import Format, Specials
from simgpu.numerics.simd import F16, F32, F64, I16, I32, Value, where

_SINGLE = formats.F32
WIDENED = (formats.F64, formats.F32, formats.F16, formats.BF16)


def widen(bits: Value, format: Format) -> Value:
    """Of one of `WIDENED`."""
    if format is formats.BF16:
        return (bits.unsigned_to(I32) << 16).view(F32)
    if format is not formats.F16:
        return bits.view(F64 if format is formats.F64 else F32)
    if host_converts_f16():
        return bits.view(F16).to(F32)
    finite = ((bits.to(I32) << 13) & 0x8FFFE000).view(F32) * 2.0 ** (_SINGLE.bias - format.bias)
    special = finite.bits | _SINGLE.overflow | where(abs(finite) > 2.0**16, _SINGLE.quiet_bit, finite.bits.like(0))
    return where(abs(finite) >= 2.0**16, special, finite.bits).view(F32)


def narrow(value: Value, format: Format) -> Value:
    """To nearest even, from f32 unless the format is f64."""
    if format in (formats.F64, formats.F32):
        return value.bits
    if format is formats.F16 and host_converts_f16():
        return value.to(F16).view(I16)
    dropped, size = _SINGLE.fraction_bits - format.fraction_bits, abs(value).bits
    rebias = _SINGLE.bias - format.bias << _SINGLE.fraction_bits
    least_normal = rebias + (1 << _SINGLE.fraction_bits)
    # Adding this power of two, whose spacing is that of the result's subnormals, has the CPU round to them.
    anchor = size.like(least_normal + (dropped << _SINGLE.fraction_bits))
    subnormal = (abs(value) + anchor.view(F32)).bits - anchor
    normal = (size + ((1 << dropped - 1) - 1 - rebias) + (size >> dropped & 1)).shifted_down(dropped)
    magnitude = where(size < least_normal, subnormal, normal).call("umin", format.overflow)
    sign = value.bits >> 31 & format.sign_bit
    if format.specials is Specials.UNSIGNED_ZERO:
        sign = where(magnitude.equals(0), 0, sign)
    codes = magnitude | sign
    if format.has_payloads:
        codes = where(value.is_nan(), codes | format.quiet_bit | size >> dropped & format.quiet_bit - 1, codes)
    elif format.specials is not Specials.NONE:
        codes = where(value.is_nan(), format.nan, codes)
    return codes.to(ir.IntType(8 * format.dtype.itemsize))


def flush(bits: Value, format: Format) -> Value:
    """Of a format that has both zeros."""
    return where((bits & format.magnitude_mask) < 1 << format.fraction_bits, bits & format.sign_bit, bits)


def flush_single(bits: Value) -> Value:
    return flush(bits, _SINGLE)
