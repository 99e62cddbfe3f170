import numpy as np
import pytest

import simgpu
from tests.llvm.support import evaluate, launch

GLOBAL, LDS = "ptr addrspace(1)", "ptr addrspace(3)"
DYNAMIC_LDS = "@lds = external addrspace(3) global [0 x i8]\n@same = external addrspace(3) global [0 x float]"


def resource(size, flags=0x27000):
    operands = f"{GLOBAL} %p, i16 0, i64 {size}, i32 {flags}"
    return f"%rsrc = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1({operands})"


def findings(*arguments, **options):
    with pytest.raises(simgpu.KernelFault) as raised:
        launch(*arguments, **options)
    return raised.value.findings


def test_a_pointer_keeps_its_buffer_through_an_integer_and_another_lane():
    body = f"""%odd = trunc i32 %tid to i1
        %p = select i1 %odd, {GLOBAL} %a, {GLOBAL} %b
        %address = ptrtoint {GLOBAL} %p to i64
        %other = call i64 @llvm.amdgcn.update.dpp.i64(i64 poison, i64 %address, i32 177, i32 15, i32 15, i1 true)
        %moved = add i64 %other, %distance
        %q = inttoptr i64 %moved to {GLOBAL}
        %own = getelementptr i32, {GLOBAL} %q, i32 %tid
        store i32 7, {GLOBAL} %own"""
    parameters, (a, b) = f"{GLOBAL} %a, {GLOBAL} %b, i64 %distance", np.zeros((2, 5), np.int32)
    launch(parameters, body, a, b, 4, block=4)
    assert (a.tolist(), b.tolist()) == ([0, 7, 0, 7, 0], [0, 0, 7, 0, 7])
    (finding,) = findings(parameters, body, a, b, -4, block=4)
    assert (finding.kind, finding.line) == ("out-of-bounds", 10) and "arg0[-1]" in finding.message


def test_lds_addresses_are_32_bits_and_dynamic_arrays_overlap():
    body = f"""store i32 9, {LDS} getelementptr (i8, {LDS} @lds, i32 8)
        %far = getelementptr i8, {LDS} @same, i64 4294967300
        %address = ptrtoint {LDS} %far to i32
        %swizzled = xor i32 %address, 12
        %p = inttoptr i32 %swizzled to {LDS}
        %direct = getelementptr i8, {LDS} %far, i32 4
        %x = load i32, {LDS} %direct
        %y = load i32, {LDS} %p
        %r = add i32 %x, %y"""
    assert evaluate("", body, "i32", rest=DYNAMIC_LDS, shared_bytes=16).ravel()[0] == 18


def test_dynamic_lds_without_a_size_is_not_the_kernels_fault():
    with pytest.raises(simgpu.InputError, match=r"line 3.*shared_bytes"):
        launch("", f"store i32 9, {LDS} @lds", rest=DYNAMIC_LDS)


@pytest.mark.parametrize(
    ("offset", "scalar", "expected"),
    [(4, 0, [1, 2]), (12, 0, [3, 0]), (0, 12, [3, 0]), (-(2**31), 0, [0, 0]), (-4, 8, [0, 0])],
)
def test_a_buffer_load_gives_zero_past_its_records(offset, scalar, expected):
    body = f"""{resource(16)}
        %r = call <2 x i32> @llvm.amdgcn.raw.ptr.buffer.load.v2i32(ptr addrspace(8) %rsrc, i32 %at, i32 %s, i32 0)"""
    got = evaluate(f"{GLOBAL} %p, i32 %at, i32 %s", body, "<2 x i32>", np.arange(8, dtype=np.int32), offset, scalar)
    assert got[0].tolist() == expected


@pytest.mark.parametrize(("target", "expected"), [("gfx942", 0), ("gfx1100", 5)])
def test_only_rdna_can_turn_the_bounds_check_off(target, expected):
    body = f"""{resource(16, 0x21027000)}
        %r = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %rsrc, i32 20, i32 0, i32 0)"""
    assert evaluate(f"{GLOBAL} %p", body, "i32", np.arange(8, dtype=np.int32), target=target)[0] == expected


def test_a_resource_keeps_its_bound_as_a_flat_pointer():
    body = f"""{resource(8)}
        %fat = addrspacecast ptr addrspace(8) %rsrc to ptr addrspace(7)
        %flat = addrspacecast ptr addrspace(7) %fat to ptr
        %r = load <3 x i32>, ptr %flat"""
    assert evaluate(f"{GLOBAL} %p", body, "<3 x i32>", np.array([4, 5, 6], np.int32))[0].tolist() == [4, 5, 0]


def test_a_resource_built_from_four_words():
    body = f"""%address = ptrtoint {GLOBAL} %p to i64
        %halves = insertelement <2 x i64> <i64 poison, i64 {0x27000 << 32 | 12}>, i64 %address, i32 0
        %words = bitcast <2 x i64> %halves to <4 x i32>
        %at = shl i32 %tid, 2
        %old = call i32 @llvm.amdgcn.raw.buffer.atomic.smin.i32(i32 -2, <4 x i32> %words, i32 %at, i32 0, i32 0)"""
    launch(f"{GLOBAL} %p", body, values := np.array([4, -5, 6, 7], np.int32), block=4)
    assert values.tolist() == [-2, -5, -2, 7]


@pytest.mark.parametrize("alignment", ["", "i32 4, "])
def test_masked_accesses_touch_only_their_elements(alignment):
    mask, pointers = "<4 x i1> <i1 true, i1 false, i1 true, i1 false>", f"<4 x {GLOBAL}>"
    body = f"""%x = call <4 x i32> @llvm.masked.load.v4i32.p1({GLOBAL} %a, {alignment}{mask}, <4 x i32> splat (i32 9))
        %p = getelementptr i32, {GLOBAL} %b, <4 x i32> <i32 2, i32 99, i32 0, i32 -1>
        call void @llvm.masked.scatter.v4i32.v4p1(<4 x i32> %x, {pointers} %p, {alignment}{mask})
        %r = call <4 x i32> @llvm.masked.gather.v4i32.v4p1({pointers} %p, {alignment}{mask}, <4 x i32> %x)"""
    a, b = np.array([1, 2, 3], np.int32), np.zeros(3, np.int32)
    assert evaluate(f"{GLOBAL} %a, {GLOBAL} %b", body, "<4 x i32>", a, b)[0].tolist() == [1, 9, 3, 9]
    assert b.tolist() == [3, 0, 1]


def test_blocks_of_a_length_that_differs_by_lane():
    body = f"""%to = getelementptr [4 x i8], {GLOBAL} %b, i32 %tid
        call void @llvm.memset.p1.i32({GLOBAL} %to, i8 9, i32 4, i1 false)
        call void @llvm.memcpy.p1.p1.i32({GLOBAL} %to, {GLOBAL} %a, i32 %tid, i1 false)"""
    launch(f"{GLOBAL} %a, {GLOBAL} %b", body, np.array([1, 2], np.uint8), b := np.zeros((3, 4), np.uint8), block=3)
    assert b.tolist() == [[9, 9, 9, 9], [1, 9, 9, 9], [1, 2, 9, 9]]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("uinc_wrap", [1, 0, 0]), ("udec_wrap", [3, 2, 3]), ("usub_cond", [0, 0, 2]), ("usub_sat", [0, 0, 2])],
)
def test_wrapping_atomics(kind, expected):
    body = f"%own = getelementptr i32, {GLOBAL} %p, i32 %tid\n%old = atomicrmw {kind} {GLOBAL} %own, i32 3 monotonic"
    launch(f"{GLOBAL} %p", body, values := np.array([0, 3, 5], np.int32), block=3)
    assert values.tolist() == expected


def test_an_atomic_load_may_read_an_array_that_cannot_be_written():
    values = np.array([6], np.int32)
    values.flags.writeable = False
    assert evaluate(f"{GLOBAL} %p", f"%r = load atomic i32, {GLOBAL} %p acquire, align 4", "i32", values)[0] == 6


def test_a_global_can_hold_the_address_of_another():
    address = f"{GLOBAL} getelementptr (i8, {GLOBAL} @rows, i64 10)"
    rest = f"""@rows = addrspace(1) constant [2 x <3 x i16>] [<3 x i16> undef, <3 x i16> <i16 4, i16 5, i16 6>]
        @link = addrspace(1) global {{i8, {GLOBAL}}} {{i8 undef, {address}}}"""
    body = f"""%pair = load {{i8, {GLOBAL}}}, {GLOBAL} @link
        %p = extractvalue {{i8, {GLOBAL}}} %pair, 1
        %r = load i16, {GLOBAL} %p"""
    assert evaluate("", body, "i16", rest=rest)[0] == 5


def test_a_callee_changes_only_its_own_copy_of_a_byval_argument():
    private = "ptr addrspace(5)"
    rest = f"define void @clear({private} byval(i32) %p) {{\nstore i32 0, {private} %p\nret void\n}}"
    body = f"""%p = alloca i32, addrspace(5)
        store i32 8, {private} %p
        call void @clear({private} byval(i32) %p)
        %r = load i32, {private} %p"""
    assert evaluate("", body, "i32", rest=rest)[0] == 8


def test_the_launchs_packets():
    body = """%dispatch = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
        %implicit = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
        %p = getelementptr i8, ptr addrspace(4) %{}, i64 {}
        %r = load <3 x i32>, ptr addrspace(4) %p"""
    sizes = {"grid": (2, 3, 1), "block": (4, 1, 5)}
    assert evaluate("", body.format("dispatch", 12), "<3 x i32>", **sizes).reshape(-1, 3)[0].tolist() == [8, 3, 5]
    assert evaluate("", body.format("implicit", 0), "<3 x i32>", **sizes).reshape(-1, 3)[0].tolist() == [2, 3, 1]
    with pytest.raises(simgpu.InputError, match="byte 80 of the implicit arguments is not modelled"):
        evaluate("", body.format("implicit", 80), "<3 x i32>", **sizes)


def test_a_direct_loads_offset_moves_both_ends():
    body = f"""%own = getelementptr i32, {GLOBAL} %p, i32 %tid
        call void @llvm.amdgcn.global.load.lds({GLOBAL} %own, {LDS} @lds, i32 4, i32 8, i32 0)
        call void @llvm.amdgcn.s.waitcnt(i32 0)
        %at = getelementptr i32, {LDS} getelementptr (i8, {LDS} @lds, i32 8), i32 %tid
        %x = load i32, {LDS} %at
        %to = getelementptr i32, {GLOBAL} %out, i32 %tid
        store i32 %x, {GLOBAL} %to"""
    arguments = np.arange(66, dtype=np.int32), np.zeros(64, np.int32)
    launch(f"{GLOBAL} %p, {GLOBAL} %out", body, *arguments, rest=DYNAMIC_LDS, block=64, shared_bytes=264)
    assert arguments[1].tolist() == list(range(2, 66))
