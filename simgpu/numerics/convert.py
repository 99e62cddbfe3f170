"""Conversions between floats and integers. Each rounds once."""

from functools import cache
from typing import Any

import numpy as np

from simgpu.numerics import loops
from simgpu.numerics.codegen import host_converts_f16
from simgpu.numerics.dtypes import Array, bits_of, integer_dtype
from simgpu.numerics.formats import BF16, E8M0, F16, F32, F64, FORMATS, Format, Specials
from simgpu.numerics.integers import wrap
from simgpu.numerics.rounding import Rounding, round_to, to_odd

SMALL = 64  # arrays of up to this many elements, constants above all, are not worth compiling a loop for
PRNG_TAPS = 0xC5


def convert(
    values: Array, dtype: Any, rounding: Rounding | Array = Rounding.NEAREST_EVEN, saturate: bool = False
) -> Array:
    """Floats, or integers as signed as their dtype, in a float dtype. `round_to` says how they are rounded."""
    values, format = np.asarray(values), FORMATS[np.dtype(dtype)]
    source = FORMATS.get(values.dtype)
    if source is format:
        return values
    if format is F32 and source not in (None, F64):
        return widen(values)
    if source is None:
        return convert(_from_integers(values, format), format.dtype, rounding, saturate)
    if format is F64:
        return _to_f64(values)
    if (
        rounding is not Rounding.NEAREST_EVEN
        or saturate
        or format.is_scale
        or (values.size <= SMALL and format is not F32)
    ):
        return round_to(_to_f64(values), format, rounding, saturate)
    return _nearest_even(values, format)


def widen(values: Array) -> Array:
    """Float32 for the narrower formats, which is exact; float32 and float64 as they are."""
    format = FORMATS[values.dtype]
    if format is F32 or format is F64:
        return values
    if format is BF16:
        return np.asarray(np.left_shift(bits_of(values), 16, dtype=np.uint32)).view(np.float32)
    if format is F16 and values.size > SMALL and host_converts_f16():
        out = np.empty(values.shape, F32.dtype)
        loops.widen_f16(loops.flat(values.view(F16.code_dtype)), out.ravel())
        return out
    return np.asarray(_values(format).take(bits_of(values), mode="wrap"))


def largest(dtype: Any) -> float:
    format = FORMATS[np.dtype(dtype)]
    return float(widen(np.array(format.largest, format.code_dtype).view(format.dtype)))


@np.errstate(all="ignore")
def to_integer(values: Array, width: int, signed: bool) -> Array:
    """Rounds towards zero. As on the hardware, what is out of range saturates and a NaN gives 0."""
    low, end = _range(width, signed)
    whole = widen(values).astype(np.float64)
    clipped = np.clip(np.where(np.isnan(whole), 0, whole), low, np.nextafter(float(end), 0))
    integers = clipped.astype(np.int64 if signed else np.uint64)
    if width > F64.fraction_bits:
        integers = np.where(whole >= end, end - 1, integers)
    return wrap(integers, width).astype(integer_dtype(width), copy=False)


@np.errstate(all="ignore")
def outside_integers(values: Array, width: int, signed: bool) -> Array:
    """Where `to_integer` has no true answer."""
    low, end = _range(width, signed)
    whole = np.trunc(widen(values))
    return ~((whole >= float(low)) & (whole < float(end)))


def with_default_nans(values: Array) -> Array:
    """Every NaN becomes the one that the hardware makes."""
    format = FORMATS[values.dtype]
    return np.where(np.isnan(values), np.array(format.nan, format.code_dtype).view(values.dtype), values)


def exponent_of(scales: Array) -> Array:
    """The exponent field of an f32, as E8M0. Its sign and fraction do not count."""
    if scales.dtype == E8M0.dtype:
        return scales
    return np.asarray(bits_of(convert(scales, np.float32)) >> F32.fraction_bits).astype(np.uint8).view(E8M0.dtype)


@np.errstate(all="ignore")
def scale_up(values: Array, scales: Array, dtype: Any) -> Array:
    """Multiplies by the power of two in `scales`, and rounds once."""
    product = _to_f64(values) * _to_f64(exponent_of(scales))
    return convert(with_default_nans(product), dtype)


@np.errstate(all="ignore")
def scale_down(
    values: Array, scales: Array, dtype: Any, rounding: Rounding | Array = Rounding.NEAREST_EVEN, saturate: bool = False
) -> Array:
    """Divides by the power of two in `scales`, and rounds once. A NaN scale gives a NaN with the value's sign."""
    wide = _to_f64(values)
    quotient = wide / _to_f64(exponent_of(scales))
    return convert(np.copysign(np.where(np.isnan(quotient), np.nan, quotient), wide), dtype, rounding, saturate)


def seed_sequence(seeds: Array, count: int) -> Array:
    """A seed for each of `count` elements, on a new last axis: each is one step of `v_prng_b32` after the last."""
    sequence = [seeds]
    while len(sequence) < count:
        sequence.append(sequence[-1] << 1 ^ (sequence[-1] >> 31) * PRNG_TAPS)
    return np.stack(sequence, axis=-1)


def _range(width: int, signed: bool) -> tuple[int, int]:
    return (-(1 << width - 1), 1 << width - 1) if signed else (0, 1 << width)


def _from_integers(integers: Array, format: Format) -> Array:
    """As float64. Where that is inexact and `format` is yet to round, the bits that do not fit stick to the last."""
    if integers.itemsize < 8 or format is F64:
        return integers.astype(np.float64)
    spare = 64 - (F64.fraction_bits + 1)
    lost = integers & (1 << spare) - 1
    sticky = integers - lost | (lost != 0).astype(integers.dtype) << spare
    return np.where(np.abs(integers.astype(np.float64)) < 2.0**53, integers, sticky).astype(np.float64)


@np.errstate(all="ignore")
def _to_f64(values: Array) -> Array:
    """Every host widens a NaN as the GPU does: it becomes quiet, and keeps its sign and payload."""
    return widen(values).astype(np.float64, copy=False)


def _nearest_even(values: Array, format: Format) -> Array:
    """The same as `round_to`, but fast."""
    single = widen(values)
    if single.itemsize == 8:
        with np.errstate(all="ignore"):
            single = values.astype(np.float32)
            if format is F32:
                return single
            single = to_odd(single, values - single)
    codes = np.empty(values.size, np.uint16)
    if format is F16 and host_converts_f16():
        loops.narrow_f16(loops.flat(single), codes)
        return codes.view(np.float16).reshape(values.shape)
    signed_zero = format.specials is not Specials.UNSIGNED_ZERO
    any_nan = loops.narrow(
        loops.flat(single), codes, format.fraction_bits, format.bias, format.sign_bit, format.overflow, signed_zero
    )
    result = codes.astype(format.code_dtype, copy=False).view(format.dtype).reshape(values.shape)
    if any_nan:
        nans = np.isnan(single)
        result[nans] = round_to(_to_f64(single[nans]), format, Rounding.NEAREST_EVEN)
    return result


@cache
def _values(format: Format) -> Array:
    """The float32 value of every code of a narrow format."""
    codes = np.arange((format.sign_bit | format.magnitude_mask) + 1, dtype=np.int32)
    magnitude = codes & format.magnitude_mask
    field, fraction = np.divmod(magnitude, 1 << format.fraction_bits)
    exponent = np.maximum(field - format.bias, format.least_exponent)
    leading = (field > 0) | format.is_scale
    size = np.ldexp(leading + fraction / 2**format.fraction_bits, exponent)
    size[magnitude > format.largest] = np.inf
    table = np.where(codes & format.sign_bit, -size, size).astype(np.float32)

    nans = magnitude > (format.overflow if format.specials is Specials.IEEE else format.largest)
    if format.specials is Specials.UNSIGNED_ZERO:
        nans = codes == format.nan
    payloads = (fraction << F32.fraction_bits - format.fraction_bits | F32.quiet_bit).astype(np.uint32)
    bits_of(table)[nans] = (bits_of(table) | payloads)[nans] if format.has_payloads else F32.nan
    return table
