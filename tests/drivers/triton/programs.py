"""Runs the `device_*.py` files beside this one under `simgpu exec`. Only their `test_fails_*` may have failures."""

import json
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from simgpu.drivers.triton.versions import TORCH, TRITON
from tests.support import ROOT

FOLDER = Path(__file__).parent


def fits():
    """Without importing either package."""
    try:
        torch, triton = version("torch"), version("triton")
    except PackageNotFoundError:
        return False
    return triton.startswith(TRITON) and torch.startswith(TORCH) and not any(each in torch for each in ("rocm", "xpu"))


def simgpu_exec(*arguments, target):
    command = [sys.executable, "-m", "simgpu", "exec", "--target", target, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def run_on_device(tests, folder, *options, target="gfx942"):
    """Gives the summary, once it is sure that just the tests that should have had failures."""
    pytest = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "--show-capture=stderr",
        "-p",
        "no:cacheprovider",
        "-p",
        "no:hypothesispytest",
    ]
    tests = [test if test.startswith("-") else FOLDER / test for test in tests]
    done = simgpu_exec("--json", folder / "run.json", *options, "--", *pytest, *tests, target=target)
    summary = json.loads((folder / "run.json").read_text())
    assert summary["status"] == 0, done.stdout[-8000:] + done.stderr[-4000:]
    assert all("::test_fails_" in (each["test"] or "") for each in summary["failures"]), done.stderr[-4000:]
    assert not summary["notes"], done.stderr[-4000:]
    assert done.returncode == {"right": 0, "wrong": 1, "not run": 2}[summary["verdict"]]
    return summary
