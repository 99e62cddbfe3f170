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
from subprocess import PIPE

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
MISTAKES_AND_A_LAUNCH = """
import os, sys
from ctypes import *
hip, module, kernel, out = CDLL(sys.argv[1]), c_void_p(), c_void_p(), c_void_p()
print(os.getpid(), os.environ["SIMGPU_EXEC"], flush=True)
print(hip.hipMallocArray(), hip.hipModuleLoadData(byref(module), b"not code" * 9), hip.hipFree(c_void_p(77)))
hip.hipModuleLoad(byref(module), b"slow.o"), hip.hipModuleGetFunction(byref(kernel), module, b"slow")
print(hip.hipMalloc(byref(out), c_size_t(8)), hip.hipGetLastError(), flush=True)
hip.hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, byref(pointer(out)), None)
"""


def test_no_declared_name_is_misspelled():
    assert FUNCTIONS.keys() - EXPORTS.keys() == {
        *(EXIT, FAULT, WORKER),
        "hipDrvMemcpy2DUnalignedAsync",
        "hipDrvGraphMemsetNodeSetParams",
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


def test_a_program_for_hip_5_gets_its_own_layouts():
    """Its HIP_MEMCPY3D has sizes of 32 bits, and its types of memory count from the host's, at 0."""
    script = """from ctypes import *
from struct import pack
hip, device, text = CDLL("libamdhip64.so.5"), c_void_p(), create_string_buffer(b"abcdefgh")
hip.hipMalloc(byref(device), c_size_t(4))
source, destination = (1, 0, 0, 0, 0, addressof(text), 0, 0, 4, 2), (0, 0, 0, 0, 1, 0, device.value, 0, 2, 2)
hip.hipDrvMemcpy3D(pack("5I3P2I5I3P2I3I", *source, *destination, 2, 2, 1))
hip.hipMemcpyDtoH(text, device, c_size_t(4))
print(text.value)"""
    done = executed(sys.executable, "-c", script)
    assert done.stdout == "b'bcfgefgh'\n", done.stderr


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


def servers(run):
    return [each for each in children(run.pid) if b"hip.server" in Path(f"/proc/{each}/cmdline").read_bytes()]


def killed(victim, folder, *, in_launch):
    """Gives both outputs, once nothing is left. The run's folder is too deep for a socket's name."""
    (folder / "slow.o").write_bytes(compiled("gfx942", program=SLOW))
    (folder / "rules").write_text("invalid-free:hipFree")
    (deep := folder / ("x" * 110)).mkdir()
    script = [sys.executable, "-c", MISTAKES_AND_A_LAUNCH, "/nowhere/libamdhip64.so.7"]
    command, details = (
        [*EXEC, "--target", "gfx942", "--suppress", "rules", "--", *script],
        {"text": True, "cwd": folder},
    )
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE, env=os.environ | {"TMPDIR": str(deep)}, **details) as run:
        try:
            program, private = run.stdout.readline().split()
            assert Path(private).stat().st_mode & 0o077 == 0
            eventually(lambda: servers(run))
            eventually(lambda: not in_launch or any("started" in each.read_text() for each in deep.glob("*/records*")))
            family = children(run.pid)
            os.kill({"program": int(program), "simgpu": run.pid, "server": servers(run)[0]}[victim], signal.SIGKILL)
            out, err = run.communicate(timeout=60)
        finally:
            run.kill()
    eventually(lambda: not any(map(is_running, family)) and not any(deep.iterdir()))
    assert run.returncode == {"program": 137, "simgpu": -9, "server": 70}[victim]
    return out, err


def test_mistakes_are_reported_even_if_the_program_is_killed_in_a_launch(tmp_path):
    """HIP 7 keeps an error until it is read."""
    out, err = killed("program", tmp_path, in_launch=True)
    assert out.split() == ["801", "200", "1", "0", "1"]
    assert "error: hipMallocArray is not modelled" in err
    assert "invalid-call: hipModuleLoadData: its code cannot be loaded" in err
    assert "suppressed: invalid-free" in err
    assert "Launch 1 of slow was still running" in err


@pytest.mark.parametrize("victim", ["simgpu", "server"])
def test_a_kill_leaves_nothing(victim, tmp_path):
    """The sweep kills them in a launch."""
    killed(victim, tmp_path, in_launch=False)


SPANS = st.lists(st.tuples(st.integers(0, 60), st.integers(1, 5)), min_size=1)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(SPANS, SPANS)
def test_spans_share_what_their_sets_of_bytes_do(some, others):
    first, second = (Spans.of(np.array(each)[:, 0], np.array(each).sum(axis=1)) for each in (some, others))
    a, b = ({start + byte for start, size in each for byte in range(size)} for each in (some, others))
    assert first.first_shared(second) == min(a & b, default=None)
