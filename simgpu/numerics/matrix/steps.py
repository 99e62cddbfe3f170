"""How each generation adds one step of products to the accumulator, for a vector of outputs at a time.

An exponent e is carried as the float 2^e, its *power*, and minus infinity as 0. Products are exact: in f32 where the
formats allow, otherwise in f64. Sums of aligned terms are exact in f64. So the only roundings are those written here.
A 16-bit accumulator is carried as the f32 of the same value.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from math import inf
from operator import add, or_
from typing import NamedTuple

from simgpu.numerics.matrix.simd import BIAS, F32, F64, FRACTION_BITS, I32, I64, Value, maximum, minimum, rarely, where

LEAST_NORMAL = 2.0**-126  # of f32 and bf16
LEAST_NORMAL_F16 = 2.0**-14
DEFAULT_NAN = 0xFFC00000
# What RDNA gives for a NaN among A and B, by accumulator: 0xfe3d and 0xfffd are widened to f32.
_OPERAND_NAN = {"f32": 0xFFC00A3D, "f16": 0xFFC7A000, "bf16": 0xFFFD0000}


class Recipe(NamedTuple):
    """All that a compiled loop depends on. The first six fields are those of `machine.matrix.Arithmetic`."""

    model: str
    step: int
    group: int
    interleaved: bool
    fraction_bits: int
    drops_far_c: bool
    input_bytes: int
    wide: bool  # products need f64
    accumulator: str
    scaled: bool
    clamp: bool


class Factor(NamedTuple):
    value: Value
    power: Value


@dataclass
class Step:
    recipe: Recipe
    factors: Callable[[int], tuple[Factor, Factor]]  # of A and B, by k
    scale: Value | None  # the product of the block scales, in f64
    unusual: Value  # a scalar: some product of the tile may be infinite or NaN
    first: Value  # a scalar: an instruction starts here

    def products(self, ks: Iterable[int] | None = None) -> list[Value]:
        return [a.value * b.value for a, b in map(self.factors, range(self.recipe.step) if ks is None else ks)]

    def largest_power(self, ks: Iterable[int]) -> Value:
        """A product's exponent is the sum of its factors', not renormalised."""
        return reduce(maximum, [a.power * b.power for a, b in map(self.factors, ks)])

    def groups(self) -> list[range]:
        step, size = self.recipe.step, self.recipe.group
        if self.recipe.interleaved:
            return [range(first, step, step // size) for first in range(step // size)]
        return [range(first, first + size) for first in range(0, step, size)]


def fma(step: Step, c: Value) -> Value:
    a, b = step.factors(0)
    return a.value.call("fma", b.value, c)


def integer(step: Step, c: Value) -> Value:
    total = _sum(step.products())
    return c.call("sadd.sat", total) if step.recipe.clamp else c + total


def exact(step: Step, c: Value) -> Value:
    """gfx908: the exact sum, rounded once."""
    terms = [term.to(F64) for term in (*step.products(), c)]
    total, lost = terms[0], []
    for term in terms[1:]:
        total, error = _two_sum(total, term)
        lost.append(error.differs(0))
    summed = rarely(reduce(or_, lost).any(), lambda: where(total.is_finite(), _sum_to_odd(terms), total), total)
    return (summed + 0).to(F32)


def pairwise(step: Step, c: Value) -> Value:
    """gfx90a: a tree of f32 operations that flush subnormals."""
    terms = step.products()
    # Products of f16, and their sums, are never subnormal; but one loop serves bf16 too.
    terms = [_flush(term) for term in terms]
    while len(terms) > 1:
        terms = [_flush(left + right) for left, right in zip(terms[::2], terms[1::2])]
    return _flush(where(step.first, _flush(c) + 0, c) + terms[0])


def aligned(step: Step, c: Value) -> Value:
    """gfx942 and gfx950: products are cut 24 or 13 bits below the largest, and c 24 bits below the larger of both."""
    kept = step.recipe.fraction_bits
    power, total = _group_sum(step, step.groups()[0], kept)
    if step.recipe.group < step.recipe.step:
        total = total << (24 - kept)
        for group in step.groups()[1:]:
            own, part = _group_sum(step, group, kept)
            larger = maximum(power, own)
            power, total = larger, _realign(total, power, larger) + _realign(part << (24 - kept), own, larger)
    power, addend = power.to(F64), c.to(F64)
    if step.scale:
        power = power * step.scale
    c_power = maximum(power_of(addend), LEAST_NORMAL)
    top = maximum(power, c_power)
    c_units = _floor(addend * _reciprocal(top, 24))
    if step.recipe.drops_far_c:
        c_units = where(c_power < top * 2.0**-25, 0, c_units)
    units = _floor(total.to(F64) * (power * _reciprocal(top, 8))) + c_units * 2.0**8
    x = units * _scaled(top, -32)
    last = maximum(power_of(x), LEAST_NORMAL)
    result = (_floor(x * _reciprocal(last, 31)) * _scaled(last, -31)).to(F32) + 0

    def with_specials() -> Value:
        products = [term.to(F64) for term in step.products()]
        total = _sum([where(abs(term) >= 2.0**128, term * inf, term) for term in products])
        total = (total * step.scale if step.scale else total) + addend
        return where(total.is_finite(), result, total.to(F32))

    return rarely(step.unusual, with_specials, where(c.is_finite(), result, c))


def rdna3(step: Step, c: Value) -> Value:
    """gfx11: magnitudes are cut, and a product whose sign is not c's is negated in ones' complement."""
    addend = (c if step.recipe.accumulator == "f16" else _flush(c)).to(F64)
    unit = _common_unit(step, step.largest_power(range(2)).to(F64), addend)
    signed_unit = unit.call("copysign", addend)
    per_unit = _reciprocal(unit, 0).call("copysign", addend)
    units = (addend * per_unit).call("trunc") - 1
    for product in step.products():
        term = product.to(F64) * per_unit
        units = units + (term.call("trunc") + term.like(0.5).call("copysign", term))  # with the -1 above: 0 or -1 each
    x = units * signed_unit
    if step.recipe.accumulator != "f16":
        # Below this, rounding to 24 bits with no limit on the exponent stays under the least normal.
        x = where(abs(x) < LEAST_NORMAL * (1 - 2.0**-25), 0, x)
    return _with_rdna_specials(step, c, _narrow(x, step.recipe.accumulator))


def rdna4(step: Step, c: Value) -> Value:
    """gfx12: two groups, each floored 24 bits below its largest product, then floored again to meet c."""
    groups = [_group_sum(step, group, 24, floor=True) for group in step.groups()]
    powers, addend = [power.to(F64) for power, _ in groups], c.to(F64)
    unit = _common_unit(step, maximum(*powers), addend)
    vanishes = (abs(addend) < unit) & (unit > _least_normal(step))
    units = where(vanishes, 0, _floor(addend * _reciprocal(unit, 0)))
    for power, (_, total) in zip(powers, groups):
        units = units + _floor(total.to(F64) * (power * _reciprocal(unit, -24)))
    return _with_rdna_specials(step, c, _narrow(units * unit, step.recipe.accumulator))


MODELS = {model.__name__: model for model in (fma, integer, exact, pairwise, aligned, rdna3, rdna4)}


def power_of(x: Value) -> Value:
    """The power of two at or below |x|: 0 for zeros and subnormals, infinite for Inf and NaN."""
    return (x.bits & x.like(inf).bits).view(x.element)


def _scaled(power: Value, exponent: int) -> Value:
    return power * 2.0**exponent


def _reciprocal(power: Value, exponent: int) -> Value:
    """2^exponent / power. For a power of 0 it is some finite number, which will multiply nothing but zeros."""
    bits = power.bits
    return (bits.like((2 * BIAS[power.element] + exponent) << FRACTION_BITS[power.element]) - bits).view(power.element)


def _floor(x: Value) -> Value:
    return x.call("floor")


def _flush(x: Value) -> Value:
    return where(abs(x) < LEAST_NORMAL, x.like(0).call("copysign", x), x)


def _sum(terms: Sequence[Value]) -> Value:
    return reduce(add, terms)


def _group_sum(step: Step, group: range, kept: int, *, floor: bool = False) -> tuple[Value, Value]:
    """The largest power, and the sum of the products as whole multiples of 2^-kept of it."""
    power = step.largest_power(group)
    per_unit = _reciprocal(power, kept)
    terms = [product * per_unit for product in step.products(group)]
    if step.recipe.wide:
        return power, _sum([term.call("floor" if floor else "trunc") for term in terms])
    return power, _sum([(_floor(term) if floor else term).to(I32) for term in terms])


def _realign(total: Value, power: Value, larger: Value) -> Value:
    return total >> minimum((larger.bits - power.bits) >> FRACTION_BITS[F32], 31)


def _two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded sum and its exact error (Knuth)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _sum_to_odd(terms: Sequence[Value]) -> Value:
    """The exact sum, or else its odd neighbour in f64, which rounds to f32 as the exact sum would."""
    parts: list[Value] = []  # they sum to the terms so far and do not overlap, smallest first (Shewchuk)
    for term in terms:
        for index, part in enumerate(parts):
            term, parts[index] = _two_sum(term, part)
        parts.append(term)
    total = parts.pop()
    lost = total.like(0)
    for part in reversed(parts):  # the first error outweighs all the smaller parts
        total, error = _two_sum(total, where(lost.differs(0), 0, part))
        lost = lost + error
    overshot = ((total.bits ^ lost.bits) < 0).to(I64)
    return where(lost.differs(0), ((total.bits - overshot) | 1).view(F64), total)


def _least_normal(step: Step) -> float:
    return LEAST_NORMAL_F16 if step.recipe.accumulator == "f16" else LEAST_NORMAL


def _common_unit(step: Step, product_power: Value, c: Value) -> Value:
    """RDNA keeps 24 bits below the largest product, but no more than 26 below c."""
    return maximum(_scaled(product_power, -24), _scaled(maximum(power_of(c), _least_normal(step)), -26))


def _narrow(x: Value, accumulator: str) -> Value:
    """Nearest even to f32 or straight to f16, zeros being positive; bf16 is the upper half of the f32."""
    if accumulator == "f16":
        shifter = maximum(power_of(x), LEAST_NORMAL_F16) * (1.5 * 2.0**42)  # its last bit is f16's
        rounded = ((x + shifter) - shifter).to(F32)
        return rounded * 2.0**112 * 2.0**-112  # overflows from 2^16 on
    rounded = x.to(F32) + 0
    return (rounded.bits & -(1 << 16)).view(F32) if accumulator == "bf16" else rounded


def _with_rdna_specials(step: Step, c: Value, finite_result: Value) -> Value:
    """A NaN c passes through; it is made quiet when the accumulator is stored."""
    usual = where(c.is_finite(), finite_result, c)

    def with_specials() -> Value:
        operand_nan = c.bits.like(_OPERAND_NAN[step.recipe.accumulator]).view(F32)
        invalid = operand_nan if step.recipe.input_bytes == 1 else c.bits.like(DEFAULT_NAN).view(F32)
        products = _sum(step.products())
        total = products.to(F32) + c
        result = where(products.is_finite(), usual, where(total.is_nan(), invalid, total))
        result = where(c.is_nan() & ~products.is_nan(), c, result)
        nans = [factor.value.is_nan() for k in range(step.recipe.step) for factor in step.factors(k)]
        return where(reduce(or_, nans), operand_nan, result)

    return rarely(step.unusual, with_specials, usual)
