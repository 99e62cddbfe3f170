"""Flags and attributes that give poison, or that bound a launch."""

from contextlib import nullcontext

import numpy as np
import pytest

import simgpu
from tests.exactness.support import outcome, run
from tests.llvm.support import launch

LEAST, NAN = -(2**31), float("nan")
WIDE = "%w = sext i32 %x to i128; "
CALLEE = "define i32 @g(i32 range(i32 0, 8) %a) {\nret i32 %a\n}\n!0 = !{i32 0, i32 2, i32 6, i32 8}"
CALLEE += "\ndefine ptr @same(ptr %a) {\nret ptr %a\n}\n!1 = !{i64 8}"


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


POINTER = "%p = getelementptr i8, ptr %out, i32 %x; "
MAYBE_NULL = "%c = icmp eq i32 %x, 0; %p = select i1 %c, ptr null, ptr %out; "
THROUGH = "%q = call ptr @same(ptr {} %p); %r = ptrtoint ptr %q to i64"
RETURNED = "%q = call {} ptr @same(ptr %p); %r = ptrtoint ptr %q to i64"
LOADED = "%s = alloca ptr, addrspace(5); store ptr %p, ptr addrspace(5) %s; %q = load ptr, ptr addrspace(5) %s, {}; "
LOADED += "%r = ptrtoint ptr %q to i64"
ASSUMED = "call void @llvm.assume(i1 true) [ {} ]; %r = add i64 0, 0"
DROPPED = "%v = call i32 @g(i32 {}); %r = add i64 0, 0"


@pytest.mark.parametrize(
    ("body", "kept", "broken", "kind"),
    [
        (MAYBE_NULL + THROUGH.format("nonnull"), 1, 0, "poison"),
        (MAYBE_NULL + RETURNED.format("nonnull"), 1, 0, "poison"),
        (MAYBE_NULL + LOADED.format("!nonnull !{}"), 1, 0, "poison"),
        (MAYBE_NULL + ASSUMED.format('"nonnull"(ptr %p)'), 1, 0, "poison"),
        (POINTER + THROUGH.format("align 8"), 8, 4, "poison"),
        (POINTER + RETURNED.format("align 8"), 8, 4, "poison"),
        (POINTER + LOADED.format("!align !1"), 8, 4, "poison"),
        (POINTER + ASSUMED.format('"align"(ptr %p, i64 8)'), 8, 4, "out-of-bounds"),
        (POINTER + ASSUMED.format('"align"(ptr %p, i64 8, i64 4)'), 4, 8, "out-of-bounds"),
        (
            POINTER + "call void @llvm.memset.p0.i64(ptr align 8 %p, i8 0, i64 4, i1 false); %r = add i64 0, 0",
            8,
            4,
            "poison",
        ),
        (POINTER + THROUGH.format("dereferenceable(8)"), 8, 9, "out-of-bounds"),
        (POINTER + THROUGH.format("dereferenceable(8)"), 0, -1, "out-of-bounds"),
        (POINTER + LOADED.format("!dereferenceable !1"), 8, 9, "out-of-bounds"),
        (POINTER + ASSUMED.format('"dereferenceable"(ptr %p, i64 8)'), 8, 9, "out-of-bounds"),
        (MAYBE_NULL + THROUGH.format("dereferenceable_or_null(17)"), 0, 1, "out-of-bounds"),
        ("%a = call i32 @llvm.smax.i32(i32 range(i32 0, 4) %x, i32 0); %r = zext i32 %a to i64", 3, 4, "poison"),
        ("%a = shl i32 0, %x; " + DROPPED.format("noundef %a"), 31, 32, "poison"),
        (DROPPED.format("noundef range(i32 0, 4) %x"), 3, 4, "poison"),
        (
            "%s = alloca i64, addrspace(5); store i32 0, ptr addrspace(5) %s;"
            "%p = getelementptr i8, ptr addrspace(5) %s, i32 %x; %v = load i32, ptr addrspace(5) %p, !noundef !{};"
            "%r = add i64 0, 0",
            0,
            4,
            "uninitialized",
        ),
        (
            "%s = alloca ptr, addrspace(5); %far = getelementptr i8, ptr %out, i32 %x;"
            "store ptr %far, ptr addrspace(5) %s;"
            "%q = load ptr, ptr addrspace(5) %s; %p = getelementptr inbounds i8, ptr %q, i32 -9; %r = load i64, ptr %p",
            16,
            17,
            "poison",
        ),
    ],
)
def test_the_attributes_of_calls_and_loads_are_kept(body, kept, broken, kind):
    store("i64", body, kept)
    with pytest.raises(simgpu.KernelFault) as raised:
        store("i64", body, broken)
    assert {finding.kind for finding in raised.value.findings} == {kind}


def test_mlirs_spelling_of_those_attributes_is_kept_too():
    text = """llvm.func @same(%p: !llvm.ptr {llvm.align = 8 : i64}) -> !llvm.ptr { llvm.return %p : !llvm.ptr }
    llvm.func @k(%table: !llvm.ptr, %i: i32) attributes {rocdl.kernel} {
      %p = llvm.getelementptr %table[%i] : (!llvm.ptr, i32) -> !llvm.ptr, i8
      %q = llvm.call @same(%p) : (!llvm.ptr {llvm.dereferenceable = 8 : i64}) -> !llvm.ptr
      llvm.store %q, %table : !llvm.ptr, !llvm.ptr
      %r = llvm.load %table dereferenceable<bytes = 16> : !llvm.ptr -> !llvm.ptr
      llvm.return
    }"""
    outcome(text, np.zeros(3, np.uint64), 8)
    for at, expected in (
        (4, [("poison", 5)]),
        (16, [("out-of-bounds", 6)]),
        (24, [("out-of-bounds", 4), ("out-of-bounds", 6)]),
    ):
        with pytest.raises(simgpu.KernelFault) as raised:
            outcome(text, np.zeros(3, np.uint64), at)
        assert [(each.kind, each.line) for each in raised.value.findings] == expected


def test_noundef_does_not_accuse_what_llvm_cannot_know_or_what_libraries_pass_on():
    rest = f"{CALLEE}\n@lds = addrspace(3) global i32 undef"
    assert launch("", "%v = load i32, ptr addrspace(3) @lds\ncall i32 @g(i32 noundef %v)", rest=rest).notes == []
    (note,) = launch("", "call i32 @g(i32 noundef poison)", rest=rest).notes
    assert "`noundef`" in note.message


def test_a_binding_that_is_not_used_may_be_null_despite_nonnull():
    assert launch("ptr noundef nonnull align 16 %unused", "", None).notes == []


@pytest.mark.parametrize(("use", "levels"), [("add i32 %f, 1", {"assumed"}), ("and i32 %f, 0", set())])
def test_a_result_that_rests_on_frozen_poison_is_not_exact(use, levels):
    body = f"%p = shl i32 1, %x; %f = freeze i32 %p; %r = {use}"
    assert run("i32", "i32 %x", body, 32)[1] == levels
    assert run("i32", "i32 %x", body, 31)[1] == set()


@pytest.mark.parametrize(
    ("flags", "first", "second", "is_poison"),
    [
        ("inbounds nuw", 4, 4, False),
        ("inbounds nuw", 4, 400, False),  # masked
        ("inbounds nuw", -8, 4, False),
        ("", -4, 8, False),
        ("nusw", 8, -4, False),
        ("nusw", -4, 8, True),
        ("nuw", -4, 8, True),
        ("nuw", 8, -4, True),
    ],
)
def test_a_fat_pointer_must_not_wrap_into_its_buffer_despite_its_flags(flags, first, second, is_poison):
    body = f"""%fat = call ptr addrspace(7) @llvm.amdgcn.make.buffer.rsrc.p7.p0(ptr %out, i16 0, i64 16, i32 159744)
        %a = getelementptr i8, ptr addrspace(7) %fat, i32 %x
        %b = getelementptr {flags} i8, ptr addrspace(7) %a, i32 {second}
        %r = load i32, ptr addrspace(7) %b"""
    with pytest.raises(simgpu.KernelFault, match="offset wraps") if is_poison else nullcontext():
        store("i32", body, first)


def lane_id(low, high, use="add i32 %id, 0", result="i32"):
    body = f"""%low = call noundef range(i32 0, {low}) i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
        %id = call noundef range(i32 0, {high}) i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %low); %r = {use}
        store {result} %r, ptr addrspace(5) %s"""
    return run(result, "", f"%s = alloca i32, addrspace(5); {body}", block=64)


def test_a_lane_id_may_be_one_past_its_range_unless_the_result_hangs_on_that():
    assert lane_id(32, 63) == (list(range(64)), set())
    assert lane_id(32, 63, "icmp ult i32 %id, 32", "i1")[1] == set()
    assert lane_id(32, 63, "icmp eq i32 %id, 63", "i1")[1] == {"assumed"}
    assert lane_id(33, 64, "icmp eq i32 %id, 63", "i1")[1] == set()


def test_a_lane_id_with_the_range_of_a_smaller_wave_is_poison():
    body = """%low = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
        %id = call range(i32 0, 32) i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %low)
        %at = getelementptr i32, ptr %out, i32 %tid
        store i32 %id, ptr %at"""
    with pytest.raises(simgpu.KernelFault, match="outside its `range`"):
        launch("ptr %out", body, np.zeros(64, np.int32), block=64)


@pytest.mark.parametrize(
    ("asked", "grid", "notes"), [("block_id", 3, 0), ("block_id", 5, 1), ("grid_dim", 4, 0), ("grid_dim", 3, 1)]
)
def test_a_grid_that_breaks_the_known_one_is_noted(asked, grid, notes):
    text = f"""func.func @f() -> index attributes {{gpu.known_grid_size = array<i32: 4, 1, 1>}} {{
        %r = gpu.{asked} x
        return %r : index
    }}"""
    found = simgpu.parse(text, target="gfx942").launch(grid=grid).notes
    assert ["known_grid_size" in note.message for note in found] == [True] * notes


@pytest.mark.parametrize("address", ["null", "inttoptr (i32 64 to ptr addrspace(3))"])
def test_an_lds_address_that_is_a_plain_number_is_refused_and_not_accused(address):
    with pytest.raises(simgpu.InputError, match="LDS address that is a plain number"):
        launch("", f"store i32 1, ptr addrspace(3) {address}")
