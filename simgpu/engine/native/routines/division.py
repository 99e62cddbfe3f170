"""Formulas for the steps of a division in f32. `numerics.division` is their twin."""

from simgpu.engine.native.routines.elementwise import Usually
from simgpu.engine.native.routines.nans import settled, settled_sum
from simgpu.numerics import formats
from simgpu.numerics.division import LIMITS
from simgpu.numerics.simd import F32, F64, I64, Value, maximum, minimum, where

_FORMAT = formats.F32
_STEP, _FAR, _TINY = LIMITS[_FORMAT]
_HUGE = 2 * _FORMAT.bias - 1
_ENOUGH = 4 * _FORMAT.bias  # a power of two that takes any value out of range


def prescale(value: Value, d: Value, n: Value) -> Usually:
    below, above = _exponent(d), _exponent(n)
    is_huge, is_small, is_large = below >= _HUGE, above - below <= -_FAR, above - below >= _FAR

    def carefully() -> Value:
        is_d, step, none = value.bits.equals(d.bits), below.like(_STEP), below.like(0)
        power = where(above <= _TINY, step, none)
        power = where(is_small, where(is_d, none, step), power)
        power = where(is_huge, where(is_small & ~is_d, none, 0 - step), power)
        power = where(below.equals(0), step, power)
        power = where(is_large, where(is_d, step, none), power)
        invalid = below.like(_FORMAT.nan).view(F32)
        return where(d.equals(0) | n.equals(0), invalid, settled(scaled(value, power), value))

    return Usually(
        value, is_huge | is_small | is_large | below.equals(0) | (above <= _TINY) | value.is_nan(), carefully
    )


def needs_postscale(d: Value, n: Value) -> Value:
    return ~(_exponent(n) - _exponent(d) + (_FAR - 1)).below(2 * _FAR - 1)


def fma_and_postscale(a: Value, b: Value, c: Value, flag: Value) -> Usually:
    result = a.call("fma", b, c)

    def carefully() -> Value:
        total = fma_to_odd(a, b, c)
        is_scaled = flag & a.is_finite() & b.is_finite() & c.is_finite() & total.differs(0)
        total = total * where(_exponent(c) > _FORMAT.bias, 2.0**_STEP, total.like(2.0**-_STEP))
        return where(is_scaled, total.to(F32), settled_sum(result, a, b, c))

    return Usually(result, flag | result.is_nan(), carefully)


def fix_up(quotient: Value, d: Value, n: Value) -> Usually:
    sign = (d.bits ^ n.bits) & _FORMAT.sign_bit
    underflows = _exponent(n) - _exponent(d) < -_FORMAT.bias - _FORMAT.fraction_bits
    is_special = _is_special(d) | _is_special(n)

    def carefully() -> Value:
        size = where(underflows, 0, abs(quotient).bits.call("umin", _FORMAT.overflow))
        return where(is_special, settled(n / d, n, d), (size | sign).view(F32))

    return Usually((abs(quotient).bits | sign).view(F32), is_special | underflows | quotient.is_nan(), carefully)


def scaled(value: Value, power: Value) -> Value:
    """Times 2 to any power, rounded once."""
    power = maximum(minimum(power, _ENOUGH), -_ENOUGH).to(I64)
    return (value.to(F64) * (power + formats.F64.bias << formats.F64.fraction_bits).view(F64)).to(F32)


def fma_to_odd(a: Value, b: Value, c: Value) -> Value:
    """In f64, where the product is exact. Knuth's two-sum finds what the addition loses."""
    product, addend = a.to(F64) * b.to(F64), c.to(F64)
    total = product + addend
    part = total - product
    return to_odd(total, (product - (total - part)) + (addend - part))


def to_odd(nearest: Value, error: Value) -> Value:
    overshot = ((error < 0) ^ (nearest.bits < 0)).to(nearest.bits.element)
    return where(error.differs(0) & nearest.is_finite(), (nearest.bits + overshot | 1).view(nearest.element), nearest)


def _exponent(value: Value) -> Value:
    return abs(value).bits >> _FORMAT.fraction_bits


def _is_special(value: Value) -> Value:
    """A zero, an infinity or a NaN."""
    return ~(abs(value).bits - 1).below(_FORMAT.overflow - 1)
