"""The hot loops of conversions and arithmetic. Each takes `flat` arrays, so that it is compiled just once."""

import math
from typing import Any

import numpy as np
from numba.extending import intrinsic
from numpy import float32, int32

from simgpu.numerics.dtypes import Array
from simgpu.numerics.jit import inline, kernel

ADD, SUBTRACT, MULTIPLY, DIVIDE = range(4)

# The fields of an f32. Integers are narrowed at every step, or Numba would compute in 64 bits, at half the speed.
FRACTION_BITS = 23
BIAS = 127
MAGNITUDE = 0x7FFFFFFF
INFINITY = 0x7F800000
QUIET = 0x00400000


def flat(values: Array, dtype: Any = None) -> Array:
    """A contiguous, read-only vector of the same elements, or of their bits as `dtype`."""
    vector = values.ravel() if dtype is None else values.ravel().view(dtype)
    vector.setflags(write=False)
    return vector


@intrinsic
def _fused(context: Any, a: Any, b: Any, c: Any) -> Any:
    return a(a, b, c), lambda context, builder, signature, operands: builder.fma(*operands)


@inline
def _as_float(bits: Any) -> Any:
    return int32(bits).view(float32)


@inline
def _as_bits(value: Any) -> Any:
    return float32(value).view(int32)


@kernel
def widen_f16(codes: Array, out: Array) -> None:
    """From int16 codes to float32. No subnormal f32 is computed with: some CPUs take a hundred times as long."""
    rebias = (BIAS - 15) << FRACTION_BITS
    least_normal = rebias + (1 << FRACTION_BITS)
    for i in range(codes.size):
        code = int32(codes[i])
        moved = int32((code & 0x7FFF) << 13)
        normal = int32(moved + rebias)
        subnormal = _as_bits(_as_float(moved + least_normal) - _as_float(least_normal))
        special = int32(moved | INFINITY | (QUIET if moved > 0x7C00 << 13 else 0))
        magnitude = subnormal if moved < 1 << FRACTION_BITS else normal if moved < 0x7C00 << 13 else special
        out[i] = _as_float(magnitude | code & ~MAGNITUDE)


@kernel
def narrow(
    values: Array, out: Array, fraction_bits: int, bias: int, sign_bit: int, overflow: int, signed_zero: bool
) -> bool:
    """From float32 to uint16 codes, to nearest even. Returns whether there is a NaN, whose code is left to do."""
    dropped = int32(FRACTION_BITS - fraction_bits) & 31
    least_normal = int32(BIAS - bias + 1 << FRACTION_BITS)
    offset = int32((1 << dropped - 1) - 1 - (BIAS - bias << FRACTION_BITS))
    # Adding this power of two, whose spacing is that of the result's subnormals, has the CPU round to them.
    anchor = int32(least_normal + (dropped << FRACTION_BITS))
    zero_sign = int32(sign_bit if signed_zero else 0)
    nans = False
    for i in range(values.size):
        bits = _as_bits(values[i])
        size = int32(bits & MAGNITUDE)
        nans |= size > INFINITY
        normal = int32(int32(size + offset + (int32(size >> dropped) & 1)) >> dropped)
        subnormal = int32(_as_bits(_as_float(size) + _as_float(anchor)) - anchor)
        magnitude = min(subnormal if size < least_normal else normal, int32(overflow))
        out[i] = magnitude | int32(bits >> 31) & (int32(sign_bit) if magnitude else zero_sign)
    return nans


@inline
def _window(values: Array, start: int, length: int) -> Array:
    start %= values.size
    return values[start : start + length]


@kernel
def binary(operation: int, a: Array, b: Array, out: Array) -> bool:
    """Float32 arithmetic; the shorter operand repeats. Returns whether any result is a NaN."""
    length = min(a.size, b.size)
    nans = False
    for start in range(0, out.size, length):
        x, y, z = _window(a, start, length), _window(b, start, length), _window(out, start, length)
        if operation == ADD:
            for i in range(length):
                z[i] = result = x[i] + y[i]
                nans |= result != result
        elif operation == SUBTRACT:
            for i in range(length):
                z[i] = result = x[i] - y[i]
                nans |= result != result
        elif operation == MULTIPLY:
            for i in range(length):
                z[i] = result = x[i] * y[i]
                nans |= result != result
        else:
            for i in range(length):
                z[i] = result = x[i] / y[i]
                nans |= result != result
    return nans


@kernel
def fma(a: Array, b: Array, c: Array, out: Array) -> bool:
    """As `binary`, with one rounding of a * b + c, in float32 or float64."""
    length = min(a.size, b.size, c.size)
    nans = False
    for start in range(0, out.size, length):
        x, y, z = _window(a, start, length), _window(b, start, length), _window(c, start, length)
        results = _window(out, start, length)
        for i in range(length):
            results[i] = result = _fused(x[i], y[i], z[i])
            nans |= result != result
    return nans


@kernel
def flush(values: Array, out: Array) -> None:
    """Float32 subnormals become zeros of the same sign."""
    for i in range(values.size):
        bits = _as_bits(values[i])
        out[i] = _as_float(bits if bits & INFINITY else bits & ~MAGNITUDE)


@kernel
def error_function(values: Array, complement: bool) -> Array:
    """In float64. NumPy has none."""
    out = np.empty(values.size)
    for i in range(values.size):
        out[i] = math.erfc(values[i]) if complement else math.erf(values[i])
    return out
