"""Which tier runs a launch, and how a launch passes from one to the other."""

import os
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import simgpu
from simgpu.engine import dispatch
from simgpu.frontends.source import Source
from simgpu.runtime.executable import Settings
from simgpu.runtime.loading import executable_of
from simgpu.runtime.native import Native
from tests.kernels import LDS, execute, kernel_text
from tests.support import ROOT

# Each thread adds to its own element, so a launch that started again without being undone would add twice.
ADD_UP = kernel_text(
    "%m: memref<?xi32>, %n: index",
    """
%one = arith.constant 1 : i32
scf.for %i = %c0 to %n step %c1 {
  %old = memref.load %m[%gid] : memref<?xi32>
  %new = arith.addi %old, %one : i32
  memref.store %new, %m[%gid] : memref<?xi32>
}""",
)


@pytest.fixture
def natively(monkeypatch):
    monkeypatch.setenv("SIMGPU_TIER", "native")


@pytest.fixture(autouse=True)
def _own_choice(monkeypatch, request):
    monkeypatch.delenv("SIMGPU_TIER", raising=False)
    if request.config.getoption("--both-tiers"):
        pytest.skip("it is about the choice of one")


def test_a_small_kernel_is_compiled_only_once_it_has_been_launched_often():
    kernel, counts = executable_of(Source(None, ADD_UP), "gfx942", None, None), np.zeros(64, np.int32)
    first = kernel.execute([counts, 1], Settings(grid=1, block=64))
    assert not first.is_native and Native.of(first.launch.program, True)._code is None
    launches = next(n for n in range(2, 2000) if kernel.execute([counts, 1], Settings(grid=1, block=64)).is_native)
    assert launches > 10 and (counts == launches).all()


@pytest.mark.parametrize("check", [False, True])
def test_a_long_loop_is_taken_over_and_nothing_is_done_twice(check, monkeypatch):
    monkeypatch.setattr("simgpu.runtime.native._ROUTINE_SECONDS", 0)
    counts, done = np.zeros(512, np.int32), []
    outcome = execute(
        ADD_UP, [counts, 20_000], grid=2, block=256, check=check, progress=lambda more, _: done.append(more)
    )
    assert outcome.is_native and (counts == 20_000).all() and sum(done) == 2


@pytest.mark.parametrize("threads", [1, 2])
def test_a_late_fault_is_explained_as_if_the_native_tier_had_never_run(natively, threads):
    counts = np.arange(64 * 300 - 1, dtype=np.int32)
    outcome = execute(ADD_UP, [counts, 3], grid=300, block=64, threads=threads)
    found = [(finding.kind, finding.count, finding.workgroup) for finding in outcome.findings]
    assert not outcome.is_native and found == [("out-of-bounds", 3, 299)] * 2  # the load, and the store
    assert (counts == np.arange(len(counts)) + 3).all()


def test_threads_find_a_race_between_their_shares(natively):
    body = "%i = arith.remui %gid, %n : index\nmemref.store %gid, %m[%i] : memref<?xindex>"
    text, size = kernel_text("%m: memref<?xindex>, %n: index", body), 64 * 8192
    right, wrong = (execute(text, [np.zeros(size, int), n], grid=8192, block=64, threads=2) for n in (size, size - 1))
    assert right.is_native and [each.kind for each in wrong.findings] == ["race"]


def test_unwritten_lds_that_is_read_and_dropped_stays_native(natively):
    body = f"""
%lds = memref.alloc() : memref<64xindex, {LDS}>
%low = arith.cmpi ult, %tid, %n : index
scf.if %low {{ memref.store %tid, %lds[%tid] : memref<64xindex, {LDS}> }}
%read = memref.load %lds[%tid] : memref<64xindex, {LDS}>
%kept = arith.cmpi ult, %tid, %c32 : index
%value = arith.select %kept, %read, %c7 : index
memref.store %value, %m[%tid] : memref<64xindex>"""
    text, out = kernel_text("%m: memref<64xindex>, %n: index", body), np.zeros(64, int)
    assert execute(text, [out, 32], grid=1, block=64).is_native and out.tolist() == [*range(32), *[7] * 32]
    assert [each.kind for each in execute(text, [out, 31], grid=1, block=64).findings] == ["uninitialized"]


def test_outputs_left_unwritten_are_noted(natively):
    text = kernel_text("%m: memref<100xindex>", "memref.store %tid, %m[%tid] : memref<100xindex>")
    outcome = execute(text, [np.zeros(100, int)], grid=1, block=64, note_unwritten=True)
    assert outcome.is_native and "36 of 100 elements" in outcome.notes[0].message


@pytest.mark.parametrize(("tier", "grid"), [("native", 4096), ("auto", 16)])
def test_an_endless_loop_is_refused_long_before_the_limit_on_steps(monkeypatch, tier, grid):
    """With `auto`, it is handed to the native tier before the interpreter has seen that."""
    monkeypatch.setattr("simgpu.runtime.native._ROUTINE_SECONDS", 0)
    monkeypatch.setattr("simgpu.runtime.native._RETURN", 0.1)
    monkeypatch.setenv("SIMGPU_TIER", tier)
    monkeypatch.setenv("SIMGPU_MAX_STEPS", str(2**62))
    body = """
%last = scf.while (%i = %c1) : (index) -> index {
  %more = arith.cmpi ne, %i, %n : index
  scf.condition(%more) %i : index
} do {
^bb0(%j: index):
  %next = arith.xori %j, %c2 : index
  scf.yield %next : index
}"""
    run, interpreted = dispatch.run, []
    monkeypatch.setattr(dispatch, "run", lambda *given: interpreted.append(len(given[0].workgroups)) or run(*given))
    with pytest.raises(simgpu.InputError, match="this loop is endless"):
        execute(kernel_text("%n: index", body), [0], grid=grid, block=64)
    assert interpreted[-1] == 1  # a workgroup is enough to show it


def test_a_loop_that_is_merely_slow_is_tried_and_nothing_is_done_twice(natively, monkeypatch):
    monkeypatch.setattr("simgpu.runtime.tiers._PATIENCE", 0)
    counts = np.zeros(512, np.int32)
    assert execute(ADD_UP, [counts, 100_000], grid=2, block=256).is_native and (counts == 100_000).all()


def test_the_limit_on_steps_holds_for_each_workgroup_of_a_batch(natively, monkeypatch):
    """Only the first loops. Those of a kernel with atomics run together."""
    monkeypatch.setenv("SIMGPU_MAX_STEPS", "2000")
    body = """
%first = arith.cmpi eq, %wg, %c0 : index
%trips = arith.select %first, %n, %c0 : index
scf.for %i = %c0 to %trips step %c1 {
  %old = memref.atomic_rmw addi %c1, %m[%c0] : (index, memref<1xindex>) -> index
}"""
    text = kernel_text("%m: memref<1xindex>, %n: index", body)
    assert execute(text, [np.zeros(1, int), 50], grid=100, block=1).is_native
    with pytest.raises(simgpu.InputError, match="still runs after 2,000 steps"):
        execute(text, [np.zeros(1, int), 2500], grid=100, block=1)


def test_python_has_its_turns_by_the_work_that_is_done(natively, monkeypatch):
    """So a heavy loop cannot keep Ctrl-C waiting for as many steps as a light one takes."""
    body = """
%v = vector.load %m[%c0] : memref<64xi32>, vector<WIDTHxi32>
%own = arith.index_cast %tid : index to i32
%start = vector.broadcast %own : i32 to vector<WIDTHxi32>
%end = scf.for %i = %c0 to %n step %c1 iter_args(%x = %start) -> vector<WIDTHxi32> {
  %y = arith.addi %x, %v : vector<WIDTHxi32>
  scf.yield %y : vector<WIDTHxi32>
}
vector.store %end, %out[%tid, %c0] : memref<256x64xi32>, vector<WIDTHxi32>"""
    turns = Counter()
    for width in "1", "64":
        monkeypatch.setattr("simgpu.engine.native.runner.perf_counter", lambda key=width: turns.update([key]) or 0)
        text = kernel_text("%m: memref<64xi32>, %out: memref<256x64xi32>, %n: index", body.replace("WIDTH", width))
        assert execute(
            text, [np.ones(64, np.int32), np.zeros((256, 64), np.int32), 100_000], grid=1, block=256
        ).is_native
    assert turns["64"] > 10 * turns["1"]


def test_python_threads_may_launch_one_kernel_together(natively):
    kernel, counts = executable_of(Source(None, ADD_UP), "gfx942", None, None), np.zeros((8, 512), np.int32)
    with ThreadPoolExecutor(8) as pool:
        outcomes = pool.map(lambda row: kernel.execute([row, 1000], Settings(grid=8, block=64, threads=2)), counts)
    assert all(each.is_native for each in outcomes) and (counts == 1000).all()


def test_a_tier_that_does_not_exist_is_refused(monkeypatch):
    monkeypatch.setenv("SIMGPU_TIER", "fast")
    with pytest.raises(simgpu.InputError, match="SIMGPU_TIER must be one of auto, interpreter, native, not 'fast'"):
        execute(ADD_UP, [np.zeros(1, np.int32), 1], grid=1, block=1)


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_stops_native_code_on_all_threads():
    script = """
import math, os, signal, threading, time, numpy
from simgpu.runtime import tiers
from tests.kernels import execute
from tests.native.test_tiers import ADD_UP

def interrupt():
    while not counts.all():
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)

tiers._PATIENCE, counts = math.inf, numpy.zeros(128, numpy.int32)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt, daemon=True).start()
execute(ADD_UP, [counts, 2**60], grid=2, block=64, threads=2, check=False)
"""
    environment = os.environ | {"SIMGPU_MAX_STEPS": str(2**62), "SIMGPU_TIER": "native"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, cwd=ROOT, capture_output=True, timeout=120)
    assert done.returncode == -signal.SIGINT and b"runner.py" in done.stderr
