"""Float arithmetic whose bits depend on the operands alone, never on an array's shape or on the host.

Operands share a dtype and broadcast against each other. Each result is rounded once, to that dtype. A NaN result is
the first NaN operand, made quiet, or else the format's own NaN. The formats below f32 are computed in f32, which has
more than twice their precision, so that rounding a sum, product, quotient or root again does no harm.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from simgpu.numerics import loops
from simgpu.numerics.convert import SMALL, convert, widen
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.numerics.formats import F32, FORMATS, Specials
from simgpu.numerics.rounding import Rounding, to_odd

Shape = tuple[int, ...]

_LOOPS = {np.add: loops.ADD, np.subtract: loops.SUBTRACT, np.multiply: loops.MULTIPLY, np.divide: loops.DIVIDE}
_SHORTEST_RUN = 512  # a compiled loop restarts each time that an operand repeats, which must be seldom to pay


def add(a: Array, b: Array) -> Array:
    return _binary(np.add, a, b)


def subtract(a: Array, b: Array) -> Array:
    return _binary(np.subtract, a, b)


def multiply(a: Array, b: Array) -> Array:
    return _binary(np.multiply, a, b)


def divide(a: Array, b: Array) -> Array:
    return _binary(np.divide, a, b)


def remainder(a: Array, b: Array) -> Array:
    """With the sign of `a`, as C's fmod."""
    return apply(np.fmod, a, b)


def sqrt(values: Array) -> Array:
    return apply(np.sqrt, values)


def fma(a: Array, b: Array, c: Array) -> Array:
    """Zero times infinity gives the format's own NaN, even if c is another."""
    if a.itemsize < 4:
        return convert(_ternary(loops.fma_to_odd, widen(a), widen(b), widen(c)), a.dtype)
    return _ternary(loops.fma, a, b, c)


@np.errstate(all="ignore")
def apply(function: Callable[..., Array], *operands: Array) -> Array:
    """For a NumPy function that is exact or correctly rounded in float32 and float64."""
    wide = [widen(operand) for operand in operands]
    return convert(_settle_nans(np.asarray(function(*wide)), *wide), operands[0].dtype)


@np.errstate(all="ignore")
def approximate(function: Callable[..., Array], *operands: Array) -> Array:
    """For a function of float64, whose result is rounded again."""
    wide = [convert(operand, np.float64) for operand in operands]
    return convert(_settle_nans(np.asarray(function(*wide)), *wide), operands[0].dtype)


@np.errstate(all="ignore")
def rounded(operation: Callable[..., Array], rounding: Rounding, *operands: Array) -> Array:
    """`add`, `subtract`, `multiply`, `divide` or `fma` in any rounding mode."""
    a, b, dtype = operands[0], operands[1], operands[0].dtype
    if dtype.itemsize == 8:
        result = _round_f64(operation, rounding, operands)
    elif operation is multiply or operation is divide:
        result = convert(operation(convert(a, np.float64), convert(b, np.float64)), dtype, rounding)
    elif operation is fma:
        result = convert(fma_to_odd(a, b, operands[2]), dtype, rounding)
    else:
        one = convert(np.array(1.0 if operation is add else -1.0), dtype)
        result = convert(fma_to_odd(b, one, a), dtype, rounding)
    wide = [widen(operand) for operand in operands]
    nearest = operation(*wide)
    if rounding is Rounding.DOWNWARD and operation in (add, subtract, fma):
        # Only here is an exact zero -0 unless both terms are +0, which is the usual rule seen in a mirror.
        mirrored = [operand if operation is fma and i == 1 else -operand for i, operand in enumerate(wide)]
        result = np.where(widen(result) == 0, convert(-operation(*mirrored) * 0, dtype), result)
    return np.where(np.isnan(nearest), convert(nearest, dtype), result)


def maximum(a: Array, b: Array) -> Array:
    """A NaN wins, and +0 is above -0."""
    return _extreme(np.maximum, np.bitwise_and, a, b, skip_nans=False)


def minimum(a: Array, b: Array) -> Array:
    return _extreme(np.minimum, np.bitwise_or, a, b, skip_nans=False)


def maximum_number(a: Array, b: Array) -> Array:
    """A NaN loses, and +0 is above -0."""
    return _extreme(np.maximum, np.bitwise_and, a, b, skip_nans=True)


def minimum_number(a: Array, b: Array) -> Array:
    return _extreme(np.minimum, np.bitwise_or, a, b, skip_nans=True)


def negate(values: Array) -> Array:
    return _with_sign(values, ~bits_of(values))


def absolute(values: Array) -> Array:
    return _with_sign(values, 0)


def copy_sign(values: Array, signs: Array) -> Array:
    return _with_sign(values, bits_of(signs))


def is_nan(values: Array) -> Array:
    return np.isnan(widen(values))


def is_signalling(values: Array) -> Array:
    return is_nan(values) & (bits_of(values) & FORMATS[values.dtype].quiet_bit == 0)


def is_normal(values: Array) -> Array:
    wide = widen(values)
    return np.isfinite(wide) & (np.abs(wide) >= 2.0 ** FORMATS[values.dtype].least_exponent)


def round_half_away(values: Array) -> Array:
    """For `apply`. Adding a half first would round twice."""
    whole = np.trunc(values)
    return np.copysign(np.abs(whole) + (np.abs(values - whole) >= 0.5), values)


def flush(values: Array) -> Array:
    """Subnormals become zeros of the same sign."""
    return _flush(values)[0]


def flush_product(result: Array, product: Callable[..., Array], operands: Sequence[Array], flushes: bool) -> Array:
    """Also flushes a product, or a fused one, that only the coarseness of the subnormals rounded up to a normal.

    Twice that product is rounded with all its bits, and so tells. `flushes` is whether the operands were flushed.
    """
    result, is_borderline = _flush(result)
    if not is_borderline:
        return result
    a, b, *addends = map(flush, operands) if flushes else operands
    doubled = product(add(a, a), b, *(add(c, c) for c in addends))
    is_tiny = np.abs(widen(doubled)) < 2.0 ** (FORMATS[result.dtype].least_exponent + 1)
    return np.where(is_tiny, copy_sign(np.zeros_like(result), result), result)


def _flush(values: Array) -> tuple[Array, bool]:
    """Also whether any value is as small as a normal can be."""
    format = FORMATS[values.dtype]
    if format is F32 and values.size > SMALL:
        out = np.empty(values.shape, np.float32)
        return out, loops.flush(loops.flat(values), out.ravel())
    codes, least = bits_of(values), 1 << format.fraction_bits
    magnitude = codes & format.magnitude_mask
    zeros = 0 if format.specials is Specials.UNSIGNED_ZERO else codes & format.sign_bit
    flushed = np.where((magnitude > 0) & (magnitude < least), zeros, codes).view(values.dtype)
    return flushed, bool((magnitude == least).any())


def _binary(ufunc: Any, a: Array, b: Array) -> Array:
    if a.itemsize < 4:
        return convert(_binary(ufunc, widen(a), widen(b)), a.dtype)
    if a.itemsize == 8 or (a.size <= SMALL and b.size <= SMALL):
        with np.errstate(all="ignore"):
            return _settle_nans(np.asarray(ufunc(a, b)), a, b)
    shape, (run_a, run_b) = _runs(a.shape, b.shape)
    out = np.empty(shape, a.dtype)
    x, y, format = _run(a, run_a), _run(b, run_b), FORMATS[a.dtype]
    if loops.binary(_LOOPS[ufunc], x, y, out.ravel()):
        loops.settle_nans(bits_of(x), bits_of(y), bits_of(out.ravel()), format.nan, format.quiet_bit)
    return out


def _ternary(loop: Callable[..., bool], a: Array, b: Array, c: Array) -> Array:
    shape, runs = _runs(a.shape, b.shape, c.shape)
    out = np.empty(shape, a.dtype)
    if not loop(*map(_run, (a, b, c), runs), out.ravel()):
        return out
    with np.errstate(all="ignore"):
        return _settle_nans(out, a, b, np.where(np.isnan(a * b), a.dtype.type(0), c))


@lru_cache(maxsize=4096)
def _runs(*shapes: Shape) -> tuple[Shape, tuple[Shape, ...]]:
    """The shape of the result, and what to widen each operand to so that broadcasting it is just repeating it."""
    whole = np.broadcast_shapes(*shapes)

    def run(shape: Shape) -> Shape:
        shape = (1,) * (len(whole) - len(shape)) + shape
        repeated = 0
        while repeated < len(whole) and shape[repeated] == 1 and math.prod(whole[repeated + 1 :]) >= _SHORTEST_RUN:
            repeated += 1
        return shape[:repeated] + whole[repeated:]

    return whole, tuple(map(run, shapes))


def _run(values: Array, shape: Shape) -> Array:
    if values.shape != shape:
        values = values.reshape((1,) * (len(shape) - values.ndim) + values.shape)
        for axis in reversed(range(len(shape))):
            if values.shape[axis] != shape[axis]:
                values = values.repeat(shape[axis], axis)
    return loops.flat(values)


def _settle_nans(result: Array, *operands: Array) -> Array:
    """Overwrites the NaNs of a fresh result, whose bits were the host's choice."""
    nans = np.isnan(result)
    if nans.any():
        format = FORMATS[result.dtype]
        codes = np.array(format.nan, format.code_dtype)
        for operand in reversed(operands):
            there = np.broadcast_to(operand, result.shape)[nans]
            codes = np.where(np.isnan(there), bits_of(there) | format.quiet_bit, codes)
        bits_of(result)[nans] = codes
    return result


@np.errstate(all="ignore")
def fma_to_odd(a: Array, b: Array, c: Array) -> Array:
    """In float64, of f32 and below, whose products are exact there. Knuth's two-sum finds what the addition loses."""
    x, y, z = (convert(operand, np.float64) for operand in (a, b, c))
    product = x * y
    total = np.asarray(product + z)
    part = total - product
    error = (product - (total - part)) + (z - part)
    return _settle_nans(to_odd(total, error), x, y, np.where(np.isnan(product), 0, z))


def _round_f64(operation: Callable[..., Array], rounding: Rounding, operands: tuple[Array, ...]) -> Array:
    """There is no wider float to lean on, so each nearest result is held against the exact rational."""
    exactly: dict[Callable[..., Array], Callable[..., Fraction]] = {
        add: lambda a, b: a + b,
        subtract: lambda a, b: a - b,
        multiply: lambda a, b: a * b,
        divide: lambda a, b: a / b,
        fma: lambda a, b, c: a * b + c,
    }

    def correct(nearest: float, *values: float) -> float:
        if not all(map(math.isfinite, values)) or (operation is divide and values[1] == 0):
            return nearest
        exact = exactly[operation](*map(Fraction, values))
        if exact == nearest:
            return nearest
        low, high = sorted((nearest, math.nextafter(nearest, math.inf if exact > nearest else -math.inf)))
        inner, outer = (low, high) if exact > 0 else (high, low)
        if rounding is Rounding.NEAREST_AWAY:
            return outer if math.isfinite(outer) and 2 * exact == Fraction(low) + Fraction(high) else nearest
        return {Rounding.DOWNWARD: low, Rounding.UPWARD: high, Rounding.TOWARD_ZERO: inner}.get(rounding, nearest)

    return np.asarray(np.frompyfunc(correct, len(operands) + 1, 1)(operation(*operands), *operands), np.float64)


@np.errstate(all="ignore")
def _extreme(pick: np.ufunc, merge_zeros: np.ufunc, a: Array, b: Array, skip_nans: bool) -> Array:
    x, y = widen(a), widen(b)
    result = np.asarray(pick(x, y))
    merge_zeros(bits_of(x), bits_of(y), out=bits_of(result), where=x == y)
    if np.isnan(result).any():
        if skip_nans:
            result = np.where(np.isnan(x), y, np.where(np.isnan(y), x, result))
        result = _settle_nans(result, x, y)
    return convert(result, a.dtype)


def _with_sign(values: Array, signs: Array | int) -> Array:
    """Changes the sign bit alone, of a NaN too. Where -0 is the NaN, neither it nor zero has a sign."""
    format = FORMATS[values.dtype]
    codes = bits_of(values)
    magnitude = codes & format.magnitude_mask
    result = magnitude | signs & format.sign_bit
    if format.specials is Specials.UNSIGNED_ZERO:
        result = np.where(magnitude == 0, codes, result)
    return np.asarray(result).view(values.dtype)
