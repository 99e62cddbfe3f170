"""How each generation adds one step of products to the accumulator, for a vector of outputs at a time.

Aligned terms are summed as 32-bit integers, so the only roundings are those written here. Exponents carry f32's bias
of 127, and a 16-bit accumulator is carried as the f32 of the same value.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from math import inf
from operator import add, or_
from typing import NamedTuple

from simgpu.numerics.simd import F32, F64, I32, I64, Value, maximum, minimum, rarely, where

LEAST_NORMAL = 2.0**-126  # of f32 and bf16
LEAST_EXPONENT_F16 = 127 - 14
ZERO_EXPONENT = -4096  # stands for minus infinity: no sum with other exponents or scales is positive
SIGNIFICAND_BITS = 12  # below the point, so that a product has 24
_LARGEST = {"f16": 65504.0, "f32": (2 - 2**-23) * 2.0**127, "f64": (2 - 2**-52) * 2.0**1023}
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
    input: str  # a type's name, or "byte" for all that a table decodes
    accumulator: str
    scaled: bool
    clamp: bool  # each step saturates: integers by their modifier, and anything under FP16_OVFL

    @property
    def wide(self) -> bool:
        """Whether products can leave the range of f32."""
        return self.input in ("bf16", "xf32")


class Factor(NamedTuple):
    """An element of A or B. Unless it is an Inf or a NaN, it is `significand * 2^(exponent - 127 - 12)`."""

    value: Value
    exponent: Value  # that of a subnormal is its format's least
    short_exponent: Value  # the same in 16 bits, twice as many of which fit a register
    significand: Value  # signed
    magnitude: Value  # of the significand
    sign: Value  # all ones or all zeros


class Step(ABC):
    """What a model is given. Its code runs in a loop over the rows of a tile."""

    recipe: Recipe
    factors: Sequence[Sequence[Factor]]  # of A and B, by k
    scales: Sequence[Factor]
    c: Value
    first: Value  # a scalar: an instruction starts here

    @abstractmethod
    def hand_over(self, *values: Value) -> list[Value]:
        """Ends the loop and starts another, in which only these values and the step's own exist.

        A processor overlaps the trips of short loops, and so hides latencies that one long loop would wait out.
        """

    def products(self) -> list[Value]:
        return [a.value * b.value for a, b in self.factors]

    def exponent(self, k: int) -> Value:
        """A product's exponent is the sum of its factors', not renormalised. It carries the bias twice."""
        a, b = self.factors[k]
        return a.exponent + b.exponent

    def largest_exponent(self, ks: Iterable[int]) -> Value:
        return reduce(maximum, map(self.exponent, ks))

    def groups(self) -> list[range]:
        step, size = self.recipe.step, self.recipe.group
        if self.recipe.interleaved:
            return [range(first, step, step // size) for first in range(step // size)]
        return [range(first, first + size) for first in range(0, step, size)]


def fma(step: Step) -> Value:
    a, b = step.factors[0]
    return _clamped(step, a.value.call("fma", b.value, step.c))


def integer(step: Step) -> Value:
    total = _sum(step.products())
    return step.c.call("sadd.sat", total) if step.recipe.clamp else step.c + total


def exact(step: Step) -> Value:
    """gfx908: the exact sum, rounded once."""
    c = step.c
    exponents = [step.exponent(k) for k in range(step.recipe.step)]
    exponents.append(where(c.equals(0), ZERO_EXPONENT, unpack(c)[0] + 127))
    # Read as unsigned, the exponents of zeros are never the least.
    spread = reduce(maximum, exponents) - reduce(lambda x, y: x.call("umin", y), exponents)
    # Bits lie from 23 below the least exponent to under 5 above the largest, and f64 holds 53.
    inexact = ((spread > 53 - 23 - 5) & (reduce(maximum, exponents) > 0) & c.is_finite()).any()
    terms = [*step.products(), c.to(F64)]
    total = _sum(terms)
    return (rarely(inexact, lambda: where(total.is_finite(), _sum_to_odd(terms), total), total) + 0).to(F32)


def pairwise(step: Step) -> Value:
    """gfx90a: a tree of f32 operations that flush subnormals."""
    flush_wide = flush if step.recipe.wide else lambda x: x  # no sum of products of f16 is subnormal
    terms, c = [flush_wide(term) for term in step.products()], step.c
    while len(terms) > 1:
        terms = [flush_wide(left + right) for left, right in zip(terms[::2], terms[1::2])]
    return flush(where(step.first, flush(c) + 0, c) + terms[0])


def aligned(step: Step) -> Value:
    """gfx942 and gfx950: products are cut 24 or 13 bits below the largest, and c 24 bits below the larger of both."""
    sums = [_truncated_sum(step, group) for group in step.groups()]
    exponent, total = sums[0]
    for own, part in sums[1:]:
        larger = maximum(exponent, own)
        exponent, total = larger, (total >> (larger - exponent)) + (part >> (larger - own))
    if step.recipe.scaled:
        a, b = step.scales
        exponent = exponent + a.exponent + b.exponent - 2 * 127
    exponent, total = step.hand_over(exponent - 127, total)

    c_exponent, c_magnitude, c_sign = unpack(step.c)
    top = maximum(exponent, c_exponent)
    c_units = _signed(c_magnitude << 1, c_sign) >> (top - c_exponent)
    if step.recipe.drops_far_c:
        c_units = where(top - c_exponent > 25, 0, c_units)
    # The products keep 8 more bits than c. The sum has up to 40, and is held as `high * 2^16 + low`.
    distance = top - exponent
    right = maximum(distance - 8, 0)
    high = (((total >> distance) + c_units) >> 8).to(F32) * 2.0**16
    low = (((total >> right) << (right - (distance - 8))) + (c_units << 8)) & 0xFFFF

    high, low, top = step.hand_over(high, low, top)

    # It is floored to 32 significant bits, then rounded. That its estimate may round up to a power of two is harmless.
    last_bit = maximum((_power_of(high + low.to(F32)) * 2.0**-31).to(I32), 1)
    rounded = high + (low & (0 - last_bit)).to(F32)

    def slowly() -> Value:
        x = (high.to(F64) + low.to(F64)) * _power(top - 32, F64)
        last_bit = maximum(_power_of(x), LEAST_NORMAL) * 2.0**-31
        return ((x / last_bit).call("floor") * last_bit).to(F32) + 0

    return _clamped(step, _unless_special(step.c, _scale(step, rounded * 2.0**-32, top, slowly)))


def rdna3(step: Step) -> Value:
    """gfx11: magnitudes are cut, and a product whose sign is not c's is negated in ones' complement."""
    c_exponent, c_magnitude, c_sign = unpack(step.c)
    if step.recipe.accumulator != "f16":
        c_magnitude = where(c_magnitude < 1 << 23, 0, c_magnitude)
    unit = _common_unit(step, step.largest_exponent(range(2)), c_exponent)
    units = (c_magnitude << 3) >> (unit - (c_exponent - 26))
    for k in range(2):
        a, b = step.factors[k]
        units = units + (
            ((a.magnitude * b.magnitude) >> (unit + (127 + 24) - step.exponent(k))) ^ a.sign ^ b.sign ^ c_sign
        )
    units = _signed(units, c_sign)
    units, unit = step.hand_over(units, unit)
    return _narrow(step, units, unit, lambda: flush(units.to(F32).to(F64) * _power(unit, F64)).to(F32) + 0)


def rdna4(step: Step) -> Value:
    """gfx12: two groups, each floored 24 bits below its largest product, then floored again to meet c."""
    sums = []
    for group in step.groups():
        largest = step.largest_exponent(group)
        products = [step.factors[k][0].significand * step.factors[k][1].significand for k in group]
        sums += [largest, _sum([product >> (largest - step.exponent(k)) for k, product in zip(group, products)])]
    first, first_sum, second, second_sum = step.hand_over(*sums)

    c_exponent, c_magnitude, c_sign = unpack(step.c)
    unit = _common_unit(step, maximum(first, second), c_exponent)
    distance = unit - (c_exponent - 26)
    vanishes = ((c_magnitude << 3) >> distance).equals(0) & (unit > _least_exponent(step))
    units = where(vanishes, 0, _signed(c_magnitude << 3, c_sign) >> distance)
    units = units + (first_sum >> (unit + (127 + 24) - first)) + (second_sum >> (unit + (127 + 24) - second))
    units, unit = step.hand_over(units, unit)
    return _narrow(step, units, unit, lambda: (units.to(F64) * _power(unit, F64)).to(F32) + 0)


def aligned_specials(step: Step) -> Value:
    # A product overflows f32 just when the hardware counts it as an Inf. Their sum must not, so they are made small.
    total = _sum([product * 2.0**-8 for product in step.products()]) if step.recipe.wide else _sum(step.products())
    if step.recipe.scaled:
        total = where(reduce(or_, [scale.value.is_nan() for scale in step.scales]), float("nan"), total)
    return where(total.is_finite(), step.c, total + step.c)


def rdna_specials(step: Step) -> Value:
    """A NaN c is kept as it is, and made quiet when the accumulator is stored."""
    c, products = step.c, _sum([a.value.to(F64) * b.value.to(F64) for a, b in step.factors])
    operand_nan = c.bits.like(_OPERAND_NAN[step.recipe.accumulator]).view(F32)
    invalid = operand_nan if step.recipe.input == "byte" else c.bits.like(DEFAULT_NAN).view(F32)
    total = products.to(F32) + c
    keeps_c = products.is_finite() | (c.is_nan() & ~products.is_nan())
    nans = [factor.value.is_nan() for pair in step.factors for factor in pair]
    return where(reduce(or_, nans), operand_nan, where(keeps_c, c, where(total.is_nan(), invalid, total)))


MODELS = {model.__name__: model for model in (fma, integer, exact, pairwise, aligned, rdna3, rdna4)}
# Where a tile's step may have an infinite or NaN product, these run first. They replace c with the result if that is
# an Inf or a NaN, which the model then passes through. The other models follow IEEE, and need no such help.
SPECIALS = {"aligned": aligned_specials, "rdna3": rdna_specials, "rdna4": rdna_specials}


def unpack(x: Value) -> tuple[Value, Value, Value]:
    """An f32's exponent, the 24 bits of its significand, and its sign as all ones or all zeros."""
    magnitude = x.bits & 0x7FFFFFFF
    exponent = maximum(magnitude >> 23, 1)
    return exponent, magnitude - ((exponent - 1) << 23), x.bits >> 31


def flush(x: Value) -> Value:
    return where(abs(x) < LEAST_NORMAL, x.like(0).call("copysign", x), x)


def _signed(magnitude: Value, sign: Value) -> Value:
    return (magnitude ^ sign) - sign


def _sum(terms: Sequence[Value]) -> Value:
    return reduce(add, terms)


def _power(exponent: Value, element: object) -> Value:
    """2^(exponent - 127), which must be a normal number."""
    return (exponent << 23).view(F32) if element == F32 else ((exponent + (1023 - 127)).to(I64) << 52).view(F64)


def _power_of(x: Value) -> Value:
    """The power of two at or below |x|."""
    return (x.bits & x.like(inf).bits).view(x.element)


def _scale(step: Step, rounded: Value, exponent: Value, slowly: Callable[[], Value]) -> Value:
    """`rounded`, a multiple of 2^-32, times a power of two. Near the ends of f32's range it must be done `slowly`."""
    if not step.recipe.wide and not step.recipe.scaled:  # only c gets that near, and then it stays as it is
        return rounded * _power(exponent, F32)
    extreme = ((exponent < 33) | (exponent > 254)) & rounded.differs(0) & step.c.is_finite()
    return rarely(extreme.any(), slowly, rounded * _power(minimum(exponent, 254), F32))


def _clamped(step: Step, x: Value) -> Value:
    if not step.recipe.clamp:
        return x
    largest = _LARGEST[step.recipe.accumulator]
    return where(x.is_nan(), 0, maximum(minimum(x, largest), -largest))


def _unless_special(c: Value, result: Value) -> Value:
    return where(c.is_finite(), result, c)


def _truncated_sum(step: Step, group: range) -> tuple[Value, Value]:
    """The largest exponent, and the sum in units 24 bits below it."""
    kept, factors = step.recipe.fraction_bits, [step.factors[k] for k in group]
    if step.recipe.wide:
        largest = step.largest_exponent(group)
        terms = [
            ((a.magnitude * b.magnitude) >> (largest - step.exponent(k)), a.sign ^ b.sign)
            for k, (a, b) in zip(group, factors)
        ]
        return largest, _sum([_signed(*term) for term in terms])
    # These products are exact in f32, which takes fewer operations. If all are zero, any finite `per_unit` will do.
    largest = reduce(maximum, [a.short_exponent + b.short_exponent for a, b in factors]).to(I32)
    per_unit = _power(3 * 127 + kept - maximum(largest, 2 * 127 - 64), F32)
    return largest, _sum([(a.value * b.value * per_unit).to(I32) for a, b in factors]) << (24 - kept)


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
    overshot = (total.bits ^ lost.bits) >> 63
    return where(lost.differs(0), ((total.bits + overshot) | 1).view(F64), total)


def _least_exponent(step: Step) -> int:
    return LEAST_EXPONENT_F16 if step.recipe.accumulator == "f16" else 1


def _common_unit(step: Step, largest_product: Value, c_exponent: Value) -> Value:
    """RDNA keeps 24 bits below the largest product, but no more than 26 below c."""
    return maximum(largest_product - (127 + 24), maximum(c_exponent, _least_exponent(step)) - 26)


def _narrow(step: Step, units: Value, unit: Value, slowly: Callable[[], Value]) -> Value:
    """Nearest even to f32 or straight to f16, zeros being positive; bf16 is the upper half of the f32."""
    if step.recipe.accumulator == "f16":
        length = ((units.to(F32).bits >> 23) & 0xFF) - 126
        cut = minimum(maximum(maximum(length - 11, LEAST_EXPONENT_F16 - 10 - unit), 0), 31)
        below = (cut.like(1) << cut) - 1
        rounded = (units + (below >> 1) + ((units >> cut) & 1 & below)) & ~below
        result = _clamped(step, rounded.to(F32) * _power(unit, F32)) * 2.0**112 * 2.0**-112  # overflows from 2^16 on
    else:
        result = _scale(step, units.to(F32) * 2.0**-26, unit + 26, slowly) + 0
        if step.recipe.accumulator == "bf16":
            result = (result.bits & -(1 << 16)).view(F32)
    return _unless_special(step.c, result)
