"""Barriers, matrix instructions and cross-lane reads with lanes or waves missing."""

import pytest

import simgpu
from tests.checks.kernels import llvm_outcome, outcome, verdict


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("scf.if %few {; gpu.barrier; }", [4]),
        ("scf.if %first {; gpu.barrier; }; gpu.barrier", [4]),
        ("scf.if %few {; gpu.barrier; } else {; gpu.barrier; }", [4, 6]),
        ("scf.if %first {; rocdl.s.barrier; } else {; rocdl.s.barrier; }", []),
        ("scf.if %few {; memref.store %v, %lds[%tid] : L; }; gpu.barrier", []),
        ("%w = gpu.subgroup_id : index; scf.for %i = %w to %c2 step %c1 {; amdgpu.lds_barrier; }", [5]),
        ("scf.for %i = %wg to %c2 step %c1 {; amdgpu.lds_barrier; }", []),
        ("rocdl.s.barrier.wait id = -1", [3]),
    ],
)
def test_divergent_barriers(body, lines):
    together, apart = (outcome(body, "gfx1201", grid=3, batch_size=size).findings for size in (3, 1))
    assert [(each.kind, each.line) for each in together] == [("divergent-barrier", line) for line in lines]
    assert together == apart


def test_a_short_last_wave_may_meet_but_not_multiply():
    assert verdict(outcome("gpu.barrier", block=100)) == "clean"
    assert verdict(outcome(f"{OPERANDS}; {MFMA}", block=100)) == "inactive-lanes"


def test_an_early_return_before_a_barrier():
    body = "%in_range = icmp ult i32 %tid, 100\nbr i1 %in_range, label %on, label %off\noff:\nret void\non:\n"
    (finding,) = llvm_outcome(body + "call void @llvm.amdgcn.s.barrier()").findings
    assert finding.message == "wave 1 reaches this barrier without its lanes 36..63"


OPERANDS = "%f = arith.sitofp %v : i32 to f32; %c = arith.constant dense<0.0> : vector<4xf32>"
MFMA = "%d = amdgpu.mfma 16x16x4 %f * %f + %c : f32, f32, vector<4xf32>"


def test_a_matrix_instruction_needs_whole_waves_only():
    assert verdict(outcome(f"{OPERANDS}; scf.if %first {{; {MFMA}; }}")) == "clean"
    assert verdict(outcome(f"{OPERANDS}; scf.if %few {{; {MFMA}; }}")) == "inactive-lanes"


@pytest.mark.parametrize(
    ("offset", "kept", "expected"), [(1, "%r", "clean"), (16, "%v", "clean"), (16, "%r", "inactive-lanes")]
)
def test_reading_an_inactive_lane(offset, kept, expected):
    body = f"""%offset = arith.constant {offset} : i32; %width = arith.constant 64 : i32
        scf.if %few {{
          %r, %valid = gpu.shuffle xor %v, %offset, %width : i32
          memref.store {kept}, %out[%tid] : G
        }}"""
    assert verdict(outcome(body)) == expected


@pytest.mark.parametrize(
    ("old", "bound", "expected"),
    [(1, "false", "clean"), (0, "true", "clean"), (1, "true", "inactive-lanes")],
)
def test_dpp_may_ask_for_what_an_inactive_lane_gives(old, bound, expected):
    body = f"""%old = arith.constant {old} : i32; scf.if %few {{
        %r = amdgpu.dpp %old %v wave_shl {{bound_ctrl = {bound}}} : i32; memref.store %r, %out[%tid] : G; }}"""
    assert verdict(outcome(body)) == expected


@pytest.mark.parametrize(
    ("target", "wave", "a", "b", "expected"),
    [
        ("gfx1100", 32, 16, 16, "clean"),
        ("gfx1100", 32, 32, 16, "unreplicated-operand"),
        ("gfx1100", 32, 16, 32, "unreplicated-operand"),
        ("gfx1100", 64, 16, 16, "clean"),
        ("gfx1100", 64, 16, 48, "unreplicated-operand"),
        ("gfx1201", 32, 32, 32, "clean"),
    ],
)
def test_rdna3_operands_must_repeat(target, wave, a, b, expected):
    """`a` and `b` are the periods, in lanes, of the operands' values."""
    operand, result = f"vector<{16 if target == 'gfx1100' else 8}xf16>", f"vector<{256 // wave}xf32>"
    body = "".join(
        f"""%{name}0 = affine.apply affine_map<(t) -> (t mod {period})>(%tid)
        %{name}1 = arith.index_cast %{name}0 : index to i32
        %{name}2 = arith.sitofp %{name}1 : i32 to f16; %{name} = vector.broadcast %{name}2 : f16 to {operand};"""
        for name, period in (("a", a), ("b", b))
    )
    body += f"%c = arith.constant dense<0.0> : {result};"
    body += f"%d = amdgpu.wmma 16x16x16 %a * %b + %c : {operand}, {operand}, {result}"
    assert verdict(outcome(body, target, wave=wave, block=wave)) == expected


@pytest.mark.parametrize(
    ("target", "line", "cause"),
    [
        ("gfx942", "rocdl.s.barrier.signal id = -1", "gfx942 does not have split barriers; gfx1200 and gfx1201 do"),
        ("gfx1100", "rocdl.s.wait.dscnt 0", "gfx1100 does not have s_wait_dscnt"),
        ("gfx1201", "rocdl.s.barrier.signal id = 2", "barrier 2 is not modelled"),
        ("gfx1201", "rocdl.s.wait.tensorcnt 0", "does not have s_wait_tensorcnt"),
        ("gfx942", "gpu.barrier scope <cluster>", "cluster barriers are not modelled"),
        ("gfx942", 'llvm.fence syncscope("block") release', "no scope 'block'"),
        ("gfx942", 'llvm.inline_asm "s_waitcnt lgkm(0)", "" : () -> ()', r"in `s_waitcnt lgkm\(0\)`"),
        ("gfx942", 'llvm.inline_asm "s_waitcnt_vscnt null, 0", "" : () -> ()', "does not have s_waitcnt_vscnt"),
        ("gfx1201", 'llvm.inline_asm "s_barrier", "" : () -> ()', "does not have s_barrier"),
    ],
)
def test_synchronisation_that_cannot_be_run_is_refused(target, line, cause):
    with pytest.raises(simgpu.InputError, match=cause) as refusal:
        outcome(line, target)
    assert refusal.value.line == 3
