"""Bugs of our own stay ours, and workers end with their parent."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from simgpu import testing
from simgpu.errors import InternalError
from simgpu.runtime.executable import Executable
from simgpu.verify.cases import Case, in_processes, on_executor, verify_case
from simgpu.verify.report import Report
from tests.lowering import sources
from tests.support import simgpu_command
from tests.verify.logs import log_of


def crashing(case):
    if case.file == "dies":
        os._exit(1)
    if case.file == "raises":
        raise ZeroDivisionError("on purpose")
    return Report(case.file, error="left alone")


def test_a_crash_costs_only_its_own_case():
    cases = [Case(name, "", "gfx942") for name in ("raises", "fine", "dies", "fine")]
    reports = dict(in_processes(cases, 1, crashing))
    assert [reports[at].verdict for at in range(4)] == ["internal error", "not run"] * 2
    assert reports[0].summary.endswith("says nothing of the kernel: ZeroDivisionError: on purpose")
    assert "in crashing" in reports[0].crash
    assert "its process died" in reports[2].summary
    with ThreadPoolExecutor(2) as executor:
        assert {at: bool(report.crash) for at, report in on_executor(cases[:2], executor, crashing)} == {0: 1, 1: 0}


@pytest.fixture(params=[InternalError, KeyError])
def bug(request, monkeypatch):
    """It shows in every launch."""

    def execute(*_):
        raise request.param("planted")

    monkeypatch.setattr(Executable, "execute", execute)
    return request.param


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_bug_of_ours_is_no_verdict_on_a_stage(tmp_path, bug, jobs):
    stages = {f"pass{at}": sources.matmul(2, 2, 2).replace("%c_empty", f"%empty{at}") for at in range(16)}
    (tmp_path / "log").write_text(log_of(**stages))
    with pytest.raises(bug, match="planted"):
        simgpu_command("bisect", tmp_path / "log", "--target=gfx942", "--jobs", jobs)


def test_a_bug_of_ours_fails_no_assertion_about_a_kernel(bug):
    with pytest.raises(bug, match="planted"):
        verify_case(Case("", sources.matmul(2, 2, 2), "gfx942"))
    with ThreadPoolExecutor(1) as executor, pytest.raises(InternalError, match="planted"):
        testing.verify(sources.matmul(2, 2, 2), "gfx942", executor=executor)


PARENT = """
import sys, time
from simgpu.verify.processes import process_pool

pool = process_pool(2, sys.argv[1])
list(pool.map(time.sleep, [0.1, 0.1]))
pool.submit(time.sleep, 60)  # so one is busy, and one idle
print("started", flush=True)
time.sleep(60)
"""


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_no_worker_outlives_a_killed_parent(start_method):
    """The output ends only once no process holds it open."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", PARENT, start_method], **pipes) as parent:
        assert parent.stdout.readline() == b"started\n"
        parent.kill()
        assert parent.communicate(timeout=30)[0] == b""
