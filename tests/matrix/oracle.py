"""The matrix cores' arithmetic for one output, slowly and in exact rationals. It shares no code with simgpu."""

import math
import struct
from fractions import Fraction
from typing import NamedTuple

NO_EXPONENT = -(10**6)
DEFAULT_NAN = {"f32": 0xFFC00000, "f64": 0xFFF8 << 48, "f16": 0xFE00, "bf16": 0xFFC0}
OPERAND_NAN = {"f32": 0xFFC00A3D, "f16": 0xFE3D, "bf16": 0xFFFD}


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    bias: int
    specials: str = "ieee"

    @property
    def sign(self):
        return 1 << (self.exponent_bits + self.fraction_bits)

    @property
    def infinity(self):
        return self.sign - (1 << self.fraction_bits)

    @property
    def emin(self):
        return 1 - self.bias


FORMATS = {
    "f64": Format(11, 52, 1023),
    "f32": Format(8, 23, 127),
    "xf32": Format(8, 23, 127),
    "bf16": Format(8, 7, 127),
    "f16": Format(5, 10, 15),
    "f8E5M2": Format(5, 2, 15),
    "f8E4M3FN": Format(4, 3, 7, "top is NaN"),
    "f8E5M2FNUZ": Format(5, 2, 16, "-0 is NaN"),
    "f8E4M3FNUZ": Format(4, 3, 8, "-0 is NaN"),
    "f6E3M2FN": Format(3, 2, 3, "none"),
    "f6E2M3FN": Format(2, 3, 1, "none"),
    "f4E2M1FN": Format(2, 1, 1, "none"),
}


class Number(NamedTuple):
    value: Fraction  # 0 for an Inf or a NaN
    negative: bool
    exponent: int
    kind: str = "finite"  # or "inf", "nan", or "invalid" for Inf * 0

    @property
    def subnormal(self):
        return self.kind == "finite" and abs(self.value) < two(self.exponent)


def two(exponent):
    return Fraction(2) ** exponent


def floor(x, exponent):
    return math.floor(x / two(exponent)) * two(exponent) if x else x


def trunc(x, exponent):
    return math.trunc(x / two(exponent)) * two(exponent) if x else x


def log2(x):
    estimate = abs(x).numerator.bit_length() - x.denominator.bit_length()
    return estimate - (abs(x) < two(estimate))


def decode(bits, type):
    format = FORMATS[type]
    bits = int(bits) & ~(0x1FFF if type == "xf32" else 0)
    negative, magnitude = bool(bits & format.sign), bits % format.sign
    nan = {
        "ieee": magnitude > format.infinity,
        "top is NaN": magnitude == format.sign - 1,
        "-0 is NaN": bits == format.sign,
    }.get(format.specials)
    if nan or (format.specials == "ieee" and magnitude == format.infinity):
        return Number(Fraction(0), negative, 0, "nan" if nan else "inf")
    field, fraction = divmod(magnitude, 1 << format.fraction_bits)
    exponent = max(field, 1) - format.bias
    value = (bool(field) + Fraction(fraction, 1 << format.fraction_bits)) * two(exponent)
    return Number(-value if negative else value, negative, exponent)


def rne(x, type, negative_zero=False):
    format = FORMATS[type]
    if not x:
        return format.sign * negative_zero
    exponent = max(log2(x), format.emin)
    significand = round(abs(x) / two(exponent - format.fraction_bits))
    magnitude = ((exponent - format.emin) << format.fraction_bits) + significand
    return min(magnitude, format.infinity) | format.sign * (x < 0)


def plus_zero(bits, type):
    return 0 if bits == FORMATS[type].sign else bits


def flushed(number):
    return number._replace(value=Fraction(0)) if number.subnormal else number


def times(a, b):
    negative, kinds = a.negative != b.negative, {a.kind, b.kind}
    if kinds == {"finite"}:
        return Number(a.value * b.value, negative, a.exponent + b.exponent if a.value * b.value else NO_EXPONENT)
    zero = any(each.kind == "finite" and not each.value for each in (a, b))
    return Number(Fraction(0), negative, 0, "nan" if "nan" in kinds else "invalid" if zero else "inf")


def special(terms, type):
    """The bits of a sum that is an Inf or a NaN; otherwise None."""
    signs = {term.negative for term in terms if term.kind == "inf"}
    if len(signs) == 2 or any(term.kind in ("nan", "invalid") for term in terms):
        return DEFAULT_NAN[type]
    return FORMATS[type].infinity | FORMATS[type].sign * signs.pop() if signs else None


def ieee_sum(terms, type):
    return special(terms, type) or rne(sum(t.value for t in terms), type, all(t.negative for t in terms))


def exact(products, c):
    terms = [*products, decode(c, "f32")]
    return special(terms, "f32") or rne(sum(term.value for term in terms), "f32")


def pairwise(products, c):
    def add(*terms):
        return flushed(decode(ieee_sum(terms, "f32"), "f32"))

    terms = [add(product) for product in products]
    while len(terms) > 1:
        terms = [add(left, right) for left, right in zip(terms[::2], terms[1::2])]
    return ieee_sum([add(decode(c, "f32"), terms[0])], "f32")


def aligned(groups, c, kept, drops_far_c, scale=0):
    c = decode(c, "f32")
    terms = [p._replace(kind="inf") if abs(p.value) >= 2**128 else p for group in groups for p in group]
    if result := special([*terms, c], "f32"):
        return result
    exponent = total = None
    for group in groups:
        own = max(p.exponent for p in group)
        part = sum(trunc(p.value, own - kept) for p in group)
        if total is None:
            exponent, total = own, part
        else:
            exponent = max(exponent, own)
            total = floor(total, exponent - 24) + floor(part, exponent - 24)
    top = max(exponent + scale, c.exponent)
    x = floor(total * two(scale), top - 32)
    if not (drops_far_c and c.exponent < top - 25):
        x += floor(c.value, top - 24)
    return plus_zero(rne(floor(x, max(log2(x), -126) - 31), "f32"), "f32") if x else 0


def rdna_special(products, c_bits, type, bytes):
    c, invalid = decode(c_bits, type), OPERAND_NAN[type] if bytes else DEFAULT_NAN[type]
    if any(p.kind == "nan" for p in products):
        return OPERAND_NAN[type]
    if special(products, type) == DEFAULT_NAN[type]:
        return invalid
    if c.kind == "nan":
        return c_bits | 1 << (FORMATS[type].fraction_bits - 1)
    result = special([*products, c], type)
    return invalid if result == DEFAULT_NAN[type] else result


def rdna_round(x, type):
    if type == "f16":
        return plus_zero(rne(x, "f16"), "f16")
    return plus_zero(rne(x, "f32"), "f32") >> (16 if type == "bf16" else 0)


def rdna3(products, c_bits, type):
    if result := rdna_special(products, c_bits, type, False):
        return result
    c = decode(c_bits, type) if type == "f16" else flushed(decode(c_bits, type))
    unit = two(max(max(p.exponent for p in products) - 24, c.exponent - 26))
    units = int(abs(c.value) / unit)
    for p in products:
        units += int(abs(p.value) / unit) if p.negative == c.negative else -int(abs(p.value) / unit) - 1
    x = units * unit * (-1 if c.negative else 1)
    if type != "f16" and x:
        x = round(x / two(log2(x) - 23)) * two(log2(x) - 23)
        x = x if abs(x) >= two(-126) else 0
    return rdna_round(x, type)


def rdna4(products, c_bits, type):
    if result := rdna_special(products, c_bits, type, len(products) == 8):
        return result
    c, half = decode(c_bits, type), len(products) // 2
    unit = max(max(p.exponent for p in products) - 24, c.exponent - 26)
    x = 0 if abs(c.value) < two(unit) and unit > FORMATS[type].emin else floor(c.value, unit)
    for group in (products[:half], products[half:]):
        own = max(p.exponent for p in group)
        x += floor(sum(floor(p.value, own - 24) for p in group), unit)
    return rdna_round(x, type)


def integer_dot(instruction, a, b, c, clamp=False):
    """Of integers, not bits."""
    rdna3 = instruction.target.generation == "rdna3"
    step = {"i8": 2, "i4": 4}[instruction.a] if rdna3 else instruction.k // 2
    c = int(c)
    for k in range(0, len(a), step):
        c += sum(int(x) * int(y) for x, y in zip(a[k : k + step], b[k : k + step]))
        c = min(max(c, -(2**31)), 2**31 - 1) if clamp else struct.unpack("i", struct.pack("I", c % 2**32))[0]
    return c


def dot(instruction, a, b, c, a_scale=None, b_scale=None):
    """The bits of one output, from the bits of a row of A, a column of B and c. K may be a multiple of its own."""
    depth, c = instruction.k, int(c)
    for k in range(0, len(a), depth):
        blocks = slice(k // 32, (k + depth) // 32)
        scales = [] if a_scale is None else list(zip(a_scale[blocks].tolist(), b_scale[blocks].tolist()))
        c = _once(instruction, a[k : k + depth], b[k : k + depth], c, scales)
    return c


def _once(instruction, a, b, c, scales):
    generation, type = instruction.target.generation, instruction.c
    a, b = [decode(x, instruction.a) for x in a], [decode(x, instruction.b) for x in b]
    fma = instruction.a in ("f32", "f64")
    if generation == "cdna2" and not fma:
        a, b = ([decode(0, "f32") if x.subnormal else x for x in each] for each in (a, b))
        c = 0 if decode(c, "f32").subnormal else c
    if (generation, instruction.a) == ("rdna3", "bf16"):
        a, b = map(flushed, a), map(flushed, b)
    products = list(map(times, a, b))
    bits = max(FORMATS[name].sign.bit_length() for name in (instruction.a, instruction.b))
    if fma:
        size = 1
    elif generation in ("cdna1", "cdna2"):
        size = 2 if instruction.mnemonic.endswith("bf16") else 4
    else:
        size = {"rdna3": 2, "rdna4": 64 // bits}.get(generation, 128 // bits if bits >= 8 else 32)

    for k in range(0, len(products), size):
        step = products[k : k + size]
        if fma:
            c = ieee_sum([*step, decode(c, type)], type)
        elif generation in ("cdna1", "cdna2"):
            c = (exact if generation == "cdna1" else pairwise)(step, c)
        elif generation in ("rdna3", "rdna4"):
            c = (rdna3 if generation == "rdna3" else rdna4)(step, c, type)
        elif bits > 8:
            c = aligned([step], c, 24, False)
        elif generation == "cdna3":
            c = aligned([step[::2], step[1::2]], c, 24, True)
        elif scales and 255 in scales[k // 32]:
            c = DEFAULT_NAN["f32"]
        else:
            groups = [step[first : first + 8] for first in range(0, size, 8)]
            c = aligned(groups, c, 13, True, sum(scales[k // 32]) - 254 if scales else 0)
    return c
