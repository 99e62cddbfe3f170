"""Runs whole Triton programs under `simgpu exec`: `python -m tests.sweep.triton_programs --help`."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.drivers.triton.programs import FOLDER, run_on_device, simgpu_exec
from tests.support import SHARED

TESTS = "device_kernels.py", "device_bugs.py", "device_compile.py"
_HANG_SECONDS = 40


def run_on(target, level, tests):
    with tempfile.TemporaryDirectory() as folder:
        summary = run_on_device(tests, Path(folder), "--level", level, target=target)
    programs = sorted(SHARED.glob("programs/triton/*.py"))
    for program in programs:
        done = simgpu_exec("--level", level, sys.executable, program, target=target)
        assert done.returncode == 0 and "note:" not in done.stderr, done.stderr[-4000:]
    print(
        f"{target}, {level}: {summary['launches']} launches as expected, and {len(programs)} more programs", flush=True
    )


def interpret_bugs():
    """Says what becomes of each bug under Triton's own interpreter."""
    from tests.drivers.triton.bugs import BUGS

    for name in BUGS:
        command, environment = [sys.executable, FOLDER / "bugs.py", name], os.environ | {"TRITON_INTERPRET": "1"}
        try:
            done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=_HANG_SECONDS)
            print(f"{name}: status {done.returncode}", *done.stderr.splitlines()[-1:], flush=True)
        except subprocess.TimeoutExpired:
            print(f"{name}: hangs", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=["gfx942", "gfx950", "gfx1100", "gfx1201"])
    parser.add_argument("--levels", nargs="+", default=["machine", "llvm"])
    parser.add_argument("--tests", nargs="+", default=TESTS)
    parser.add_argument("--interpreter", action="store_true", help="run the bugs under TRITON_INTERPRET=1 instead")
    given = parser.parse_args()
    if given.interpreter:
        interpret_bugs()
    else:
        for target in given.targets:
            for level in given.levels:
                run_on(target, level, given.tests)
