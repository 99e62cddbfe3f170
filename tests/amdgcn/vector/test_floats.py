"""Float instructions in every mode, against rational arithmetic; and NaNs, against values worked out by hand."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytest

from simgpu.fidelity import Level
from tests.amdgcn.vector.support import clip, execute, joined, mistakes, needs_llvm, signed, words

pytestmark = needs_llvm

ONE, TWO, INF, SIGN = 0x3F800000, 0x40000000, 0x7F800000, 0x80000000
QUIET, OTHER_QUIET, SIGNALLING, QUIETED, INVALID = 0x7FC00001, 0xFFC00002, 0x7F800003, 0x7FC00003, 0xFFC00000
IEEE, DX10_CLAMP, KEEP, FP16_OVFL = 0x200, 0x100, 0xF0, 1 << 23
# Each rounding and each way of flushing, for f32 and for the others, which always differ.
MODES = [
    0x300 | rounding | (rounding + 1) % 4 << 2 | keep << 4 | (keep ^ 3) << 6
    for rounding in range(4)
    for keep in (rounding, 3 - rounding)
]


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int

    @property
    def least(self):
        return 2 - 2 ** (self.exponent_bits - 1)

    @property
    def sign(self):
        return 1 << self.exponent_bits + self.fraction_bits

    def setting(self, mode):
        """How it rounds, and whether it keeps subnormal operands and results."""
        mode >>= 0 if self is F32 else 2
        return mode & 3, mode & 0x10, mode & 0x20

    def value(self, bits, mode=KEEP):
        exponent, fraction = divmod(bits % self.sign, 1 << self.fraction_bits)
        units = fraction + (1 << self.fraction_bits) if exponent else fraction * bool(self.setting(mode)[1])
        size = units * Fraction(2) ** (max(exponent - 1, 0) + self.least - self.fraction_bits)
        return -size if bits & self.sign else size

    def bits(self, number, mode=KEEP, *, unbounded=False):
        """With `unbounded`, what is flushed is first rounded as if the exponent had no limit."""
        (rounding, _, keeps), size = self.setting(mode), abs(number)
        outward = rounding == (2 if number < 0 else 1)
        exponent = size.numerator.bit_length() - size.denominator.bit_length()
        exponent -= size < Fraction(2) ** exponent
        exponent = max(exponent if size else self.least, self.least - (unbounded and not keeps))
        units = size / Fraction(2) ** (exponent - self.fraction_bits)
        units = round(units) if rounding == 0 else math.ceil(units) if outward else math.floor(units)
        code, infinity = (exponent - self.least << self.fraction_bits) + units, self.sign - (1 << self.fraction_bits)
        code = min(code, infinity - (rounding != 0 and not outward))
        return (code if keeps or code >> self.fraction_bits > 0 else 0) | self.sign * (number < 0)

    def samples(self, seed):
        """Finite and not zero: near 1, near the ends of the range, and subnormal."""
        random, top = np.random.default_rng(seed), 2**self.exponent_bits - 2
        exponents = random.choice([0, 1, 2, top // 2 - 1, top // 2, top // 2, top // 2 + 1, top], 64).tolist()
        fractions = random.integers(1, 2**self.fraction_bits, 64).tolist()
        signs = random.integers(2, size=64).tolist()
        return [sign * self.sign | e << self.fraction_bits | f for sign, e, f in zip(signs, exponents, fractions)]


F16, F32, F64 = Format(5, 10), Format(8, 23), Format(11, 52)


def rounded(source, result, *terms, scale=1):
    """The model of a sum of products. Each term lists the operands that are its factors."""

    def model(mode, *operands):
        number = scale * sum(math.prod(source.value(operands[at], mode) for at in term) for term in terms)
        if number:
            return result.bits(number, mode, unbounded=len(terms[0]) > 1)
        signs = {sum(operands[at] >= source.sign for at in term) % 2 for term in terms}
        return result.sign * (signs.pop() if len(signs) == 1 else result.setting(mode)[0] == 2)

    return model


@pytest.mark.parametrize(("format", "name"), [(F16, "f16"), (F32, "f32"), (F64, "f64")])
def test_rounding_and_flushing(format, name):
    d, a, b, c = ("DD", "v[0:1]", "v[2:3]", "v[4:5]") if format is F64 else ("D", "v0", "v2", "v4")
    models = {
        f"v_add_{name} {d}, {a}, {b}": rounded(format, format, [0], [1]),
        f"v_mul_{name} {d}, {a}, {b}": rounded(format, format, [0, 1]),
        f"v_fma_{name} {d}, {a}, {b}, {c}": rounded(format, format, [0, 1], [2]),
        f"v_ldexp_{name} {d}, {a}, -3": rounded(format, format, [0], scale=Fraction(1, 8)),
        f"v_ldexp_{name} {d}, {a}, 1": rounded(format, format, [0], scale=2),
    }
    if format is F32:
        models["v_cvt_f16_f32 D, v0"] = rounded(F32, F16, [0])
        models["v_cvt_f32_i32 D, v0"] = lambda mode, a, b, c: F32.bits(Fraction(signed(a)), mode)
    sources = {register: format.samples(seed) for seed, register in enumerate((a, b, c))}
    assert not mistakes(models, "gfx90a", sources, modes=MODES)


def test_conversions_to_integers():
    def whole(rounding, low, high):
        return lambda a, b, c: clip(rounding(F32.value(a)), low, high)

    def norm(bits, one, least):
        return round(clip(F32.value(bits), least, 1) * one)

    models = {
        "v_cvt_i32_f32 D, v0": whole(math.trunc, -(2**31), 2**31 - 1),
        "v_cvt_u32_f32 D, v0": whole(math.trunc, 0, 2**32 - 1),
        "v_cvt_flr_i32_f32 D, v0": whole(math.floor, -(2**31), 2**31 - 1),
        "v_cvt_rpi_i32_f32 D, v0": whole(lambda x: math.floor(x + Fraction(1, 2)), -(2**31), 2**31 - 1),
        "v_cvt_pk_u8_f32 D, v0, 1, v2": lambda a, b, c: joined(
            [c, clip(round(F32.value(a)), 0, 255), c >> 16, c >> 24], 8
        ),
        "v_cvt_pknorm_i16_f32 D, v0, v1": lambda a, b, c: joined([norm(each, 32767, -1) for each in (a, b)], 16),
        "v_cvt_pknorm_u16_f32 D, v0, v1": lambda a, b, c: joined([norm(each, 65535, 0) for each in (a, b)], 16),
        "v_cvt_pkrtz_f16_f32 D, v0, v1": lambda a, b, c: joined(
            [F16.bits(F32.value(each), 0xFF) for each in (a, b)], 16
        ),
        "v_cvt_f32_ubyte2 D, v2": lambda a, b, c: F32.bits(Fraction(c >> 16 & 0xFF)),
        "v_cvt_off_f32_i4 D, v2": lambda a, b, c: F32.bits(Fraction(signed(c, 4), 16)),
    }
    halves = np.array([0.5, 1.5, 2.5, -0.5, -1.5, 0.49999997, 254.5, 8388609], np.float32).view(np.uint32).tolist()
    assert not mistakes(models, "gfx942", {"v0": halves + F32.samples(1)[8:], "v1": F32.samples(2), "v2": words(3)})


def test_packed_and_mixed_sources():
    def half(bits, which):
        return F16.value(bits >> 16 * which & 0xFFFF)

    def pair(low, high):
        return joined([F16.bits(low), F16.bits(high)], 16)

    models = {
        "v_pk_mul_f16 D, v0, v1 op_sel:[1,0] op_sel_hi:[0,0] neg_hi:[0,1]": lambda a, b, c: pair(
            half(a, 1) * half(b, 0), half(a, 0) * -half(b, 0)
        ),
        "v_pk_add_f16 D, v0, 1.0": lambda a, b, c: pair(half(a, 0) + 1, half(a, 1)),
        "v_pk_fmac_f16 D, v0, v1": lambda a, b, c: pair(*(half(a, at) * half(b, at) + half(c, at) for at in (0, 1))),
        "v_fma_mix_f32 D, -v0, |v1|, 0.5 op_sel:[1,0,0] op_sel_hi:[1,1,0]": lambda a, b, c: F32.bits(
            -half(a, 1) * abs(half(b, 0)) + Fraction(1, 2)
        ),
        "v_fma_mixhi_f16 D, v0, v1, 2.0 op_sel_hi:[1,1,1]": lambda a, b, c: joined(
            [c, F16.bits(half(a, 0) * half(b, 0) + 2)], 16
        ),
        "v_add_f16_sdwa D, -v0, v1 dst_sel:WORD_1 dst_unused:UNUSED_PAD src0_sel:WORD_1": lambda a, b, c: pair(
            Fraction(0), half(b, 0) - half(a, 1)
        ),
        "v_pk_mul_f32 DD, v[0:1], 0.5 op_sel:[1,0] op_sel_hi:[0,0] neg_lo:[1,0]": lambda a, b, c: joined(
            [F32.bits(-F32.value(b) / 2), F32.bits(F32.value(a) / 2)], 32
        ),
    }
    sources = {f"v{at}": [joined(each, 16) for each in zip(F16.samples(at), F16.samples(at + 3))] for at in range(3)}
    assert not mistakes(models, "gfx942", sources)


# A line that writes v3 from v0, v1 and v2; its target and mode; and rows of sources, each with the result last.
BY_HAND = [
    ("v_add_f32 v3, v0, v1", "gfx942", KEEP, [(ONE, SIGNALLING, SIGNALLING), (INF, INF | SIGN, INVALID)]),
    ("v_add_f32 v3, v0, v1", "gfx942", KEEP | IEEE, [(ONE, SIGNALLING, QUIETED), (QUIET, SIGNALLING, QUIET)]),
    ("v_fma_f32 v3, v0, v1, v2", "gfx1100", KEEP, [(0, INF, SIGNALLING, INVALID), (ONE, INF, QUIET, QUIET)]),
    ("v_mul_f32 v3, v0, v1", "gfx942", 0, [(0x800000, ONE - 1, 0), (0x800000, ONE, 0x800000)]),
    ("v_max_f32 v3, v0, v1", "gfx942", KEEP | IEEE, [(ONE, SIGNALLING, QUIETED), (QUIET, ONE, ONE), (SIGN, 0, 0)]),
    ("v_max_f32 v3, v0, v1", "gfx942", KEEP, [(ONE, SIGNALLING, ONE), (QUIET, OTHER_QUIET, OTHER_QUIET)]),
    ("v_min_f32 v3, v0, v1", "gfx1100", KEEP, [(SIGNALLING, QUIET, SIGNALLING), (0, SIGN, SIGN)]),
    ("v_min_num_f32 v3, v0, v1", "gfx1201", KEEP, [(SIGNALLING, ONE, ONE), (SIGNALLING, QUIET, QUIETED)]),
    ("v_maximum_f32 v3, v0, v1", "gfx1201", KEEP, [(ONE, SIGNALLING, QUIETED), (ONE, TWO, TWO)]),
    ("v_med3_f32 v3, v0, v1, v2", "gfx942", KEEP, [(TWO, QUIET, ONE, ONE), (INF, 0, TWO, TWO)]),
    ("v_mul_legacy_f32 v3, v0, v1", "gfx90a", KEEP, [(SIGN, INF, 0), (QUIET, 0, 0), (TWO, ONE, TWO)]),
    ("v_mad_f32 v3, v0, v1, v2", "gfx90a", KEEP, [(ONE + 1, ONE + 1, SIGN | ONE + 2, 0), (1, ONE, 0, 0)]),
    ("v_add_f32 v3, v0, v1 clamp", "gfx942", KEEP, [(QUIET, 0, QUIET), (TWO, 0, ONE), (SIGN, SIGN, 0)]),
    ("v_add_f32 v3, v0, v1 clamp", "gfx942", KEEP | DX10_CLAMP, [(QUIET, 0, 0)]),
    ("v_add_f32 v3, v0, v1 mul:2", "gfx942", 0, [(ONE, 0, TWO), (SIGN, SIGN, 0)]),
    ("v_add_f32 v3, v0, v1 mul:2", "gfx942", IEEE, [(ONE, 0, ONE)]),
    ("v_add_f32 v3, v0, v1 mul:2", "gfx942", KEEP, [(ONE, 0, ONE)]),
    ("v_add_f32 v3, v0, v1 div:2", "gfx1201", KEEP, [(TWO, 0, ONE), (SIGN | 0x800000, 0, SIGN), (SIGN | 1, 0, 0)]),
    ("v_add_f16 v3, v0, v1", "gfx942", KEEP | FP16_OVFL, [(0x7BFF, 0x7BFF, 0x7BFF), (0x7C00, 0, 0x7C00)]),
    ("v_cndmask_b32 v3, -|v0|, v1, vcc", "gfx942", KEEP, [(SIGNALLING, 0, SIGN | SIGNALLING)]),
    ("v_fract_f32 v3, v0", "gfx942", KEEP, [(SIGN | 1, ONE - 1), (INF, INVALID), (0x3FC00000, 0x3F000000)]),
    ("v_pack_b32_f16 v3, v0, -v1", "gfx942", IEEE, [(1, 0x7C01, 0xFE010000)]),
    ("v_cubeid_f32 v3, v0, v1, v2", "gfx942", KEEP, [(ONE, SIGN | TWO, 0, 0x40400000), (TWO, ONE, ONE, 0)]),
    ("v_cubesc_f32 v3, v0, v1, v2", "gfx942", KEEP, [(TWO, 0, ONE, SIGN | ONE), (ONE, 0, SIGN | TWO, SIGN | ONE)]),
    ("v_cubetc_f32 v3, v0, v1, v2", "gfx942", KEEP, [(0, SIGN | TWO, ONE, SIGN | ONE), (TWO, ONE, 0, SIGN | ONE)]),
    # 1 + 2^-11 is a tie in f16. The addend, which f32 would lose, breaks it.
    ("v_fma_mixlo_f16 v3, v0, v1, v2", "gfx942", KEEP, [(ONE | 1 << 12, ONE, 0x30000000, 0x3C01)]),
]


@pytest.mark.parametrize(("line", "target", "mode", "rows"), BY_HAND)
def test_special_values(line, target, mode, rows):
    *sources, results = map(list, zip(*rows))
    after = execute(line, target, {"v3": 0} | {f"v{at}": each for at, each in enumerate(sources)}, mode=mode)
    assert list(map(hex, after["v3"][: len(rows)])) == list(map(hex, results))


def test_comparisons_and_classes():
    values = [SIGNALLING, QUIET, INF | SIGN, ONE | SIGN, 1 | SIGN, SIGN, 0, 1, ONE, INF]
    lines = """
        v_cmp_class_f32 s[0:1], v0, v1
        v_cmp_class_f32 s[2:3], v0, v2
        v_cmp_eq_f32 s[4:5], v0, 0
        v_cmp_nlt_f32 s[6:7], -|v0|, -1.0
    """
    classes = [1 << bit for bit in range(10)]
    registers = {"v0": values, "v1": classes, "v2": [0x3FF ^ each for each in classes], "exec": 0x3FF}
    after = execute(lines, "gfx942", registers, mode=0)
    assert [after[f"s{number}"] for number in (0, 2, 4, 6)] == [0x3FF, 0, 0b0011110000, 0b0111111011]


def test_what_no_hardware_has_confirmed_is_reported():
    def levels(line, target):
        return {each.level for each in execute(line, target, {"v0": ONE}, mode=0).fidelity}

    assert (
        levels("v_add_f32 v1, v0, v0 mul:2", "gfx942")
        == levels("v_fma_mixlo_f16 v0, v0, v0, v0", "gfx1100")
        == {Level.ASSUMED}
    )
    assert not levels("v_add_f32 v1, v0, v0 mul:2", "gfx1100")
