"""The hot loops of conversions and arithmetic. Each takes `flat` arrays, so that it is compiled just once."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import float32, int32

from simgpu.numerics.dtypes import Array
from simgpu.numerics.jit import inline, kernel

ADD, SUBTRACT, MULTIPLY, DIVIDE = range(4)
_CACHED = 1024  # elements that stay in the first cache over several passes

# The fields of an f32. Integers are narrowed at every step, or Numba would compute in 64 bits, at half the speed.
FRACTION_BITS = 23
BIAS = 127
MAGNITUDE = 0x7FFFFFFF
INFINITY = 0x7F800000


def flat(values: Array) -> Array:
    """A contiguous, read-only vector of the same elements."""
    vector = np.ascontiguousarray(values).ravel()  # `ravel` alone copies several times as slowly
    vector.setflags(write=False)
    return vector


@intrinsic
def fused(context: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, b, c), lambda context, builder, signature, operands: builder.fma(*operands)


@intrinsic
def _from_half(context: Any, code: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.fpext(builder.bitcast(operands[0], ir.HalfType()), ir.FloatType())

    return types.float32(types.uint16), build


@intrinsic
def _to_half(context: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.bitcast(builder.fptrunc(operands[0], ir.HalfType()), ir.IntType(16))

    return types.uint16(types.float32), build


@intrinsic
def _shift_right(context: Any, value: Any, amount: Any) -> Any:
    return types.int32(types.int32, types.int32), lambda context, builder, signature, operands: builder.ashr(*operands)


@inline
def _as_float(bits: Any) -> Any:
    return int32(bits).view(float32)


@inline
def _as_bits(value: Any) -> Any:
    return float32(value).view(int32)


@inline
def _size(value: Any) -> Any:
    """The bits of the magnitude, which are ordered as magnitudes are, with the NaNs on top."""
    return int32(_as_bits(value) & MAGNITUDE)


@kernel
def widen_f16(codes: Array, out: Array) -> None:
    """From uint16 codes to float32, where `host_converts_f16`."""
    for i in range(codes.size):
        out[i] = _from_half(codes[i])


@kernel
def narrow_f16(values: Array, out: Array) -> None:
    for i in range(values.size):
        out[i] = _to_half(values[i])


@kernel
def narrow(
    values: Array, out: Array, fraction_bits: int, bias: int, sign_bit: int, overflow: int, signed_zero: bool
) -> bool:
    """From float32 to uint16 codes, to nearest even. Returns whether there is a NaN, whose code is left to do."""
    dropped = FRACTION_BITS - fraction_bits
    least_normal = int32(BIAS - bias + 1 << FRACTION_BITS)
    offset = int32((1 << dropped - 1) - 1 - (BIAS - bias << FRACTION_BITS))
    # Adding this power of two, whose spacing is that of the result's subnormals, has the CPU round to them.
    anchor = int32(least_normal + (dropped << FRACTION_BITS))
    zero_sign = int32(sign_bit if signed_zero else 0)
    top: Any = int32(0)
    for i in range(values.size):
        bits = _as_bits(values[i])
        size = int32(bits & MAGNITUDE)
        top = max(top, size)
        normal = _shift_right(size + offset + (_shift_right(size, dropped) & 1), dropped)
        subnormal = int32(_as_bits(_as_float(size) + _as_float(anchor)) - anchor)
        magnitude = min(subnormal if size < least_normal else normal, int32(overflow))
        out[i] = magnitude | _shift_right(bits, 31) & (int32(sign_bit) if magnitude else zero_sign)
    return top > INFINITY


@inline
def _window(values: Array, start: int, length: int) -> Array:
    start %= values.size
    return values[start : start + length]


@kernel
def binary(operation: int, a: Array, b: Array, out: Array) -> bool:
    """Float32 arithmetic; the shorter operand repeats. Returns whether any result is a NaN."""
    length = min(a.size, b.size)
    top: Any = int32(0)
    for start in range(0, out.size, length):
        x, y, z = _window(a, start, length), _window(b, start, length), _window(out, start, length)
        if operation == ADD:
            for i in range(length):
                z[i] = result = x[i] + y[i]
                top = max(top, _size(result))
        elif operation == SUBTRACT:
            for i in range(length):
                z[i] = result = x[i] - y[i]
                top = max(top, _size(result))
        elif operation == MULTIPLY:
            for i in range(length):
                z[i] = result = x[i] * y[i]
                top = max(top, _size(result))
        else:
            for i in range(length):
                z[i] = result = x[i] / y[i]
                top = max(top, _size(result))
    return top > INFINITY


@kernel
def fma(a: Array, b: Array, c: Array, out: Array) -> bool:
    """As `binary`, with one rounding of a * b + c, in float32 or float64."""
    length = min(a.size, b.size, c.size)
    nans = False
    for start in range(0, out.size, length):
        x, y, z = _window(a, start, length), _window(b, start, length), _window(c, start, length)
        results = _window(out, start, length)
        for i in range(length):
            results[i] = result = fused(x[i], y[i], z[i])
            nans |= result != result
    return nans


@kernel
def fma_to_odd(a: Array, b: Array, c: Array, out: Array) -> bool:
    """As `fma`, in float32, but rounded to odd, so that a narrower format can round it again."""
    length = min(a.size, b.size, c.size)
    top: Any = int32(0)
    for start in range(0, out.size, length):
        x, y, z = _window(a, start, length), _window(b, start, length), _window(c, start, length)
        results = _window(out, start, length)
        for i in range(length):
            product, addend = np.float64(x[i]) * y[i], np.float64(z[i])
            total = product + addend
            part = total - product
            nearest = float32(total)
            error = (total - nearest) + ((product - (total - part)) + (addend - part))  # Knuth's two-sum
            inexact = (error != 0) & (_size(nearest) < INFINITY)
            results[i] = _as_float(_as_bits(nearest) - (inexact & (error * nearest < 0)) | inexact)
            top = max(top, _size(nearest))
    return top > INFINITY


@kernel
def flush(values: Array, out: Array) -> bool:
    """Float32 subnormals become zeros of the same sign. Returns whether any value is as small as a normal can be."""
    borderline = False
    for i in range(values.size):
        bits = _as_bits(values[i])
        out[i] = _as_float(bits if bits & INFINITY else bits & ~MAGNITUDE)
        borderline |= _size(values[i]) == int32(1 << FRACTION_BITS)
    return borderline


@kernel
def polynomial(values: Array, coefficients: Array) -> Array:
    """In float64, by Horner's rule. The constant term is first."""
    out = np.zeros(values.size)
    for start in range(0, values.size, _CACHED):
        part, totals = values[start : start + _CACHED], out[start : start + _CACHED]
        for coefficient in coefficients[::-1]:
            for i in range(part.size):
                totals[i] = totals[i] * part[i] + coefficient
    return out


@kernel
def settle_nans(a: Array, b: Array, out: Array, default: int, quiet_bit: int) -> None:
    """On the bits of what `binary` took and gave: a NaN becomes the first NaN operand, quieted, or the default."""
    length = min(a.size, b.size)
    for start in range(0, out.size, length):
        x, y, z = _window(a, start, length), _window(b, start, length), _window(out, start, length)
        for i in range(length):
            second = y[i] | quiet_bit if y[i] & MAGNITUDE > INFINITY else default
            first = x[i] | quiet_bit if x[i] & MAGNITUDE > INFINITY else second
            z[i] = first if z[i] & MAGNITUDE > INFINITY else z[i]
