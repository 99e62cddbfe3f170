"""The settings under which a float step runs: how it rounds, flushes subnormals, overflows and passes NaNs on."""

from typing import NamedTuple

import numpy as np

from simgpu.numerics import arithmetic
from simgpu.numerics.convert import widen
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.numerics.formats import FORMATS
from simgpu.numerics.rounding import Rounding
from simgpu.program.opcodes import Compute


class Flushing(NamedTuple):
    """Whether subnormal results and operands become zeros of the same sign."""

    results: bool = False
    operands: bool = False


class Nans(NamedTuple):
    """What becomes of NaN operands. The defaults are IEEE 754-2019's, which gfx12 follows."""

    stay_signalling: bool = False
    signalling_wins: bool = False  # over a number, in `FMINNUM` and `FMAXNUM`
    last_wins: bool = False  # of two NaNs, likewise


class FloatMode(NamedTuple):
    rounding: Rounding = Rounding.NEAREST_EVEN
    flushing: Flushing = Flushing()
    saturating: bool = False  # a finite value that overflows f16 stops at the largest one
    nans: Nans = Nans()


IEEE = FloatMode()


def flushed(function: Compute, mode: Flushing, *, is_product: bool = False) -> Compute:
    """A product, or a fused one, is subnormal if it would be with no limit on its exponent."""

    def reading(*operands: Array) -> Array:
        return function(*[arithmetic.flush(each) if _is_float(each) else each for each in operands])

    unflushed = reading if mode.operands else function
    if not mode.results:
        return unflushed
    if is_product:
        return lambda *operands: arithmetic.flush_product(unflushed(*operands), function, operands, mode.operands)
    return lambda *operands: arithmetic.flush(unflushed(*operands))


def saturating(function: Compute, has_pole: bool) -> Compute:
    """A true infinity stays one: it comes from an infinite operand or, at a pole, from a last operand of zero."""

    def compute(*operands: Array) -> Array:
        result, floats = function(*operands), [widen(each) for each in operands if _is_float(each)]
        overflowed = np.isinf(result) & (floats[-1] != 0 if has_pole and floats else True)
        for operand in floats:
            overflowed = overflowed & np.isfinite(operand)
        return np.where(overflowed, np.copysign(np.finfo(np.float16).max, result), result)

    return compute


def unquieted(function: Compute) -> Compute:
    """Where the first NaN among the operands is signalling, so is the result."""

    def compute(*operands: Array) -> Array:
        result = function(*operands)
        nans = arithmetic.is_nan(result)
        if not nans.any():
            return result
        signalling: np.bool_ | Array = np.False_
        for operand in filter(_is_float, reversed(operands)):
            signalling = np.where(arithmetic.is_nan(operand), arithmetic.is_signalling(operand), signalling)
        format, codes = FORMATS[result.dtype], bits_of(result)
        has_payload = codes & format.quiet_bit - 1 != 0  # unlike the NaN that an invalid operation makes
        return np.where(nans & signalling & has_payload, codes ^ format.quiet_bit, codes).view(result.dtype)

    return compute


def choosing(function: Compute, rules: Nans) -> Compute:
    """The lesser or the greater of two numbers, under those rules."""

    def compute(a: Array, b: Array) -> Array:
        result, first, second = function(a, b), arithmetic.is_nan(a), arithmetic.is_nan(b)
        if not (first.any() or second.any()):
            return result
        codes = np.where(first & second, bits_of(b if rules.last_wins else a), bits_of(result))
        for operand in (b, a) if rules.signalling_wins else ():
            codes = np.where(arithmetic.is_signalling(operand), bits_of(operand) | FORMATS[a.dtype].quiet_bit, codes)
        return codes.view(a.dtype)

    return compute


def _is_float(values: Array) -> bool:
    return values.dtype.kind not in "uib"
