"""Integers of any width up to 64, held unsigned and zero-extended."""

from typing import Any

import numpy as np

from simgpu.numerics.dtypes import UNSIGNED, Array, integer_dtype

SIGNED: dict[int, np.dtype[Any]] = {size: np.dtype(f"i{size}") for size in UNSIGNED}


def unsigned(values: Array) -> Array:
    """The same values, in a dtype that has arithmetic: i1 as uint8."""
    return values.view(np.uint8) if values.dtype == np.bool_ else values


def signed(values: Array, width: int) -> Array:
    """The same bits, read as two's complement."""
    spare = 8 * values.itemsize - width
    if not spare:
        return values.view(SIGNED[values.itemsize])
    return (unsigned(values) << spare).view(SIGNED[values.itemsize]) >> spare


def wrap(values: Array, width: int) -> Array:
    """Any integers modulo 2^width, as values of that width are held."""
    if width == 8 * values.itemsize:
        return values.view(UNSIGNED[values.itemsize])
    if width == 1:
        return (values & 1).astype(np.bool_)
    held = values.astype(integer_dtype(width), copy=False)
    return held if width == 8 * held.itemsize else held & (1 << width) - 1


def greatest(values: Array) -> int:
    """`values.max()`, which costs several times as much on the small arrays that indices are."""
    return values.item(values.argmax())


def least(values: Array) -> int:
    return values.item(values.argmin())


def multiply_high(a: Array, b: Array, width: int, is_signed: bool) -> Array:
    """The upper half of the product of twice the width."""
    x, y = a.astype(np.uint64), b.astype(np.uint64)
    if width <= 32:
        high = x * y >> width
    else:
        (x1, x0), (y1, y0) = ((half >> 32, half & 0xFFFFFFFF) for half in (x, y))
        middle = x1 * y0 + (x0 * y0 >> 32)
        top = x1 * y1 + (middle >> 32) + (x0 * y1 + (middle & 0xFFFFFFFF) >> 32)
        high = top if width == 64 else top << 64 - width | x * y >> width
    if is_signed:
        high = high - (x >> width - 1) * y - (y >> width - 1) * x
    return wrap(high, width)


def product_overflows(a: Array, b: Array, width: int, is_signed: bool) -> Array:
    x, y = (signed(a, width), signed(b, width)) if is_signed else (unsigned(a), unsigned(b))
    if _reach(x) * _reach(y) < 1 << width - is_signed:  # as with nearly all index arithmetic
        return np.zeros((1,) * a.ndim, np.bool_)
    high = multiply_high(a, b, width, is_signed)
    if is_signed:
        return signed(high, width) != signed(wrap(x * y, width), width) >> width - 1
    return high != 0


def _reach(values: Array) -> int:
    return max(greatest(values), -least(values))


def divide_toward_zero(a: Array, b: Array) -> Array:
    """Of signed arrays."""
    return (a - np.fmod(a, b)) // b


def divide_upward(a: Array, b: Array) -> Array:
    quotient, remainder = np.divmod(a, b)
    return quotient + (remainder != 0)


def count_leading_zeros(values: Array, width: int) -> Array:
    smeared = unsigned(values)
    for step in range((width - 1).bit_length()):
        smeared = smeared | smeared >> (1 << step)
    return wrap(width - np.bitwise_count(smeared), width)


def count_trailing_zeros(values: Array, width: int) -> Array:
    bits = unsigned(values)
    return wrap(np.minimum(np.bitwise_count(~bits & bits - 1), width), width)


def power(base: Array, exponent: Array) -> Array:
    """Of signed arrays, wrapping. A negative exponent leaves only 1 and -1 standing."""
    magnitude = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (base != 1) & (base != -1), 0, magnitude)


def bit_field(values: Array, offsets: Array, lengths: Array, width: int, is_signed: bool) -> Array:
    """`lengths` bits from `offsets` up, extended to the width. Both wrap, as the hardware's do."""
    values, lengths = signed(values, width) if is_signed else values, lengths % width
    spare = ((width - lengths) % width).astype(values.dtype)
    field = values >> (offsets % width).astype(values.dtype) << spare >> spare
    return wrap(np.where(lengths == 0, 0, field), width)
