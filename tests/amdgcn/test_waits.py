"""Registers that are used before a wait has completed their load."""

import numpy as np
import pytest

import simgpu
from simgpu.program.geometry import Geometry
from simgpu.program.inputs import Inputs
from tests.amdgcn.kernels import assembled
from tests.llvm.support import launch

BEGIN = "s_load_dwordx2 s[4:5], s[0:1], 0\nv_lshlrev_b32 v9, 2, v0\ns_waitcnt lgkmcnt(0)\n"
FIRST = 5  # the line on which a body starts
WORDS = {
    "A": "global_load_dword v1, v9, s[4:5]",
    "B": "global_load_dword v2, v9, s[4:5]",
    "store": "global_store_dword v9, v0, s[4:5]",
    "flat": "flat_load_dword v3, v[10:11]",
    "pointer": "v_mov_b32 v10, s4\nv_mov_b32 v11, s5",
    "lds": "ds_swizzle_b32 v4, v0",
    "scalar": "s_load_dword s8, s[4:5], 0",
    "use": "v_mov_b32 v8, v1",
}


def kernel_of(body, target="gfx942"):
    lines = (WORDS.get(each.strip(), each) for each in body.split("|"))
    return assembled(BEGIN + "\n".join(lines), target, "p")


def missing(body, target="gfx942", grid=1):
    """For each finding, the wait that it asks for."""
    try:
        kernel_of(body, target).launch(np.zeros(64, np.uint32), grid=grid, block=32)
    except simgpu.KernelFault as fault:
        assert {each.kind for each in fault.findings} == {"missing-wait"}
        return [each.advice.split("`")[1] for each in fault.findings]
    return []


@pytest.mark.parametrize(
    ("target", "before", "use", "wait"),
    [
        ("gfx942", "A|B|store", "use", "s_waitcnt vmcnt(2)"),
        ("gfx1100", "A|B|store", "use", "s_waitcnt vmcnt(1)"),
        ("gfx1201", "A|B|store", "use", "s_wait_loadcnt 1"),
        ("gfx1201", "A|global_inv", "use", "s_wait_loadcnt 1"),
        ("gfx90a", "A|B", "v_add_f32 v8, v1, v2", "s_waitcnt vmcnt(0)"),
        ("gfx908", "A|s_barrier", "v_mov_b32 v1, 0", "s_waitcnt vmcnt(0)"),
        ("gfx942", "A|B", "global_store_dword v9, v1, s[4:5]", "s_waitcnt vmcnt(1)"),
        ("gfx1201", "A", "A", "s_wait_loadcnt 0"),
        ("gfx942", "pointer|A|flat|s_waitcnt vmcnt(1)", "use", "s_waitcnt vmcnt(0)"),
        ("gfx942", "pointer|flat|A", "v_mov_b32 v8, v3", "s_waitcnt vmcnt(0) lgkmcnt(0)"),
        ("gfx1100", "pointer|flat|A", "v_mov_b32 v8, v3", "s_waitcnt vmcnt(1) lgkmcnt(0)"),
        ("gfx942", "lds|scalar|s_waitcnt lgkmcnt(1)", "v_mov_b32 v8, v4", "s_waitcnt lgkmcnt(0)"),
        ("gfx942", "scalar|lds|s_waitcnt lgkmcnt(1)", "s_cmpk_eq_u32 s8, 1", "s_waitcnt lgkmcnt(0)"),
        ("gfx1201", "scalar|s_wait_dscnt 0", "s_mov_b32 s9, s8", "s_wait_kmcnt 0"),
        ("gfx942", "s_load_dwordx2 vcc, s[4:5], 0", "s_cbranch_vccz 1f|1:", "s_waitcnt lgkmcnt(0)"),
        ("gfx942", "buffer_inv sc1|global_atomic_add v1, v9, v0, s[4:5] sc0", "use", "s_waitcnt vmcnt(0)"),
        ("gfx1100", "A", "v_dual_mov_b32 v8, v0 :: v_dual_mov_b32 v7, v1", "s_waitcnt vmcnt(0)"),
        ("gfx942", "A|s_set_gpr_idx_on 1, gpr_idx(SRC0)", "v_mov_b32 v8, v0", "s_waitcnt vmcnt(0)"),
        ("gfx942", "A|s_setvskip 1, 0|B|s_setvskip 0, 0|s_waitcnt vmcnt(1)", "use", "s_waitcnt vmcnt(0)"),
        ("gfx942", "A|s_call_b64 s[30:31], 1f|s_endpgm|1:", "use|s_setpc_b64 s[30:31]", "s_waitcnt vmcnt(0)"),
    ],
)
def test_the_wait_that_it_asks_for_cures_it(target, before, use, wait):
    assert missing(f"{before}|{use}", target) == [wait]
    assert missing(f"{before}|{wait}|{use}", target) == []


@pytest.mark.parametrize(
    ("target", "body"),
    [
        ("gfx942", "A|A|s_waitcnt vmcnt(0)|use"),
        ("gfx942", "A|v_mov_b32 v9, 0"),
        ("gfx942", "A|s_mov_b64 exec, 0|B|s_mov_b64 exec, 1|s_waitcnt vmcnt(1)|use"),
        ("gfx942", "A|s_set_gpr_idx_on 2, gpr_idx(SRC0)|v_mov_b32 v8, v0"),
        ("gfx942", "A|v_pk_add_f32 v[6:7], v[0:1], v[0:1] op_sel_hi:[0,0]"),
        ("gfx942", "lds|.rept 15|ds_nop|.endr|v_mov_b32 v8, v4"),
        ("gfx1100", "global_load_d16_hi_b16 v1, v9, s[4:5]|v_mov_b16 v8.l, v1.l"),
    ],
)
def test_these_need_no_more(target, body):
    assert missing(body, target) == []


def test_the_lanes_that_a_load_skips_are_free_but_on_gfx11():
    body = "s_mov_b32 exec_lo, 1|A|s_mov_b32 exec_lo, {}|v_mov_b32 v1, 0"
    assert missing(body.format(2)) == []
    assert missing(body.format(3)) == missing(body.format(2), "gfx1100") == ["s_waitcnt vmcnt(0)"]


def test_it_names_the_load_and_only_its_first_use():
    with pytest.raises(simgpu.KernelFault) as fault:
        kernel_of("A|use|use").launch(np.zeros(64, np.uint32), grid=1, block=64)
    (finding,) = fault.value.findings
    assert [site.line for site in finding.sites] == [FIRST + 1, FIRST]


def test_only_a_path_that_runs_accuses():
    body = "A|s_cmp_eq_u32 s2, 3|s_cbranch_scc1 1f|B|1:|s_waitcnt vmcnt(1)|use"
    assert missing(body, grid=3) == []
    assert missing(body, grid=4) == ["s_waitcnt vmcnt(0)"]


def test_a_load_is_followed_round_a_loop():
    """Each trip uses what the one before it loaded. Workgroup n makes n + 1 trips."""
    body = "A|s_waitcnt vmcnt(0)|1:|s_waitcnt vmcnt({})|use|A|B|s_sub_u32 s2, s2, 1|s_cbranch_scc0 1b"
    assert missing(body.format(1), grid=3) == missing(body.format(2), grid=1) == []
    assert missing(body.format(2), grid=2) == ["s_waitcnt vmcnt(1)"]


def test_a_kernel_that_is_proved_safe_has_no_step_for_it_and_a_traced_one_lists_what_is_pending():
    frontend = kernel_of("A|B|s_waitcnt vmcnt(1)|use")._executable.frontend
    frontend.parameters, frontend.kernel = [], type(frontend.kernel)(**vars(frontend.kernel) | {"arguments": ()})
    program = frontend.build(Inputs(Geometry((64, 1, 1), 64)), observed=True, traced=True)
    assert not [step for step in program.steps if getattr(step, "kind", "") == "missing-wait"]
    pending = {at.line - FIRST: [load[1:] for load in loads] for at, loads in program.pending.items()}
    assert pending[1] == [("v1", "s_waitcnt vmcnt(1)"), ("v2", "s_waitcnt vmcnt(0)")]
    assert pending[2] == [("v2", "s_waitcnt vmcnt(0)")]


# Inline assembly

LOAD = 'call i32 asm sideeffect "global_load_dword $0, $1, off", "=v,v"(ptr addrspace(1) %p)'
USE = "store i32 %x, ptr addrspace(1) %p"


def wait(counts):
    return f'call void asm sideeffect "s_waitcnt {counts}", ""()'


def in_ir(*lines, n=3):
    """For each finding, its lines, counting the first of those given as 0."""
    body, rest = "\n".join(lines), "declare void @llvm.amdgcn.s.waitcnt(i32)\ndeclare void @llvm.amdgcn.s.barrier()"
    try:
        launch("ptr addrspace(1) %p, i32 %n", body, np.zeros(4, np.int32), n, rest=rest, grid=1)
    except simgpu.KernelFault as fault:
        assert {each.kind for each in fault.findings} == {"missing-wait"}
        return [[site.line - 3 for site in each.sites] for each in fault.findings]
    return []


@pytest.mark.parametrize(
    ("between", "is_enough"),
    [
        ([], False),
        ([wait("vmcnt(0)")], True),
        ([wait("lgkmcnt(0)")], False),
        ([wait("vmcnt(1)")], False),
        ([f"%y = {LOAD}", wait("vmcnt(1)")], True),
        (["store i32 0, ptr addrspace(1) %p", wait("vmcnt(1)")], True),
        (["call void @llvm.amdgcn.s.waitcnt(i32 3952)"], True),
        (["call void @llvm.amdgcn.s.barrier()"], False),
        (['fence syncscope("workgroup") release'], True),
        (["%v = insertelement <2 x i32> poison, i32 %x, i32 0", wait("vmcnt(0)")], True),
    ],
)
def test_the_result_of_a_load_in_inline_assembly_needs_a_wait(between, is_enough):
    assert in_ir(f"%x = {LOAD}", *between, USE, USE) == ([] if is_enough else [[len(between) + 1, 0]])


@pytest.mark.parametrize(("load", "file"), [("s_load_dword $0, $1, 0", "s"), ("global_load_dword $0, $1, off", "v")])
def test_a_wait_may_take_the_result_as_an_operand(load, file):
    lines = [f'%y = call i32 asm sideeffect "{load}", "={file},{file}"(ptr addrspace(1) %p)']
    for text, expected in (("s_waitcnt 0", []), ("s_nop 0", [[2, 0]])):
        assert in_ir(*lines, f'%x = call i32 asm sideeffect "{text}", "={file},0"(i32 %y)', USE) == expected


def test_a_use_within_the_statement_is_named_by_its_operand():
    text = r'%x = call i32 asm "global_load_dword $0, $1, off\0Av_not_b32 $0, $0", "=&v,v"(ptr addrspace(1) %p)'
    with pytest.raises(simgpu.KernelFault, match=r"v_not_b32 reads \$0 before a wait"):
        launch("ptr addrspace(1) %p", text, np.zeros(1, np.int32), grid=1)


def test_a_result_is_followed_from_one_trip_to_the_next():
    def loop(count, n):
        return in_ir(
            "br label %loop",
            "loop: %x = phi i32 [0, %0], [%y, %loop]",
            "%i = phi i32 [1, %0], [%j, %loop]",
            f"%y = {LOAD}",
            wait(f"vmcnt({count})"),
            "%z = and i32 %x, 8\n%k = add i32 %i, %z\n%j = add i32 %k, 1",
            "%more = icmp ult i32 %i, %n",
            "br i1 %more, label %loop, label %end",
            "end:",
            n=n,
        )

    assert loop(1, 3) == loop(2, 1) == []
    assert loop(2, 3) == [[5, 3]]
