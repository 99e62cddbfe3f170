"""Gives NaN results the GPU's bits in place of the host's."""

from simgpu.numerics import formats
from simgpu.numerics.simd import F64, Value, where


def settled(result: Value, *operands: Value) -> Value:
    """A NaN becomes the first NaN operand, made quiet, or else the format's own."""
    format = formats.F64 if result.element == F64 else formats.F32
    nan = result.bits.like(format.nan)
    for operand in reversed(operands):
        nan = where(operand.is_nan(), operand.bits | format.quiet_bit, nan)
    return where(result.is_nan(), nan, result.bits).view(result.element)


def settled_sum(result: Value, a: Value, b: Value, c: Value) -> Value:
    """Of a * b + c. Zero times infinity gives the format's own NaN, even if c is another."""
    return settled(result, a, b, where((a * b).is_nan(), 0, c))
