"""The tuned loops against the slow oracle."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simgpu
from tests.matrix import oracle
from tests.matrix.cases import ARITHMETICS, bits, hard_floats, name_of, ordinary

FLOATS = [each for each in ARITHMETICS if each.c != "i32"]
INTEGERS = [each for each in ARITHMETICS if each.c == "i32"]


@st.composite
def problems(draw, instruction):
    """Row i of A meets column i of B; the other outputs are there to share the vectors."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    depth = instruction.k * (1 if instruction.k > 16 else draw(st.integers(1, 2)))
    count = max(2, min(12, 128 // depth))
    reach = oracle.FORMATS[instruction.a].bias
    centres = [draw(st.sampled_from([0, -reach // 2, -reach // 2 - 6, reach // 2, -reach, reach])) for _ in "ab"]
    centres[1] = draw(st.sampled_from([centres[0], centres[1]]))
    texture = draw(st.sampled_from([1, 4, 14, 200])), draw(st.sampled_from([0, 0.5, 1]))
    rare = draw(st.sampled_from([0, 0, 0.5, 4])) / depth
    a = hard_floats(rng, instruction.a, (count, depth), centres[0], *texture, rare)
    b = hard_floats(rng, instruction.b, (count, depth), centres[1], *texture, rare)
    if depth > 1 and draw(st.booleans()):  # neighbouring products cancel
        a[:, 1::2], b[:, 1:-1:2] = a[:, ::2], -b[:, :-2:2]
    shift = draw(st.sampled_from([0, 0, -130, 120, -254, 254])) if instruction.scaled else 0
    centre = sum(centres) + shift + draw(st.sampled_from([0, 3, 24, -25, -400]))
    c = hard_floats(rng, instruction.c, (count, count), centre, *texture, rare and 0.2)
    if not instruction.scaled:
        return a, b, c, []
    scales = np.clip(127 + shift // 2 + rng.integers(-3, 4, (2, count, depth // 32)), 0, 254 + (rare > 0))
    return a, b, c, list(scales.astype(np.uint8))


@pytest.mark.parametrize("instruction", FLOATS, ids=name_of)
@settings(max_examples=settings.default.max_examples // 2)
@given(data=st.data())
def test_floats_match_the_oracle(instruction, data):
    a, b, c, scales = data.draw(problems(instruction))
    options = {"a_scale": scales[0], "b_scale": scales[1].T} if scales else {}
    d = simgpu.mma(instruction.mnemonic, a, b.T, c, target=instruction.target.name, **options)
    for i in range(len(a)):
        expected = oracle.dot(instruction, bits(a)[i], bits(b)[i], bits(c)[i, i], *(each[i] for each in scales))
        assert hex(bits(d)[i, i]) == hex(expected)


@pytest.mark.parametrize("instruction", INTEGERS, ids=name_of)
def test_integers_wrap_or_saturate(instruction):
    rng = np.random.default_rng(0)
    a, b = (ordinary(rng, instruction.a, (8, 2 * instruction.k)) for _ in "ab")
    c = (rng.choice([-1, 1], (8, 8)) * (2**31 - rng.integers(1, 60, (8, 8)))).astype(np.int32)
    modes = [(a, b, False)]
    if "clamp" in instruction.modifiers:
        unsigned = (a.view(np.uint8) & (15 if instruction.a == "i4" else 255), b.view(np.uint8) & 15)
        modes += [(a, b, True), (unsigned[0], b, True), (a, unsigned[1], False), (*unsigned, True)]
    for a, b, clamp in modes:
        d = simgpu.mma(instruction.mnemonic, a, b.T, c, target=instruction.target.name, clamp=clamp)
        expected = [[oracle.integer_dot(instruction, a[i], b[j], c[i, j], clamp) for j in range(8)] for i in range(8)]
        assert d.tolist() == expected


def test_rdna3_is_inexact_on_small_integers():
    a, b = np.zeros((1, 16), np.float16), np.zeros((16, 1), np.float16)
    a[0, :2], b[:2, 0] = (3, 8), (8, 4)
    d = simgpu.mma("v_wmma_f32_16x16x16_f16", a, b, np.float32([[-1]]), target="gfx1100")
    assert bits(d).item() == 0x425C0001


def test_gfx908_rounds_a_sum_that_f64_cannot_hold():
    """1 + 2^-24 is a tie, which a term 2^-96 smaller breaks."""
    a = np.zeros((1, 8), "bfloat16")
    a[0, :2] = 2.0**-12, 2.0**-60
    d = simgpu.mma("v_mfma_f32_16x16x8bf16", a, a.T, np.float32([[1]]), target="gfx908")
    assert d.item() == 1 + 2.0**-23
