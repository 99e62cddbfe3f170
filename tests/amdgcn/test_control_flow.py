"""Branches, loops, EXEC, MODE and calls."""

import numpy as np
import pytest

import simgpu
from simgpu.program.opcodes import Opcode
from simgpu.program.steps import BufferAt, Move, Store
from tests.amdgcn.kernels import assembled, compiled

LANES = np.arange(64, dtype=np.uint32)
# v1 comes from the first buffer and goes to the second.
BEGIN = """s_load_dwordx4 s[4:7], s[0:1], 0
v_lshlrev_b32 v9, 2, v0
s_waitcnt lgkmcnt(0)
global_load_dword v1, v9, s[4:5]
s_waitcnt vmcnt(0)
"""
END = "\nglobal_store_dword v9, v1, s[6:7]"


def through(body, given=LANES, block=64, **directives):
    kernel, out = assembled(BEGIN + body.strip() + END, **directives), np.zeros(block, np.uint32)
    notes = kernel.launch(np.asarray(given, np.uint32), out, grid=1, block=block).notes
    assert [note for note in notes if note.kind != "hazard"] == []
    return out, kernel


def steps_of(kernel):
    ((_, program),) = kernel._executable._programs._programs
    return program.steps


def test_exec_is_seen_to_be_whole_again_after_if_and_else():
    out, kernel = through("""
        v_cmp_lt_u32 vcc, 20, v1
        s_and_saveexec_b64 s[8:9], vcc
        s_xor_b64 s[8:9], exec, s[8:9]
        s_cbranch_execz else
        v_add_u32 v1, 100, v1
        v_add_u32 v1, 100, v1
    else:
        s_andn2_saveexec_b64 s[8:9], s[8:9]
        v_mov_b32 v1, 7
        s_or_b64 exec, exec, s[8:9]
    """)
    assert out.tolist() == np.where(LANES > 20, LANES + 200, 7).tolist()
    assert [step.predicate for step in steps_of(kernel) if isinstance(step, Store)] == [None]
    assert sum(isinstance(step, Move) and step.opcode is Opcode.SELECT for step in steps_of(kernel)) == 1


def test_lanes_leave_a_loop_one_by_one():
    out, _ = through("""
        v_mov_b32 v2, v1
        v_mov_b32 v1, 0
        s_mov_b64 s[8:9], 0
    again:
        v_add_u32 v1, v1, v2
        v_cmp_eq_u32 vcc, 0, v2
        v_add_u32 v2, -1, v2
        s_or_b64 s[8:9], vcc, s[8:9]
        s_andn2_b64 exec, exec, s[8:9]
        s_cbranch_execnz again
        s_or_b64 exec, exec, s[8:9]
    """)
    assert out.tolist() == (LANES * (LANES + 1) // 2).tolist()


def test_exec_may_grow_in_a_loop():
    out, _ = through("""
        s_mov_b64 exec, 1
    again:
        v_add_u32 v1, 1, v1
        s_lshl_b64 s[8:9], exec, 1
        s_cmp_eq_u64 exec, -1
        s_cselect_b32 s10, 1, 0
        s_or_b64 exec, exec, s[8:9]
        s_cmp_eq_u32 s10, 1
        s_cbranch_scc0 again
    """)
    assert out.tolist() == [64] * 64


def test_a_loop_may_be_entered_in_its_middle():
    body = """
        v_readfirstlane_b32 s8, v1
        s_bitcmp1_b32 s8, 0
        s_cbranch_scc1 middle
    top:
        v_add_u32 v1, 1000, v1
    middle:
        v_add_u32 v1, 1, v1
        s_sub_u32 s8, s8, 1
        s_cbranch_scc0 top
    """
    out, _ = through(body, [2] * 64 + [3] * 64, block=128)
    assert out.tolist() == [3005] * 64 + [3007] * 64


def test_a_loop_may_change_registers_that_it_does_not_name():
    body = """
        s_mov_b32 s10, 1
        s_mov_b32 s11, 2
        s_mov_b32 m0, 0
    again:
        v_add_u32 v1, s11, v1
        s_movreld_b32 s10, 50
        s_add_u32 m0, m0, 1
        s_cmp_lt_u32 m0, 3
        s_cbranch_scc1 again
    """
    assert through(body)[0].tolist() == (LANES + 54).tolist()


def test_lanes_past_the_last_thread_run_when_exec_is_set():
    body = """
        s_or_saveexec_b64 s[8:9], -1
        v_mov_b32 v2, 0
        v_writelane_b32 v2, 42, 63
        scratch_store_dword off, v2, off
        scratch_load_dword v3, off, off
        s_waitcnt vmcnt(0)
        s_mov_b64 exec, s[8:9]
        v_readlane_b32 s10, v3, 63
        v_add_u32 v1, s10, v1
    """
    out, _ = through(body, LANES[:5], block=5, private_segment_fixed_size=4, enable_private_segment=1)
    assert out.tolist() == [42, 43, 44, 45, 46]


def test_a_mode_that_is_set_in_a_loop_holds_from_the_next_trip_on():
    body = """
        s_mov_b32 s8, 1
        v_mov_b32 v2, v1
        v_mov_b32 v1, 0
    again:
        v_add_f32 v3, v2, v2
        v_add_u32 v1, v1, v3
        s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 3
        s_sub_u32 s8, s8, 1
        s_cbranch_scc0 again
    """
    assert through(body)[0].tolist() == (2 * LANES).tolist()  # subnormals: flushed once, and then kept


def test_a_mode_may_come_from_memory():
    body = """
        v_readfirstlane_b32 s8, v1
        s_getreg_b32 s9, hwreg(HW_REG_MODE, 4, 2)
        s_setreg_b32 hwreg(HW_REG_MODE, 4, 2), s8
        v_add_f32 v2, v1, v1
        s_setreg_b32 hwreg(HW_REG_MODE, 4, 2), s9
        v_add_f32 v3, v1, v1
        v_add_u32 v1, v2, v3
    """
    assert through(body, [3] * 64 + [4] * 64, block=128)[0].tolist() == [6] * 64 + [0] * 64


def test_vskip_turns_vector_instructions_off_in_its_own_wave():
    body = """
        v_readfirstlane_b32 s8, v1
        s_mov_b32 s9, 5
        s_setvskip s8, 0
        v_add_u32 v1, 100, v1
        v_readfirstlane_b32 s9, v1
        s_setvskip 0, 0
        v_add_u32 v1, s9, v1
    """
    assert through(body, [1] * 64 + [2] * 64, block=128)[0].tolist() == [6] * 64 + [204] * 64


def test_gpr_indexing_picks_registers_as_the_kernel_runs():
    body = """
        v_mov_b32 v2, 20
        v_mov_b32 v3, 30
        v_mov_b32 v4, 40
        v_readfirstlane_b32 s8, v1
        s_set_gpr_idx_on s8, gpr_idx(SRC1,DST)
        v_add_u32 v2, 1, v3
        s_set_gpr_idx_off
        v_mad_u32_u24 v1, v2, 64, v3
    """
    assert through(body, [0] * 64 + [1] * 64, block=128)[0].tolist() == [31 * 64 + 30] * 64 + [20 * 64 + 41] * 64


def test_a_function_returns_to_each_of_its_callers():
    out, kernel = through("""
        s_call_b64 s[20:21], double
        v_add_u32 v1, 1, v1
        s_call_b64 s[20:21], double
        s_branch done
    double:
        v_add_u32 v1, v1, v1
        s_setpc_b64 s[20:21]
    done:
    """)
    assert out.tolist() == (4 * LANES + 2).tolist()
    assert not any(isinstance(step, BufferAt) for step in steps_of(kernel))


CALLS = """
@table = internal addrspace(1) constant [2 x ptr] [ptr @fibonacci, ptr @negated]

define internal i32 @fibonacci(i32 %n) noinline {
  %small = icmp ult i32 %n, 2
  br i1 %small, label %done, label %more
more:
  %n1 = sub i32 %n, 1
  %n2 = sub i32 %n, 2
  %a = call i32 @fibonacci(i32 %n1)
  %b = call i32 @fibonacci(i32 %n2)
  %sum = add i32 %a, %b
  ret i32 %sum
done:
  ret i32 %n
}

define internal i32 @negated(i32 %n) noinline {
  %r = sub i32 0, %n
  ret i32 %r
}

define amdgpu_kernel void @k(ptr addrspace(1) %p) {
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %at = getelementptr i32, ptr addrspace(1) %p, i32 %t
  %x = load i32, ptr addrspace(1) %at
  %odd = and i32 %t, 1
  %slot = getelementptr ptr, ptr addrspace(1) @table, i32 %odd
  %f = load ptr, ptr addrspace(1) %slot
  %y = call i32 %f(i32 %x)
  %z = call i32 @fibonacci(i32 3)
  %r = add i32 %y, %z
  store i32 %r, ptr addrspace(1) %at
  ret void
}
"""


@pytest.mark.parametrize(
    ("target", "level"), [("gfx908", 2), ("gfx90a", 0), ("gfx942", 2), ("gfx1100", 0), ("gfx1201", 2)]
)
def test_recursion_and_function_pointers(target, level):
    values = np.arange(70, dtype=np.int32) % 7
    expected = np.where(np.arange(70) % 2, -values, np.array([0, 1, 1, 2, 3, 5, 8])[values]) + 2
    assert compiled(CALLS, target, level).launch(values, grid=1, block=70).notes == []
    assert values.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("instruction", "cause"),
    [
        ("image_load v2, v[0:3], s[8:15] dmask:0x1 unorm", "image_load: graphics and image instructions are not"),
        ("ds_add_u32 v0, v1 gds", "ds_add_u32: `gds` is not modelled"),
        ("s_getreg_b32 s8, hwreg(HW_REG_TRAPSTS)", "s_getreg_b32: HW_REG_TRAPSTS is not modelled"),
        ("s_setpc_b64 s[4:5]", "s_setpc_b64: it jumps to an address that could not be foreseen"),
    ],
)
def test_what_is_not_modelled_is_refused_only_if_a_lane_gets_there(instruction, cause):
    body = f"""v_cmp_eq_u32 vcc, 99, v1
        s_and_saveexec_b64 s[8:9], vcc
        s_cbranch_execz past
        {instruction}
    past:
        s_mov_b64 exec, s[8:9]"""
    assert through(body, target="gfx908")[0].tolist() == LANES.tolist()
    with pytest.raises(simgpu.InputError, match=cause):
        through(body, LANES + 50, target="gfx908")


def test_a_trap_is_a_finding():
    with pytest.raises(simgpu.KernelFault, match="the kernel traps"):
        through("s_trap 2")


@pytest.mark.parametrize("loses_lanes", [False, True])
def test_exec_is_seen_to_be_whole_again_after_a_loop(loses_lanes):
    """Unless the loop also drops lanes that it does not gather."""
    body = f"""
        v_mov_b32 v2, 0
        s_mov_b64 s[8:9], 0
    again:
        v_add_u32 v2, 4, v2
        v_cmp_ge_u32 vcc, v2, v1
        s_or_b64 s[8:9], vcc, s[8:9]
        {"v_cmpx_ne_u32 vcc, 9, v1" * loses_lanes}
        s_andn2_b64 exec, exec, s[8:9]
        s_cbranch_execnz again
        s_or_b64 exec, exec, s[8:9]
        global_store_dword v9, v2, s[4:5]
        v_mov_b32 v1, v2
        s_mov_b64 exec, -1
    """
    out, kernel = through(body, LANES.copy())
    assert out.tolist() == np.where((LANES == 9) & loses_lanes, 9, np.maximum((LANES + 3) // 4 * 4, 4)).tolist()
    assert [bool(step.predicate) for step in steps_of(kernel) if isinstance(step, Store)] == [loses_lanes, False]


@pytest.mark.parametrize("block", [1, 5, 70])
@pytest.mark.parametrize(
    "body", ["s_trap 2", "s_load_dword s8, s[4:5], 0x1000\ns_waitcnt lgkmcnt(0)\nv_mov_b32 v1, s8"]
)
def test_a_finding_of_a_scalar_instruction_counts_only_threads(body, block):
    with pytest.raises(simgpu.KernelFault) as fault:
        through(body, np.arange(block), block)
    assert fault.value.findings[0].count == block
