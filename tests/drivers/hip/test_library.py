"""The library itself, called through ctypes: its symbols, its refusals, and what is left when either side is killed."""

import os
import re
import shutil
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simgpu.drivers.hip import functions, library  # noqa: F401
from simgpu.drivers.hip.abi import EXIT, EXPORTS, FAULT, TABLES, WORKER
from simgpu.drivers.hip.calls import FUNCTIONS
from simgpu.drivers.hip.footprints import Spans
from tests.amdgcn.binaries import compiled
from tests.drivers.hip.build import CAN_BUILD, HEADERS, ROCM
from tests.drivers.hip.running import EXEC, executed, needs_linux

pytestmark = needs_linux

SLOW = """define amdgpu_kernel void @slow(ptr addrspace(1) %out) {
  br label %loop
loop:
  %i = phi i64 [0, %0], [%next, %loop]
  %next = add i64 %i, 1
  store volatile i64 %i, ptr addrspace(1) %out
  %more = icmp ult i64 %next, 1000000000000
  br i1 %more, label %loop, label %done
done:
  ret void
}
"""
LAUNCH = """
import os, sys
from ctypes import *
hip, module, kernel, out = CDLL("libamdhip64.so"), c_void_p(), c_void_p(), c_void_p()
hip.hipModuleLoad(byref(module), b"slow.o"), hip.hipModuleGetFunction(byref(kernel), module, b"slow")
hip.hipMalloc(byref(out), c_size_t(8))
print(os.getpid(), os.environ["SIMGPU_EXEC"], flush=True)
hip.hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, byref(pointer(out)), None)
"""


def test_no_declared_name_is_misspelled():
    assert FUNCTIONS.keys() - EXPORTS.keys() == {
        *(EXIT, FAULT, WORKER),
        "hipDrvMemcpy2DUnalignedAsync",
        "hipGraphChildGraphNodeSetParams",
    }


@pytest.mark.skipif(not (CAN_BUILD and shutil.which("llvm-nm-22")), reason="needs ROCm's library")
def test_it_has_every_symbol_of_the_real_library_in_its_version(tmp_path):
    def symbols(path):
        listed = subprocess.check_output(["llvm-nm-22", "-D", "--defined-only", path], text=True)
        return set(re.findall(r" T (\S+@@\S+)", listed))

    library.install(tmp_path / "lib", "socket")
    real = symbols(ROCM / "lib/libamdhip64.so")
    assert len(real) > 400
    assert real <= symbols(tmp_path / "lib/libamdhip64.so.6")


@pytest.mark.skipif(not CAN_BUILD, reason="needs HIP's headers")
def test_layouts_and_codes_are_those_of_the_headers():
    claims = [f"hipError{name} == {code}" for name, code in TABLES["errors"].items()]
    for name, field in TABLES["properties"].items():
        for layout in {"R0000", "R0600"} & field.keys():
            claims.append(f"__builtin_offsetof(hipDeviceProp_t{layout}, {name}) == {field[layout]}")
            claims.append(f"sizeof(hipDeviceProp_t{layout}::{name}) == {struct.calcsize(field['type'])}")
    text = "#include <hip/hip_runtime_api.h>\n#include <hip/hip_deprecated.h>\n"
    text += "".join(f"static_assert({claim});\n" for claim in claims)
    command = ["clang++-22", "-x", "c++", "-fsyntax-only", "-w", "-D__HIP_PLATFORM_AMD__", f"-I{HEADERS}", "-"]
    subprocess.run(command, input=text, text=True, check=True)


def test_mistakes_and_unknown_functions_give_errors_and_fail_the_run(tmp_path):
    """HIP 6 forgets an error at the next call that succeeds. The run's folder is too deep for a socket's name."""
    script = """from ctypes import *
hip, p = CDLL("libamdhip64.so.6"), c_void_p()
print(hip.hipMallocArray(), hip.hipMalloc(None, c_size_t(4)))
print(hip.hipMalloc(byref(p), c_size_t(4)), hip.hipGetLastError())
print(hip.hipMemcpy(p, c_void_p(4096), c_size_t(4), 1), hip.hipModuleLoadData(byref(p), b"not code" * 9))
print(hip.hipStreamDestroy(c_void_p(77)), hip.hipFree(c_void_p(p.value + 1)))"""
    (deep := tmp_path / ("x" * 110)).mkdir()
    (rules := tmp_path / "rules").write_text("invalid-free:hipFree")
    done = executed(sys.executable, "-c", script, options=["--suppress", rules], env=os.environ | {"TMPDIR": str(deep)})
    assert done.stdout.split() == ["801", "1", "0", "0", "1", "200", "400", "1"], done.stderr
    said = [each["error"] or each["findings"][0]["message"] for each in done.summary["failures"]]
    assert [re.sub(r"(?<=loaded):.*", "", each) for each in said] == [
        "hipMallocArray is not modelled",
        "hipMalloc: it is given a null pointer",
        "hipMemcpy: it cannot read 4 bytes of the host's memory at 0x1000",
        "hipModuleLoadData: its code cannot be loaded",
        "hipStreamDestroy: 0x4d is no stream: it was never made, or it has been destroyed",
    ]
    assert (done.returncode, len(done.summary["suppressed"]), list(deep.iterdir())) == (1, 1, [])


def children(process):
    return [int(each) for path in Path(f"/proc/{process}/task").glob("*/children") for each in path.read_text().split()]


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def eventually(claim):
    deadline = time.monotonic() + 60
    while not claim():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("victim", ["program", "simgpu", "server"])
def test_a_kill_in_the_middle_of_a_launch_leaves_nothing(victim, tmp_path):
    (tmp_path / "slow.o").write_bytes(compiled("gfx942", program=SLOW))
    command = [*EXEC, "--target", "gfx942", "--", sys.executable, "-c", LAUNCH]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        try:
            program, folder = run.stdout.readline().split()
            assert Path(folder).stat().st_mode & 0o077 == 0
            eventually(lambda: any("started" in path.read_text() for path in Path(folder).glob("records*")))
            family = children(run.pid)
            (server,) = (each for each in family if b"hip.server" in Path(f"/proc/{each}/cmdline").read_bytes())
            os.kill({"program": int(program), "simgpu": run.pid, "server": server}[victim], signal.SIGKILL)
            said = run.communicate(timeout=60)[1]
        finally:
            run.kill()
    eventually(lambda: not any(map(is_running, family)) and not os.path.exists(folder))
    assert run.returncode == {"program": 137, "simgpu": -9, "server": 70}[victim]
    assert victim == "simgpu" or "Launch 1 of slow was still running" in said


SPANS = st.lists(st.tuples(st.integers(0, 60), st.integers(1, 5)), min_size=1)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(SPANS, SPANS)
def test_spans_share_what_their_sets_of_bytes_do(some, others):
    first, second = (Spans.of(np.array(each)[:, 0], np.array(each).sum(axis=1)) for each in (some, others))
    a, b = ({start + byte for start, size in each for byte in range(size)} for each in (some, others))
    assert first.first_shared(second) == min(a & b, default=None)
