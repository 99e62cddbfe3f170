"""How the driver gets into a Python process, and into a test suite. None of this needs Triton or torch."""

import os
import subprocess
import sys

import pytest

from tests.drivers.triton.programs import simgpu_exec
from tests.support import ROOT


def python_with(folder, program):
    return simgpu_exec(sys.executable, "-c", program, PYTHONPATH=os.pathsep.join(map(str, (folder, ROOT))))


def test_python_starts_lightly_and_runs_the_users_own_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os\nif 'SIMGPU_EXEC' in os.environ: print('mine')")
    program = (
        "import sys, sitecustomize as s; print(s.__file__, [m for m in [*sys.modules, *sys.path] if 'simgpu.' in m])"
    )
    assert python_with(tmp_path, program).stdout == f"mine\n{tmp_path / 'sitecustomize.py'} []\n"


TRITON = """__version__ = "3.2.0"
class runtime:
    class jit:
        class KernelInterface:
            pass
def launch():
    runtime.jit.KernelInterface()[1]
"""
TORCH = """__version__ = "{}"
class version:
    cuda, hip = None, {}
class cuda:
    pass
def launch():
    cuda._lazy_init()
"""


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("triton", TRITON, "simgpu fits Triton 3.8 and 3.9, not 3.2.0"),
        ("torch", TORCH.format("2.1.0+cpu", None), "CUDA builds of torch 2.13 and 2.14, not 2.1.0+cpu"),
        ("torch", TORCH.format("2.13.0+rocm7.1", "'7.1'"), "not 2.13.0+rocm7.1"),
    ],
    ids=["old Triton", "old torch", "torch for ROCm"],
)
def test_a_release_that_does_not_fit_is_refused_once_it_is_asked_for_a_gpu(name, text, said, tmp_path):
    (tmp_path / f"{name}.py").write_text(text)
    done = python_with(tmp_path, f"import {name}\nprint('imported')\ntry: {name}.launch()\nexcept Exception: pass")
    assert (done.returncode, done.stdout) == (2, "imported\n") and said in done.stderr


def test_a_program_that_finds_no_gpu_for_a_misfit_is_told_at_once_and_does_not_pass(tmp_path):
    (tmp_path / "torch.py").write_text(TORCH.format("2.1.0", None))
    done = python_with(tmp_path, "import sys, torch; print('skipped', file=sys.stderr)")
    assert done.returncode == 2 and "not 2.1.0" in done.stderr.partition("skipped")[0]


def test_a_suite_asks_for_simgpu_in_its_own_configuration(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\nsimgpu_exec = true\nsimgpu_targets = MI300X, gfx1100\n")
    (tmp_path / "conftest.py").write_text(
        "import os\nassert 'SIMGPU_EXEC' in os.environ\ndef pytest_addoption(parser): parser.addoption('--mine')"
    )
    (tmp_path / "test_it.py").write_text("def test_it(simgpu_target): assert simgpu_target == 'gfx942'")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", "--mine=1", "--junitxml=report.xml"]
    command.append("--simgpu-traces=kept")
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    assert done.returncode == 1 and done.stdout.endswith("simgpu: mi300x passed, gfx1100 failed\n"), (
        done.stdout + done.stderr
    )
    assert sorted(path.name for path in tmp_path.glob("*.xml")) == ["report.gfx1100.xml", "report.mi300x.xml"]
    assert sorted(path.parent.name for path in tmp_path.glob("kept/*/index.html")) == ["gfx1100", "mi300x"]
