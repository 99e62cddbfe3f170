"""Arguments, ids and sizes, as the ABI hands them to a wave."""

import numpy as np
import pytest

import simgpu
from tests.amdgcn.kernels import assembled, compiled, object_code
from tests.support import simgpu_command

TARGETS = ["gfx908", "gfx90a", "gfx942", "gfx1100", "gfx1201"]

IDS = """
define amdgpu_kernel void @k(ptr addrspace(1) %out) {
  %implicit = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
  %at.y = getelementptr i8, ptr addrspace(4) %implicit, i32 4
  %groups.x = load i32, ptr addrspace(4) %implicit
  %groups.y = load i32, ptr addrspace(4) %at.y
  %at.size = getelementptr i8, ptr addrspace(4) %packet, i32 4
  %size.xy = load i32, ptr addrspace(4) %at.size
  %at.threads = getelementptr i8, ptr addrspace(4) %packet, i32 20
  %threads.z = load i32, ptr addrspace(4) %at.threads
  %gx = call i32 @llvm.amdgcn.workgroup.id.x()
  %gy = call i32 @llvm.amdgcn.workgroup.id.y()
  %gz = call i32 @llvm.amdgcn.workgroup.id.z()
  %tx = call i32 @llvm.amdgcn.workitem.id.x()
  %ty = call i32 @llvm.amdgcn.workitem.id.y()
  %tz = call i32 @llvm.amdgcn.workitem.id.z()
  %at = getelementptr [3 x [4 x [3 x [5 x [7 x <4 x i32>]]]]], ptr addrspace(1) %out,
        i32 %gz, i32 %gy, i32 %gx, i32 %tz, i32 %ty, i32 %tx
  %a = insertelement <4 x i32> poison, i32 %groups.x, i32 0
  %b = insertelement <4 x i32> %a, i32 %groups.y, i32 1
  %c = insertelement <4 x i32> %b, i32 %size.xy, i32 2
  %d = insertelement <4 x i32> %c, i32 %threads.z, i32 3
  store <4 x i32> %d, ptr addrspace(1) %at
  ret void
}
!llvm.module.flags = !{!0}
!0 = !{i32 1, !"amdhsa_code_object_version", i32 500}
"""


@pytest.mark.parametrize(("target", "features"), [*((each, "") for each in TARGETS), ("gfx1100", "+wavefrontsize64")])
def test_every_thread_knows_who_it_is(target, features):
    out = np.zeros((2, 3, 4, 3, 5, 7, 4), np.uint32)
    assert compiled(IDS, target, features=features).launch(out, grid=(4, 3, 2), block=(7, 5, 3)).notes == []
    assert (out == [4, 3, 5 << 16 | 7, 6]).all()


MIXED = """
%pair = type { ptr addrspace(1), i32 }
define amdgpu_kernel void @NAME(ptr addrspace(1) KIND %out, i8 KIND %a, i16 KIND %b, float KIND %c, i64 KIND %d,
                             ptr addrspace(4) byref(%pair) %e) {
  %a1 = sitofp i8 %a to float
  %b1 = uitofp i16 %b to float
  %high = lshr i64 %d, 32
  %d0 = trunc i64 %high to i32
  %d1 = sitofp i32 %d0 to float
  %table = load ptr addrspace(1), ptr addrspace(4) %e
  %at.index = getelementptr i8, ptr addrspace(4) %e, i32 8
  %index = load i32, ptr addrspace(4) %at.index
  %at = getelementptr float, ptr addrspace(1) %table, i32 %index
  %e1 = load float, ptr addrspace(1) %at
  %s1 = fadd float %a1, %b1
  %s2 = fmul float %s1, %c
  %s3 = fadd float %s2, %d1
  %s4 = fadd float %s3, %e1
  store float %s4, ptr addrspace(1) %out
  ret void
}
"""


def mixed(kernel, a=-3, b=500, c=0.5, d=7 << 32):
    out, table = np.zeros(1, np.float32), np.arange(0, 40000, 10000, dtype=np.float32)
    pair = np.array([(table.ctypes.data, 2)], np.dtype([("table", "u8"), ("index", "i4")], align=True))
    kernel.launch(out, a, b, c, d, pair, reachable=[table], grid=1, block=1)
    return out[0]


@pytest.mark.parametrize(("target", "kind"), [*((each, "") for each in TARGETS), ("gfx942", "inreg")])
def test_it_takes_the_arguments_of_its_ir(target, kind):
    text = MIXED.replace("KIND", kind).replace("NAME", "k")
    kernel = compiled(text, target)
    assert mixed(kernel) == mixed(simgpu.parse(text, target=target)) == 20255.5
    assert mixed(kernel, np.int8(1), np.uint16(1), np.float32(4), 0) == 20008
    assert len(kernel._executable._programs._programs) == 1


def test_an_integer_is_not_taken_for_the_bits_of_a_float():
    kernel = compiled(MIXED.replace("KIND", "").replace("NAME", "k"))
    assert mixed(kernel, c=0) == 20007
    with pytest.raises(simgpu.InputError, match=r"arg3 .* is used only as a float, but is given an integer"):
        mixed(kernel, c=2)


def test_a_name_may_only_look_mangled():
    assert mixed(compiled(MIXED.replace("KIND", "").replace("NAME", "_ZN5space99shortE"))) == 20255.5


def test_a_mangled_name_gives_the_types():
    kernel = compiled(MIXED.replace("KIND", "").replace("NAME", "_Z1kPfatfl4PairIifE"))
    assert mixed(kernel, c=2) == 21001
    with pytest.raises(simgpu.InputError, match=r"arg2 \(i16\) must be an integer"):
        mixed(kernel, b=1.5)


def test_arguments_may_be_read_at_an_offset_that_only_running_tells():
    body = """s_load_dwordx2 s[4:5], s[0:1], 0
        s_lshl_b32 s8, s2, 3
        s_load_dwordx2 s[6:7], s[0:1], s8 offset:8
        v_mov_b32 v2, s2
        v_lshlrev_b32 v2, 2, v2
        s_waitcnt lgkmcnt(0)
        global_load_dword v1, v0, s[6:7]
        s_waitcnt vmcnt(0)
        global_store_dword v2, v1, s[4:5]"""
    out = np.zeros(2, np.int32)
    assembled(body, arguments="ppp").launch(out, np.array([5], np.int32), np.array([6], np.int32), grid=2, block=1)
    assert out.tolist() == [5, 6]


REQUIRED = """
@stage = internal addrspace(3) global [64 x i32] poison
@more = external addrspace(3) global [0 x i32]
define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %n) "amdgpu-flat-work-group-size"="64,64"
    !reqd_work_group_size !0 {
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr i32, ptr addrspace(3) @stage, i32 %t
  %other = getelementptr i32, ptr addrspace(3) @more, i32 %t
  store volatile i32 %t, ptr addrspace(3) %own
  store volatile i32 %n, ptr addrspace(3) %other
  %a = load volatile i32, ptr addrspace(3) %own
  %b = load volatile i32, ptr addrspace(3) %other
  %sum = add i32 %a, %b
  %at = getelementptr i32, ptr addrspace(1) %out, i32 %t
  store i32 %sum, ptr addrspace(1) %at
  ret void
}
!0 = !{i32 64, i32 1, i32 1}
"""


def test_the_file_gives_the_block_the_wave_and_static_lds():
    kernel, out = compiled(REQUIRED, "gfx1100"), np.zeros(64, np.int32)
    kernel.launch(out, 5, grid=1, shared_bytes=256)
    assert out.tolist() == list(range(5, 69))
    with pytest.raises(simgpu.KernelFault, match=r"lds\[508\] .* outside its 508 bytes"):
        kernel.launch(out, 5, grid=1, shared_bytes=252)
    for sizes, cause in (({"block": 32}, r"for a block of \[64, 1, 1\]"), ({"wave": 64}, "for waves of 32, not 64")):
        with pytest.raises(simgpu.InputError, match=cause):
            kernel.launch(out, 5, grid=1, **sizes)


def test_the_command_line_runs_it(tmp_path):
    (path := tmp_path / "k.hsaco").write_bytes(object_code(REQUIRED))
    sizes, saved = ("--grid", 1, "--shared-bytes", 256), tmp_path / "out.npy"
    outcome = simgpu_command("run", path, *sizes, "--arg", "64xi32=zeros", "--arg", 5, "--save", f"0={saved}")
    assert (outcome.status, np.load(saved).tolist()) == (0, list(range(5, 69)))
    assert "That covers this machine code on these inputs." in outcome.out
    assert "the file does not give the size of arg0" in simgpu_command("run", path, *sizes).err


def test_what_the_runtime_would_provide_may_be_passed_around_but_not_used():
    body = "s_mov_b64 s[8:9], s[0:1]\ns_cbranch_execz over\n{}\nover:"
    options = {"arguments": "", "user_sgpr_queue_ptr": 1}
    assembled(body.format(""), **options).launch(grid=1, block=1)
    with pytest.raises(simgpu.InputError, match="it uses the runtime's queue, which is not modelled"):
        assembled(body.format("global_load_dword v1, v0, s[8:9]"), **options).launch(grid=1, block=1)


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx1201"])
def test_a_pointer_from_a_table_does_not_run_into_its_neighbour(target, level):
    text = """define amdgpu_kernel void @follow(ptr addrspace(1) %table, ptr addrspace(1) %out, i32 %i) {
      %p = load ptr addrspace(1), ptr addrspace(1) %table
      %at = getelementptr i32, ptr addrspace(1) %p, i32 %i
      %x = load i32, ptr addrspace(1) %at
      store i32 %x, ptr addrspace(1) %out
      ret void
    }"""
    kernel, (low, high), out = compiled(text, target, level), np.arange(16, dtype=np.int32).reshape(2, 8), np.int32([0])
    kernel.launch(np.uint64([low.ctypes.data]), out, 7, reachable=[low, high], grid=1, block=1)
    assert out[0] == 7
    with pytest.raises(simgpu.KernelFault, match=r"reachable0\[8\]"):
        kernel.launch(np.uint64([low.ctypes.data]), out, 8, reachable=[low, high], grid=1, block=1)
