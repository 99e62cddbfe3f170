"""Code as `-O0` leaves it: masks in the lanes of a spilled register, variables on the stack, and calls."""

import numpy as np
import pytest

from simgpu.engine.spins import spin_loops
from simgpu.frontends.amdgcn import flow, translation
from simgpu.runtime.executable import Settings
from tests.amdgcn.kernels import compiled

# for (int i = 0; i < sizes[tid]; i++) add(out + tid, i), and then add(out + tid, 100)
SUMS = """
define void @add(ptr %to, i32 %x) noinline optnone {
  %old = load i32, ptr %to
  %new = add i32 %old, %x
  store i32 %new, ptr %to
  ret void
}
define amdgpu_kernel void @k(ptr %sizes, ptr %out) noinline optnone {
  %slot = alloca i32, addrspace(5)
  %counter = addrspacecast ptr addrspace(5) %slot to ptr
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  %size = getelementptr i32, ptr %sizes, i32 %tid
  %own = getelementptr i32, ptr %out, i32 %tid
  store i32 0, ptr %counter
  br label %test
test:
  %i = load i32, ptr %counter
  %n = load i32, ptr %size
  %goes_on = icmp slt i32 %i, %n
  br i1 %goes_on, label %body, label %done
body:
  call void @add(ptr %own, i32 %i)
  %next = add i32 %i, 1
  store i32 %next, ptr %counter
  br label %test
done:
  call void @add(ptr %own, i32 100)
  ret void
}"""

# Wave 0 waits for wave 1. On gfx90a no bit marks that load as atomic.
WAITS = """
@flag = addrspace(3) global i32 undef
define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %raised) noinline optnone {
  %slot = alloca i32, addrspace(5)
  %tid = call i32 @llvm.amdgcn.workitem.id.x()
  store atomic i32 0, ptr addrspace(3) @flag syncscope("workgroup") monotonic, align 4
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  %waits = icmp ult i32 %tid, 64
  br i1 %waits, label %spin, label %raise
spin:
  %seen = load atomic i32, ptr addrspace(3) @flag syncscope("workgroup") acquire, align 4
  store i32 %seen, ptr addrspace(5) %slot
  %kept = load i32, ptr addrspace(5) %slot
  %is_down = icmp eq i32 %kept, 0
  br i1 %is_down, label %spin, label %write
write:
  store i32 %kept, ptr addrspace(1) %out
  br label %done
raise:
  call void @llvm.amdgcn.s.sleep(i32 1)
  store atomic i32 %raised, ptr addrspace(3) @flag syncscope("workgroup") release, align 4
  br label %done
done:
  ret void
}"""


@pytest.mark.parametrize("target", ["gfx90a", "gfx1100"])
def test_a_loop_is_translated_once_and_is_not_taken_to_wait(target, monkeypatch):
    attempts, run = [], translation._Attempt.run
    monkeypatch.setattr(translation._Attempt, "run", lambda self: attempts.append(self) or run(self))
    sizes, out = np.arange(64, dtype=np.int32) % 5, np.zeros(64, np.int32)
    outcome = compiled(SUMS, target, level=0)._executable.execute([sizes, out], Settings(grid=1, block=64))
    assert not outcome.findings and out.tolist() == (100 + sizes * (sizes - 1) // 2).tolist()
    assert len(attempts) == 1
    assert not any(loop.spaces for loop in spin_loops(outcome.launch).values())


def test_a_volatile_variable_that_is_read_back_is_no_flag():
    text = SUMS.replace(
        "%i = load i32, ptr %counter",
        """%kept = load i32, ptr %counter
      store volatile i32 %kept, ptr %size
      %i = load volatile i32, ptr %size""",
    ).replace("%n = load i32, ptr %size", "%n = add i32 1, 2")
    sizes, out = np.zeros(64, np.int32), np.zeros(64, np.int32)
    outcome = compiled(text, "gfx942", level=0)._executable.execute([sizes, out], Settings(grid=1, block=64))
    assert not outcome.findings and out.tolist() == [103] * 64
    assert not any(loop.spaces for loop in spin_loops(outcome.launch).values())


def test_a_function_that_is_called_twice_is_no_loop_in_a_finding(monkeypatch):
    monkeypatch.setattr(flow, "_MAX_INLINED", 0)
    twice = SUMS.replace("br label %test\ntest", "call void @add(ptr %own, i32 0)\nbr label %done\ntest")
    arguments = [np.zeros(2, np.int32), np.zeros(1, np.int32)]
    outcome = compiled(twice, "gfx942", level=0)._executable.execute(arguments, Settings(grid=1, block=2))
    assert any(block.loops for block in outcome.launch.program.blocks)
    assert {site.who for each in outcome.findings for site in each.sites} == {"workgroup (0,0,0), wave 0, lane 1"}


def test_a_wait_that_looks_like_work_still_ends_or_is_a_deadlock():
    executable, out = compiled(WAITS, "gfx90a", level=0)._executable, np.zeros(1, np.int32)
    settings = Settings(grid=1, block=128, check=False)
    assert not executable.execute([out, 7], settings).findings and out[0] == 7
    assert [finding.kind for finding in executable.execute([out, 0], settings).findings] == ["deadlock"]
