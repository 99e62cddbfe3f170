"""Matrix instructions and reads of other lanes, while EXEC leaves some lanes out."""

import numpy as np
import pytest

import simgpu
from tests.amdgcn.kernels import assembled, compiled

# Lanes below 8 run the lines that follow `|`, and store v2.
BODY = """s_load_dwordx2 s[4:5], s[0:1], 0
v_lshlrev_b32 v9, 2, v0
s_waitcnt lgkmcnt(0)
{}
v_cmpx_gt_u32 {}8, v0
v_add_{}u32 v1, 1, v0
{}
s_waitcnt lgkmcnt(0)
global_store_dword v9, v2, s[4:5]"""
LANE = "v_readlane_b32 s6, v1, {}\nv_mov_b32 v2, s6"
ACROSS = "v_permlanex16_b32 v2, v1, s4, s4"
MFMA = "v_mfma_f32_4x4x1_16b_f32 v[2:5], v0, v0, 0"


def kinds(kernel, **sizes):
    outputs, found = np.zeros((2, 64), np.uint32), []
    kernel.launch(outputs[0], grid=1, check=False, **sizes)
    try:
        kernel.launch(outputs[1], grid=1, **sizes)
    except simgpu.KernelFault as fault:
        found = [each.kind for each in fault.findings]
    assert outputs[0].tolist() == outputs[1].tolist()
    return found


def of(lines, target):
    before, _, after = lines.rpartition("|")
    is_old = target.startswith("gfx9")
    body = BODY.format(before, "vcc, " * is_old, "nc_" * (not is_old), after)
    return kinds(assembled(body, target, "p"), block=64 if is_old else 32)


@pytest.mark.parametrize(
    ("target", "wrong", "right"),
    [
        ("gfx942", MFMA, f"s_mov_b64 exec, -1\n{MFMA}"),
        ("gfx942", MFMA, f"s_mov_b64 exec, 0\n{MFMA}"),
        ("gfx1201", "v_mov_b32 v2, 0|v_wmma_f32_16x16x16_f16 v[16:23], v[4:7], v[4:7], 0", "v_mov_b32 v2, 0|"),
        ("gfx942", "v_mov_b32_dpp v2, v1 row_shl:1", "v_mov_b32_dpp v2, v1 quad_perm:[1,0,3,2]"),
        ("gfx942", "v_mov_b32_dpp v2, v1 row_shl:1", "v_mov_b32_dpp v2, v1 row_shl:1 bound_ctrl:1"),
        (
            "gfx942",
            "v_mov_b32 v2, v1\nv_mov_b32_dpp v2, v1 row_shl:1",
            "v_mov_b32 v2, 7\nv_mov_b32_dpp v2, v1 row_shl:1",
        ),
        ("gfx942", "v_or_b32_dpp v2, v1, v0 row_shl:1", "v_mov_b32 v2, v1\nv_or_b32_dpp v2, v2, v2 row_shl:1"),
        ("gfx1100", "v_mov_b32_dpp v2, v1 row_shl:1 fi:1", "v_mov_b32_dpp v2, v0 row_shl:1 fi:1"),
        ("gfx1100", ACROSS, f"v_mov_b32 v2, v0\n{ACROSS}"),
        ("gfx950", "v_mov_b32 v2, v0\nv_permlane32_swap_b32 v1, v2", "v_mov_b32 v2, v0\nv_permlane32_swap_b32 v2, v1"),
        ("gfx90a", LANE.format(8), LANE.format(7)),
        ("gfx90a", "v_not_b32 v1, v0|" + LANE.format(8), "v_mov_b32 v1, 0|" + LANE.format(8)),
        ("gfx90a", LANE.format(8), "v_writelane_b32 v1, 5, 8\n" + LANE.format(8)),
        ("gfx90a", "ds_bpermute_b32 v2, v9, v1 offset:4", "ds_bpermute_b32 v2, v9, v1"),
    ],
)
def test_a_wave_must_have_the_lanes_that_it_uses(target, wrong, right):
    assert of(wrong, target) == ["inactive-lanes"]
    assert of(right, target) == []


# Under a branch: a sum over the whole wave, and calls that spill to lanes and borrow the registers of those spills.
WHOLE_WAVE = """
define amdgpu_kernel void @k(ptr addrspace(1) %out) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %bit = and i32 %id, 5
  %runs = icmp eq i32 %bit, 1
  br i1 %runs, label %some, label %end
some:
  %x = call i32 @llvm.amdgcn.set.inactive.i32(i32 %id, i32 0)
  %moved = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %x, i32 273, i32 1, i32 15, i1 false)
  %sum = add i32 %x, %moved
  %last = call i32 @llvm.amdgcn.readlane.i32(i32 %sum, i32 2)
  %total = call i32 @llvm.amdgcn.strict.wwm.i32(i32 %last)
  %called = call i32 @outer(i32 %total)
  %p = getelementptr i32, ptr addrspace(1) %out, i32 %id
  store i32 %called, ptr addrspace(1) %p
  br label %end
end:
  ret void
}
define i32 @outer(i32 %x) noinline norecurse {
  %y = call i32 @inner(i32 %x)
  %z = add i32 %y, %x
  ret i32 %z
}
define i32 @inner(i32 %x) noinline norecurse {
  call void asm sideeffect "", "~{v40},~{v41}"()
  %y = xor i32 %x, 1
  ret i32 %y
}"""


@pytest.mark.parametrize(("target", "level"), [("gfx90a", 2), ("gfx942", 0), ("gfx1100", 2)])
def test_a_compilers_whole_wave_code_is_clean(target, level):
    assert kinds(compiled(WHOLE_WAVE, target, level), block=32) == []
