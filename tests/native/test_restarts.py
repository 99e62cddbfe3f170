"""A launch that passes from one tier to the other starts again, on memory as it first found it."""

import numpy as np
import pytest

from simgpu.program.heap import Allocation, Heap
from simgpu.runtime.executable import Settings
from tests.amdgcn.kernels import loaded
from tests.kernels import execute, kernel_text

P = "ptr addrspace(1)"
MODULE = f"""declare i32 @llvm.amdgcn.workitem.id.x()
declare i32 @llvm.amdgcn.workgroup.id.x()
define amdgpu_kernel void @add_up({P} %sums, i32 %n) {{
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr i32, {P} %sums, i32 %id
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %loop]
  %old = load i32, {P} %own
  %new = add i32 %old, %i
  store i32 %new, {P} %own
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %n
  br i1 %more, label %loop, label %end
end:
  ret void
}}
define amdgpu_kernel void @pass_on({P} %cells) {{
  %id = call i32 @llvm.amdgcn.workgroup.id.x()
  %own = getelementptr i32, {P} %cells, i32 %id
  %next = getelementptr i32, {P} %own, i32 1
  %x = load i32, {P} %own
  store i32 %x, {P} %next
  ret void
}}
"""


@pytest.fixture(autouse=True)
def _own_choice(monkeypatch, request):
    monkeypatch.delenv("SIMGPU_TIER", raising=False)
    if request.config.getoption("--both-tiers"):
        pytest.skip("it is about passing from one to the other")


def launch_on_fresh_memory(entry, size, *scalars, written=0, **settings):
    heap = Heap()
    allocation = heap.add(Allocation("fresh", 1 << 45, np.zeros(size, np.uint8)))
    allocation.forget()
    allocation.note_write(0, written)
    kernel = loaded(MODULE.encode(), target="gfx942", entry=entry)._executable
    return kernel.execute([allocation.address, *scalars], Settings(heap=heap, **settings)), allocation


def test_a_long_sum_onto_unwritten_memory_is_still_a_fault(monkeypatch):
    """Its first trip writes the memory. So a launch that is handed over must find it unwritten again."""
    monkeypatch.setattr("simgpu.runtime.native._ROUTINE_SECONDS", 0)
    monkeypatch.setattr("simgpu.runtime.native._RETURN", 0.1)
    outcome, sums = launch_on_fresh_memory("add_up", 256, 300, grid=1, block=64)
    assert [each.kind for each in outcome.findings] == ["uninitialized"]
    assert (sums.bytes.view(np.int32) == sum(range(300))).all()


def test_what_native_code_wrote_before_it_stopped_is_unwritten_again(monkeypatch):
    """It runs the workgroups one by one, and so the second would find what the first stored."""
    monkeypatch.setenv("SIMGPU_TIER", "native")
    outcome, cells = launch_on_fresh_memory("pass_on", 12, written=4, grid=2, block=1)
    assert [each.kind for each in outcome.findings] == ["race"]
    assert cells.written.tolist() == [0xFF] * 8 + [0] * 4


def test_a_race_leaves_nothing_of_the_native_run_in_an_output(monkeypatch):
    """The first workgroup goes by a flag that the second sets. Only in native code does it run first."""
    monkeypatch.setenv("SIMGPU_TIER", "native")
    body = """
%second = arith.cmpi eq, %wg, %c1 : index
scf.if %second { memref.store %c1, %flag[%c0] : memref<1xindex> }
%first = arith.cmpi eq, %wg, %c0 : index
scf.if %first {
  %side = memref.load %flag[%c0] : memref<1xindex>
  memref.store %c7, %out[%side] : memref<2xindex>
}"""
    text, out = kernel_text("%flag: memref<1xindex>, %out: memref<2xindex>", body), np.zeros(2, int)
    outcome = execute(text, [np.zeros(1, int), out], grid=2, block=1)
    assert [each.kind for each in outcome.findings] == ["race"] and out.tolist() == [0, 7]
