"""One program serves launches with other scalars, grids and arrays; and one that assumed something serves no other."""

import numpy as np
import pytest

import simgpu
from simgpu.frontends.source import Source
from simgpu.runtime.cache import MAX_PROGRAMS
from simgpu.runtime.executable import Settings
from simgpu.runtime.loading import executable_of
from tests.kernels import kernel_text
from tests.llvm import support as llvm

P = "ptr addrspace(1)"


class Kernel:
    """Remembers the programs that have run."""

    def __init__(self, text):
        self.executable, self.programs = executable_of(Source(None, text), "gfx942", None, None), set()

    def __call__(self, *arguments, **settings):
        outcome = self.executable.execute(arguments, Settings(**{"grid": 1, "block": 1} | settings))
        self.programs.add(outcome.launch.program)
        return outcome


@pytest.mark.parametrize("check", [True, False])
def test_scalars_grids_and_arrays_change_without_a_new_program(check):
    body = """%n = memref.dim %out, %c0 : memref<?xindex>
        %grid = gpu.grid_dim x
        %block = gpu.block_dim x
        %step = arith.muli %grid, %block : index
        scf.for %i = %gid to %n step %step {
          %x = arith.muli %i, %by : index
          %y = arith.addi %x, %grid : index
          memref.store %y, %out[%i] : memref<?xindex>
        }"""
    kernel = Kernel(kernel_text("%out: memref<?xindex>, %by: index", body))
    for size, by, grid in ((10, 3, 1), (300, 0, 2), (0, 1, 5), (129, -7, 3)):
        assert not kernel(out := np.zeros(size, np.int64), by, grid=grid, block=64, check=check).findings
        assert out.tolist() == [i * by + grid for i in range(size)]
    assert len(kernel.programs) == 1


def test_bounds_are_each_launchs_own():
    kernel = Kernel(llvm.kernel_text(f"{P} %p", f"%at = getelementptr i8, {P} %p, i32 5\nstore i8 1, {P} %at"))
    assert [len(kernel(np.zeros(size, np.uint8)).findings) for size in (6, 5, 9)] == [0, 1, 0]
    assert "a null pointer" in kernel(None).findings[0].message


def test_the_launchs_packets_follow_its_grid():
    body = f"""%hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
        %counts = load <3 x i32>, ptr addrspace(4) %hidden
        store <3 x i32> %counts, {P} %out
        %packet = call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()
        %at = getelementptr i8, ptr addrspace(4) %packet, i32 12
        %threads = load i32, ptr addrspace(4) %at
        store i32 %threads, {P} %size"""
    kernel, out, size = Kernel(llvm.kernel_text(f"{P} %out, {P} %size", body)), *np.zeros((2, 3), np.int32)
    for grid in ((2, 3, 4), (7, 1, 1)):
        kernel(out, size, grid=grid, block=2, check=False)
        assert (tuple(out), size[0]) == (grid, 2 * grid[0])
    assert len(kernel.programs) == 1


def test_poison_that_only_some_scalars_make_is_found_for_those():
    kernel = Kernel(llvm.kernel_text(f"{P} %out, i32 %n", f"%x = add nsw i32 %n, 1\nstore i32 %x, {P} %out"))
    out = np.zeros(1, np.int32)
    kinds = [[each.kind for each in kernel(out, n).findings] for n in (1, 2**31 - 1, 2, 2**31 - 1)]
    assert kinds == [[], ["poison"], [], ["poison"]]


def test_a_bound_on_the_grid_is_checked_for_every_launch():
    kernel = Kernel("func.func @f() {\n%id = gpu.block_id x upper_bound 4\nreturn\n}")
    kernel(grid=4)
    with pytest.raises(simgpu.InputError, match=r"at most 4 workgroups .* launched with 5"):
        kernel(grid=5)


def test_a_scalar_that_sizes_an_allocation_gets_a_program_for_each_value():
    body = f"""%stack = alloca i32, i32 %n, addrspace(5)
        %at = getelementptr i32, ptr addrspace(5) %stack, i32 2
        store i32 %x, ptr addrspace(5) %at
        %y = load i32, ptr addrspace(5) %at
        store i32 %y, {P} %out"""
    kernel, out = Kernel(llvm.kernel_text(f"{P} %out, i32 %n, i32 %x", body)), np.zeros(1, np.int32)
    for n, x in ((3, 10), (2, 11), (3, 12), (4, 13)):
        assert bool(kernel(out, n, x).findings) == (n == 2)
        assert out[0] == x or n == 2
    assert len(kernel.programs) == 3


def test_what_a_scalar_leaves_unreached_need_not_be_modelled():
    body = """br i1 %rare, label %other, label %done
        other:
        call void @elsewhere()
        br label %done
        done:"""
    kernel = Kernel(llvm.kernel_text("i1 %rare", body, "declare void @elsewhere()"))
    kernel(0)
    with pytest.raises(simgpu.InputError, match="@elsewhere"):
        kernel(1)


def test_only_so_many_programs_are_kept():
    kernel = Kernel(kernel_text("", ""))
    for block in (*range(1, MAX_PROGRAMS + 1), 1):
        kernel(block=block)
    assert len(kernel.programs) == MAX_PROGRAMS
    for block in (MAX_PROGRAMS + 1, 1):
        kernel(block=block)
    assert len(kernel.programs) == MAX_PROGRAMS + 2
