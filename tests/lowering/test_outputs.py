"""The files that `simgpu compile` writes, and the backend's process."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import simgpu
from simgpu.lowering.llvm import backend
from simgpu.machine.targets import find_target
from tests.drivers.hip.build import build
from tests.drivers.hip.running import executed, needs_linux
from tests.drivers.hip.test_programs import needs_compiler
from tests.lowering.sources import matmul, truncation
from tests.lowering.test_networks import DYNAMIC_MATMUL
from tests.support import simgpu_command

UNSELECTABLE = """define amdgpu_kernel void @f(ptr addrspace(1) %p, i32 %x) {
  %y = call float @llvm.amdgcn.cvt.f32.fp8(i32 %x, i32 0)
  store float %y, ptr addrspace(1) %p
  ret void
}"""


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    (folder / "source.mlir").write_text(DYNAMIC_MATMUL)

    @cache
    def write(suffix):
        path = folder / f"matmul{suffix}"
        assert simgpu_command("compile", folder / "source.mlir", "--target", "gfx942", "-o", path).status == 0
        return path

    return write


@pytest.mark.parametrize("suffix", [".mlir", ".ll", ".s", ".hsaco"])
def test_each_runs(compiled, suffix):
    a, b, out = np.ones((67, 5), np.float32), np.full((5, 3), 2, np.float16), np.empty((67, 3), np.float32)
    sizes, grid = ((), None) if suffix == ".mlir" else ((*a.shape, *b.shape, *out.shape), 2)
    simgpu.load(compiled(suffix)).launch(a, b, out, *sizes, grid=grid)
    assert (out == 10).all()


@pytest.mark.skipif(not shutil.which("llvm-readobj-22"), reason="needs LLVM 22's tools")
def test_llvms_tools_accept_the_code_object(compiled):
    def output_of(*command):
        done = subprocess.run([*command, path], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return " ".join(done.stdout.split())

    path = compiled(".hsaco")
    described, listed = output_of("llvm-readobj-22", "--all", "--dyn-syms"), output_of("llvm-objdump-22", "-d")
    for fact in (
        "Type: SharedObject",
        "amdgcn-amd-amdhsa--gfx942",
        ".symbol: network.kd",
        ".max_flat_workgroup_size: 256",
    ):
        assert fact in described
    assert [described.count(f".value_kind: {kind}") for kind in ("global_buffer", "by_value", "")] == [3, 6, 9]
    assert "v_mfma_f32" in listed
    assert "<unknown>" not in listed


@needs_linux
@needs_compiler
def test_a_hip_program_launches_the_code_object(compiled, tmp_path):
    program = build(Path(__file__).with_name("launch.hip"), "gfx942", tmp_path / "launch", "--offload-host-only")
    done = executed(program, compiled(".hsaco"))
    assert (done.stdout, done.returncode, done.summary["failures"]) == ("0 of 201 wrong\n", 0, []), done.stderr


def test_an_abort_in_llvm_is_an_error_and_costs_no_other_compilation():
    def attempt(target):
        try:
            return backend.assembly(UNSELECTABLE, find_target(target), 64)
        except simgpu.InputError as error:
            return str(error)

    with ThreadPoolExecutor(3) as threads:
        before, aborted, after = threads.map(attempt, ["gfx942", "gfx908", "gfx942"])
    assert aborted == "LLVM's backend failed: LLVM ERROR: Cannot select: intrinsic %llvm.amdgcn.cvt.f32.fp8"
    assert "v_cvt_f32_fp8" in before
    assert before == after


def test_a_chip_that_llvm_has_dropped_is_still_said_to_be_assumed():
    arguments = np.ones((1, 1), np.float16), np.ones((1, 1), np.float16), np.empty((1, 1), np.float32)
    (inexact,) = simgpu.compile(matmul(1, 1, 1), target="gfx940").launch(*arguments).fidelity
    assert (inexact.level, arguments[2]) == ("assumed", 1)


def test_a_name_that_llvm_must_quote():
    out = np.empty(1, np.float16)
    source = truncation((1,), "f16").replace("@main", '@"a-b c"')
    simgpu.compile(source, target="gfx942").launch(np.float32([3]), out)
    assert out == 3
