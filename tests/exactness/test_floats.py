"""Double roundings, and what the backend may fuse or drop."""

import math

import numpy as np
import pytest

from tests.exactness.support import outcome, run

FLUSH = '"denormal-fp-math-f32"="preserve-sign,preserve-sign"'
OPEN, APPROXIMATE, EXACT = {"order-dependent"}, {"approximate"}, set()
PARAMETERS = "float %a, float %b, half %h, half %g, double %d, i1 %bit, i8 %byte"
WIDENED = "%x = fpext half %h to float; %y = fpext half %g to float; "


@pytest.mark.parametrize(("name", "type"), [("sitofp", "i32"), ("uitofp", "i32"), ("sitofp", "i64")])
def test_an_integer_becomes_a_bf16_by_way_of_f32(name, type):
    # The last bit is lost to f32, which leaves a tie.
    assert run("bfloat", f"{type} %a", f"%r = {name} {type} %a to bfloat", 2**25 + 2**17 + 1) == ([2**25], EXACT)


def test_a_bf16_fma_is_rounded_to_f32_first():
    body = "%r = call bfloat @llvm.fma.bf16(bfloat %a, bfloat %b, bfloat %c)"
    assert run("bfloat", "bfloat %a, bfloat %b, bfloat %c", body, 9.0, 29.0, 1e-9) == ([260], EXACT)  # 261 is a tie


def test_an_f64_becomes_an_fp8_by_way_of_f32():
    text = "func.func @f(%a: f64) -> f8E5M2 {\n%r = arith.truncf %a : f64 to f8E5M2\nreturn %r : f8E5M2\n}"
    assert outcome(text, 1.125 + 2**-40, target="gfx950") == ([1.0], EXACT)


@pytest.mark.parametrize(
    ("result", "body", "attributes", "levels"),
    [
        ("half", "%r = fptrunc afn double %d to half", "", APPROXIMATE),
        ("half", "%r = fptrunc double %d to half", "", EXACT),
        ("half", "%s = fptrunc contract double %d to float; %r = fptrunc contract float %s to half", "", OPEN),
        ("half", "%s = fptrunc double %d to float; %r = fptrunc float %s to half", "", EXACT),
        (
            "half",
            "%s = call float @llvm.fma.f32(float %a, float %a, float %b); %r = fptrunc float %s to half",
            "",
            OPEN,
        ),
        ("float", "%s = fsub ninf float 1.0, %a; %r = fmul contract ninf float %b, %s", "", OPEN),
        ("float", "%s = fsub contract float 1.0, %a; %r = fmul contract float %b, %s", "", EXACT),
        ("float", "%p = fmul float %a, 4.0; %r = fadd float %p, %b", "", OPEN),
        ("float", "%p = fmul float %a, 0.25; %r = fadd float %p, %b", "", OPEN),
        ("float", "%p = fmul float %a, -1.0; %r = fadd float %p, %b", "", EXACT),
        ("float", "%m = uitofp i1 %bit to float; %p = fmul float %a, %m; %r = fadd float %p, %b", "", EXACT),
        ("float", "%m = sitofp i8 %byte to float; %p = fmul float %m, 0.375; %r = fadd float %p, %b", "", EXACT),
        ("float", "%p = fmul half %h, %g; %w = fpext half %p to float; %r = fsub float %a, %w", "", OPEN),
        ("float", WIDENED + "%p = fmul float %x, %y; %r = fadd float %p, %a", "", EXACT),
        ("float", WIDENED + "%p = fmul float %x, %y; %s = fadd float %p, %a; %r = fadd float %p, %s", "", OPEN),
        (
            "float",
            WIDENED + "%s = call contract float @llvm.fma.f32(float %x, float %y, float %a);"
            "%r = call contract float @llvm.fma.f32(float %y, float %y, float %s)",
            "",
            OPEN,
        ),
        (
            "float",
            WIDENED + "%s = call float @llvm.fma.f32(float %x, float %y, float %a);"
            "%r = call float @llvm.fma.f32(float %y, float %y, float %s)",
            "",
            EXACT,
        ),
        ("half", "%s = call contract half @llvm.sqrt.f16(half %h); %r = fdiv contract half -1.0, %s", "", APPROXIMATE),
        ("half", "%s = call half @llvm.sqrt.f16(half %h); %r = fdiv half 1.0, %s", "", EXACT),
        ("float", "%p = fmul float %a, %b; %r = call float @llvm.fma.f32(float %p, float 1.0, float %b)", "", OPEN),
        ("float", "%p = fmul float %a, %b; %r = call float @llvm.fma.f32(float %p, float %a, float %b)", "", EXACT),
        ("float", "%r = fadd nsz float %a, 0.0", "", OPEN),
        ("float", "%s = fsub float %a, %b; %r = fneg nsz float %s", "", OPEN),
        ("float", "%r = fmul float %a, 1.0", FLUSH, OPEN),
        ("float", "%r = fadd float %a, -0.0", FLUSH, OPEN),
        ("float", "%r = fmul float %a, 1.0", "", EXACT),
        ("float", "%r = fdiv float 1.0, %a", FLUSH, EXACT),
    ],
)
def test_what_the_backend_may_rewrite_is_not_exact(result, body, attributes, levels):
    assert run(result, PARAMETERS, body, 1.0, 2.0, 3.0, 4.0, 5.0, True, 6, attributes=attributes)[1] == levels


@pytest.mark.parametrize(
    "line",
    ["vector.fma %a, %a, %a : vector<2xf32>", "vector.outerproduct %a, %s, %a : vector<2xf32>, f32"],
)
def test_what_is_lowered_to_fmuladd_is_open(line):
    text = f"""func.func @f(%s: f32) -> vector<2xf32> {{
        %a = vector.broadcast %s : f32 to vector<2xf32>
        %r = {line}
        return %r : vector<2xf32>
    }}"""
    assert outcome(text, 3.0) == ([12, 12], OPEN)


SIGNALLING, ONE, TWO, MINUS = 0x7F800001, 0x3F800000, 0x40000000, 0x80000000


@pytest.mark.parametrize(
    ("target", "operands", "expected"),
    [
        ("gfx942", (ONE, SIGNALLING, TWO), TWO),
        ("gfx942", (ONE, TWO, SIGNALLING), 0x7FC00001),
        ("gfx942", (0x7FC00000, TWO, ONE), ONE),
        ("gfx1201", (SIGNALLING, ONE, TWO), ONE),
        ("gfx1100", (MINUS, MINUS | ONE, 0), MINUS),
        ("gfx942", (MINUS, MINUS | ONE, 0), 0),
        ("gfx942", (0, MINUS | ONE, MINUS), MINUS),
    ],
)
def test_the_median_of_nans_and_zeros(target, operands, expected):
    body = "".join(f"%{name} = bitcast i32 %{name}i to float;" for name in "abc")
    body += "%m = call float @llvm.amdgcn.fmed3.f32(float %a, float %b, float %c); %r = bitcast float %m to i32"
    (bits,), _ = run("i32", "i32 %ai, i32 %bi, i32 %ci", body, *np.array(operands, np.uint32), target=target)
    assert bits % 2**32 == expected


@pytest.mark.parametrize("target", ["gfx1100", "gfx1200"])
def test_a_bf16_dot_is_cut_towards_zero(target):
    body = """%u = insertelement <2 x bfloat> zeroinitializer, bfloat %x, i32 1;
        %r = call bfloat @llvm.amdgcn.fdot2.bf16.bf16(<2 x bfloat> %u, <2 x bfloat> %u, bfloat 0xR0000)"""
    assert run("bfloat", "bfloat %x", body, 1.1015625, target=target)[0] == [1.2109375]
    assert run("bfloat", "bfloat %x", body, 1.0703125, target=target)[0] == [1.140625]  # 146.6 / 128


@pytest.mark.parametrize(
    ("base", "exponent", "expected"),
    [(-3.0, 2.0, math.nan), (0.0, 0.0, math.nan), (1.0, math.inf, math.nan), (math.nan, 0.0, math.nan), (3.0, 2.0, 9)],
)
def test_powr_is_a_nan_where_a_logarithm_would_give_one(base, exponent, expected):
    body, declared = (
        "%r = call float @__ocml_powr_f32(float %a, float %b)",
        "declare float @__ocml_powr_f32(float, float)",
    )
    values, _ = run("float", "float %a, float %b", body, base, exponent, after=declared)
    np.testing.assert_equal(values, [expected])
