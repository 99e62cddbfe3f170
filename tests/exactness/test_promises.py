"""Flags and attributes that give poison, or that bound a launch."""

import numpy as np
import pytest

import simgpu
from tests.exactness.support import outcome, run

LEAST, NAN = -(2**31), float("nan")
WIDE = "%w = sext i32 %x to i128; "
CALLEE = "define i32 @g(i32 range(i32 0, 8) %a) {\nret i32 %a\n}\n!0 = !{i32 0, i32 2, i32 6, i32 8}"


def store(type, body, x, out=None):
    """%r is stored. %x is an i32, or a float if `x` is."""
    lines = "\n".join(line.strip() for line in body.split(";"))
    text = f"""define amdgpu_kernel void @k(ptr %out, {"float" if isinstance(x, float) else "i32"} %x) {{
        {lines}
        store {type} %r, ptr %out, align 1
        ret void
    }}\n{CALLEE}"""
    outcome(text, np.zeros(16, np.uint8) if out is None else out, x)


@pytest.mark.parametrize(
    ("type", "body", "kept", "broken"),
    [
        ("i32", "%r = srem i32 %x, -1", LEAST + 1, LEAST),
        ("i1", "%r = icmp samesign slt i32 %x, 5", 9, -9),
        ("i32", "%r = call range(i32 -2, 3) i32 @llvm.smax.i32(i32 %x, i32 -9)", -2, 3),
        ("i32", "%r = call i32 @g(i32 %x)", 7, 8),
        ("i32", "%r = call i32 @g(i32 %x), !range !0", 6, 2),
        ("i32", "store i32 %x, ptr %out; %r = load i32, ptr %out, !range !0", 1, 5),
        ("float", "%r = select nnan i1 true, float %x, float 0x7FF8000000000000", 1.0, NAN),
        ("float", "%r = call ninf float @llvm.ldexp.f32.i32(float %x, i32 127)", 1.0, 2.0),
        ("float", "%r = call nofpclass(nan nzero) float @llvm.floor.f32(float %x)", 0.0, -0.0),
        ("float", "br label %b; b:; %r = phi nnan float [ %x, %0 ]", 1.0, NAN),
        ("i128", WIDE + "%r = lshr i128 1, %w", 127, 128),
        ("i128", WIDE + "%r = add nuw i128 %w, 1", -2, -1),
        ("i128", WIDE + "%r = shl nsw i128 %w, 126", -2, 2),
        ("i128", WIDE + "%r = ashr exact i128 %w, 2", -4, -2),
        ("i128", WIDE + "%r = or disjoint i128 %w, 2", 1, 3),
        ("i8", WIDE + "%r = trunc nsw i128 %w to i8", -128, 128),
        ("i128", "%r = zext nneg i32 %x to i128", 1, -1),
        (
            "i8",
            "%far = getelementptr inbounds i8, ptr %out, i32 %x; %back = sub i32 0, %x;"
            "%p = getelementptr i8, ptr %far, i32 %back; %r = load i8, ptr %p",
            16,
            17,
        ),
        (
            "i8",
            "%a = getelementptr i8, ptr %out, i32 8; %p = getelementptr nuw i8, ptr %a, i32 %x; %r = load i8, ptr %p",
            1,
            -1,
        ),
        (
            "i8",
            "%n = zext i32 %x to i64; %i = shl i64 %n, 62; %p = getelementptr nusw i32, ptr %out, i64 %i;"
            "%r = load i8, ptr %p",
            0,
            1,
        ),
    ],
)
def test_a_broken_promise_is_poison(type, body, kept, broken):
    store(type, body, kept)
    with pytest.raises(simgpu.KernelFault) as raised:
        store(type, body, broken)
    assert {finding.kind for finding in raised.value.findings} == {"poison"}


def test_a_pointer_with_no_flags_may_leave_its_buffer_and_return():
    out = np.arange(16, dtype=np.uint8)
    store(
        "i8",
        "%far = getelementptr i8, ptr %out, i32 %x; %p = getelementptr i8, ptr %far, i32 -95; %r = load i8, ptr %p",
        100,
        out,
    )
    assert out[0] == 5


@pytest.mark.parametrize(("name", "expected"), [("fshl", 1), ("fshr", 0)])
def test_a_funnel_shift_of_single_bits_is_defined(name, expected):
    out = np.full(16, 7, np.uint8)
    store(
        "i8",
        f"%n = trunc i32 %x to i1; %b = call i1 @llvm.{name}.i1(i1 true, i1 false, i1 %n); %r = zext i1 %b to i8",
        1,
        out,
    )
    assert out[0] == expected


@pytest.mark.parametrize(
    ("attributes", "metadata", "allowed", "refused", "message"),
    [
        ('"amdgpu-flat-work-group-size"="1,128"', "", {"block": 128}, {"block": (65, 2)}, "at most 128 threads"),
        ('"amdgpu-flat-work-group-size"="64,128"', "", {"block": 64}, {"block": 32}, "at least 64 threads"),
        ('"amdgpu-max-num-workgroups"="8,2,1"', "", {"grid": (8, 2)}, {"grid": (1, 3)}, "at most 2 workgroups along y"),
        ("!reqd_work_group_size !1", "", {"block": (32, 2)}, {"block": 64}, r"a block of \(32, 2, 1\)"),
        ("", ", !range !0", {"block": 32}, {"block": 33}, "at most 32 threads"),
    ],
)
def test_a_launch_past_the_kernels_bounds_is_refused(attributes, metadata, allowed, refused, message):
    after = "!0 = !{i32 0, i32 32}\n!1 = !{i32 32, i32 2, i32 1}"
    body = f"%r = call i32 @llvm.amdgcn.workitem.id.x(){metadata}"
    assert run("i32", "", body, attributes=attributes, after=after, **allowed)[0][0] == 0
    with pytest.raises(simgpu.InputError, match=message):
        run("i32", "", body, attributes=attributes, after=after, **refused)


def test_affine_ceildiv_of_the_least_index():
    text = """func.func @f(%a: index) -> index {
        %r = affine.apply affine_map<(d0) -> (d0 ceildiv 3)>(%a)
        return %r : index
    }"""
    assert outcome(text, -(2**63))[0] == [-(2**63 // 3)]


def test_a_launch_past_a_global_ids_bound_is_refused():
    text = "func.func @f() -> index {\n%r = gpu.global_id x upper_bound 8\nreturn %r : index\n}"
    assert outcome(text, block=4, grid=2)[0] == list(range(8))
    with pytest.raises(simgpu.InputError, match="at most 8 threads"):
        outcome(text, block=4, grid=3)
