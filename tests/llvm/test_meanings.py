"""Poison, traps, the hardware's own intrinsics, the device library, and clang's kernels."""

import math
from fractions import Fraction

import numpy as np
import pytest

import simgpu
from tests.llvm.support import RECORD, evaluate, launch, sample

OUT = "ptr addrspace(1) %out"


def stores(body, *arguments, parameters=""):
    """The i32 %r, once stored with checks on."""
    out = np.zeros(1, np.int32)
    launch(OUT + parameters, f"{body}\nstore i32 %r, {OUT}", out, *arguments)
    return out[0]


@pytest.mark.parametrize(
    "line",
    [
        "add nsw i32 %x, %x",
        "mul nuw i32 %x, 4",
        "shl i32 1, %x",
        "lshr exact i32 %x, 1",
        "or disjoint i32 %x, 1",
        "call i32 @llvm.ctlz.i32(i32 0, i1 true)",
        "call i32 @llvm.abs.i32(i32 -2147483648, i1 true)",
        "extractelement <2 x i32> zeroinitializer, i32 %x",
        "add i32 undef, %x",
    ],
)
def test_poison_is_a_fault_when_stored_unless_it_is_frozen(line):
    with pytest.raises(simgpu.KernelFault) as raised:
        stores(f"%r = {line}", 2**31 - 1, parameters=", i32 %x")
    assert [finding.kind for finding in raised.value.findings] == ["poison"]
    stores(f"%p = {line}\n%r = freeze i32 %p", 2**31 - 1, parameters=", i32 %x")


def test_undefined_bytes_do_not_spoil_their_neighbours():
    body = """%bytes = insertelement <4 x i8> undef, i8 %x, i32 1
        %word = bitcast <4 x i8> %bytes to i32
        %low = lshr i32 %word, 8
        %r = and i32 %low, {}"""
    assert stores(body.format(255), 77, parameters=", i8 %x") == 77
    with pytest.raises(simgpu.KernelFault):
        stores(body.format(511), 77, parameters=", i8 %x")


@pytest.mark.parametrize(
    "line", ["call void @llvm.trap()\nunreachable", "unreachable", "call void @llvm.assume(i1 false)\nret void"]
)
def test_what_must_not_be_reached(line):
    body = f"%bad = icmp eq i32 %tid, 5\nbr i1 %bad, label %stop, label %go\nstop:\n{line}\ngo:"
    launch("", body, block=5)
    with pytest.raises(simgpu.KernelFault) as raised:
        launch("", body, block=6)
    assert [finding.line for finding in raised.value.findings] == [6]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("perm(i32 u0x80850000, i32 u0x33221100, i32 u0x0D0C0B01)", 0xFF00FF11),
        ("ubfe.i32(i32 u0xABCDEF12, i32 8, i32 12)", 0xDEF),
        ("sbfe.i32(i32 u0xABCDEF12, i32 8, i32 12)", 0xFFFFFDEF),
        ("ubfe.i32(i32 -1, i32 3, i32 0)", 0),
        ("alignbyte(i32 u0x11223344, i32 u0x55667788, i32 1)", 0x44556677),
        ("mul.i24.i32(i32 16777215, i32 3)", 2**32 - 3),
        ("mulhi.u24(i32 16777215, i32 16777215)", (2**24 - 1) ** 2 >> 32),
        ("frexp.exp.i32.f32(float 0x36A0000000000000)", 2**32 - 148),
        ("wavefrontsize()", 64),
    ],
)
def test_the_hardwares_integer_instructions(call, expected):
    assert int(evaluate("", f"%r = call i32 @llvm.amdgcn.{call}", "i32").view(np.uint32).ravel()[0]) == expected


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("llvm.amdgcn.fract.f32(float 0xBE10000000000000)", 1 - 2**-24),
        ("llvm.amdgcn.frexp.mant.f32(float -12.0)", -0.75),
        ("llvm.ldexp.f32.i32(float 3.0, i32 -150)", 2**-148),
        ("llvm.ldexp.f32.i32(float 1.0, i32 2147483647)", math.inf),
        ('llvm.fptrunc.round.f32.f64(double 1.0000000001, metadata !"round.upward")', 1 + 2**-23),
        ("llvm.powi.f32.i32(float 2.0, i32 -3)", 0.125),
        ("__ocml_exp10_f32(float 2.0)", 100),
        ("__ocml_fmax_f32(float +qnan, float -2.0)", -2),
    ],
)
def test_float_intrinsics_and_library_calls(call, expected):
    rest = "declare float @__ocml_exp10_f32(float)\ndeclare float @__ocml_fmax_f32(float, float)"
    assert evaluate("", f"%r = call float @{call}", "float", rest=rest).ravel()[0] == expected


def test_the_segments_of_two_over_pi_add_up():
    body = "%r = call double @llvm.amdgcn.trig.preop.f64(double 1.0, i32 %n)"
    segments = evaluate("i32 %n", body, "double", np.arange(2, dtype=np.int32))
    exact = Fraction("0.63661977236758134307553505349005744813783858296182579499")
    assert 0 <= exact - sum(map(Fraction, segments.ravel()[:2])) < Fraction(1, 2**106)


def test_positions_from_the_device_library():
    body = f"""%x = call i64 @_Z13get_global_idj(i32 0)
        %n = call i64 @__ockl_get_num_groups(i32 1)
        %p = getelementptr i64, {OUT}, i64 %x
        store i64 %n, ptr addrspace(1) %p"""
    rest = "declare i64 @_Z13get_global_idj(i32)\ndeclare i64 @__ockl_get_num_groups(i32)"
    launch(OUT, body, out := np.zeros(7, np.int64), rest=rest, grid=(2, 5), block=3, check=False)
    assert out.tolist() == [5] * 6 + [0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("%r = call float @__ocml_j0_f32(float 1.0)", "@__ocml_j0_f32 is only declared"),
        ("call void @kernel()", "recursion is more than 1,024 calls deep"),
        ("%r = alloca i32, i32 %tid, addrspace(5)", "known only at run time"),
        ("%r = call range(i32 0, 2) i32 @llvm.amdgcn.workitem.id.x()", "compiled for at most 2 threads"),
    ],
)
def test_refusals_name_their_line(line, cause):
    with pytest.raises(simgpu.InputError, match=f"line 3.*{cause}"):
        launch("", line, rest="declare float @__ocml_j0_f32(float)", block=4)


def test_another_targets_code_behind_a_constant_is_not_refused():
    body = """%version = load i32, ptr addrspace(4) @__oclc_ISA_version
        %new = icmp sgt i32 %version, 9999
        br i1 %new, label %rdna, label %done
        rdna:
        %x = call i32 @llvm.amdgcn.permlane64.i32(i32 1)
        br label %done
        done:
        %r = phi i32 [%x, %rdna], [2, %0]"""
    assert evaluate("", body, "i32", rest="@__oclc_ISA_version = addrspace(4) constant i32 9402").ravel()[0] == 2


def test_a_loop_with_two_entries_of_which_one_is_never_taken():
    body = """br i1 %flag, label %a, label %b
        a:
        %x = phi i32 [0, %0], [%next, %b]
        br label %b
        b:
        %r = phi i32 [1, %0], [%x, %a]
        %next = add i32 %r, 2
        %more = icmp ult i32 %r, 6
        br i1 %more, label %a, label %done
        done:"""
    assert [evaluate("i1 %flag", body, "i32", flag)[0] for flag in (True, False)] == [6, 7]


def test_an_old_ballot():
    body = "%r = call i64 @llvm.amdgcn.icmp.i64.i32(i32 %x, i32 0, i32 40)"  # signed less than
    assert evaluate("i32 %x", body, "i64", np.array([-1, 0, 5, -7], np.int32)).tolist() == [0b1001] * 4


def test_empty_assembly_passes_its_operand_on():
    assert stores('%r = call i32 asm sideeffect "", "=v,0"(i32 41)') == 41


def test_a_pointer_read_from_the_first_lane():
    body = f"""%own = getelementptr i32, {OUT}, i32 %tid
        %first = call ptr addrspace(1) @llvm.amdgcn.readfirstlane.p1(ptr addrspace(1) %own)
        %old = atomicrmw add ptr addrspace(1) %first, i32 1 monotonic"""
    launch(OUT, body, out := np.zeros(65, np.int32), block=70)
    assert out[[0, 64]].tolist() == [64, 6]


def test_workgroups_take_a_lock_in_turn():
    body = f"""br label %spin
        spin:
        %try = cmpxchg ptr addrspace(1) %lock, i32 0, i32 1 syncscope("agent") acquire monotonic
        %held = extractvalue {{i32, i1}} %try, 1
        br i1 %held, label %inside, label %spin
        inside:
        %x = load i32, {OUT}
        %y = add i32 %x, 2
        store i32 %y, {OUT}
        store atomic i32 0, ptr addrspace(1) %lock syncscope("agent") release, align 4"""
    launch(f"{OUT}, ptr addrspace(1) %lock", body, out := np.zeros(1, np.int32), np.zeros(1, np.int32), grid=5)
    assert out[0] == 10


def test_an_intrinsic_called_by_name_from_mlir():
    text = """llvm.func @f(%x: i32) -> i32 {
        %poison = llvm.mlir.constant(false) : i1
        %r = llvm.call_intrinsic "llvm.cttz.i32"(%x, %poison) : (i32, i1) -> i32
        llvm.return %r : i32
    }"""
    assert simgpu.parse(text, target="gfx942").launch(np.array([0, 40], np.int32)).results[0].tolist() == [32, 3]


def run_sample(name):
    text, arguments, sizes = sample(name)
    notes = simgpu.parse(text).launch(*arguments, **sizes).notes
    assert [note.kind for note in notes] == ["unwritten"] * (name == "records")  # which stops at 120 of 128
    return arguments


def test_opencl_from_clang():
    x, out, copies, n = run_sample("records")
    g = np.arange(128)
    t = g % 64
    tile = (x * (t % 5)).reshape(2, 64)
    mirrored = tile[:, ::-1].ravel()
    picked = np.choose(t % 5, [mirrored, -mirrored, 7, mirrored**2, 7])
    either = np.where(t % 2, tile[g // 64, 1], x)
    expected = picked + (1 + 3 * (t % 2) + t % 3) + np.array([*b"hi\n"])[t % 3] + either + 128
    assert out.tolist() == np.where(g < n, expected, 0).tolist()
    fifth = copies.view(RECORD)[5]
    assert (fifth["a"], fifth["b"].tolist(), fifth["c"], fifth["d"]) == (2.5, [4, 5, 5], 7, 8)


def test_unoptimised_hip_from_clang():
    x, sums, count, _ = run_sample("squares")
    assert sums.tolist() == [2 * (x[:64] ** 2).sum() + 5, 2 * (x[64:100] ** 2).sum() + 5]
    assert count[0] == 6


def test_staging_through_lds():
    x, out, trips = run_sample("staged")
    assert out.tolist() == (x[256:].reshape(16, 16).astype(float).sum(axis=0) * trips / 2).tolist()


@pytest.mark.parametrize(
    ("name", "type", "mask"), [("exec", "i64", 2**35 - 1), ("exec_lo", "i32", -1), ("exec_hi", "i32", 7)]
)
def test_the_execution_mask_is_read_by_name(name, type, mask):
    text = f"""define amdgpu_kernel void @k(ptr addrspace(1) %out) {{
  %mask = call {type} @llvm.read_register.{type}(metadata !0)
  store {type} %mask, ptr addrspace(1) %out
  ret void
}}
!0 = !{{!"{name}"}}"""
    out = np.zeros(1, f"int{type[1:]}")
    simgpu.parse(text, target="gfx942").launch(out, block=35)
    assert out[0] == mask
