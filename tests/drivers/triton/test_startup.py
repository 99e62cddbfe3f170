"""How the driver gets into a Python process, and into a test suite. None of this needs Triton or torch."""

import os
import shutil
import subprocess
import sys
import venv

import pytest

from tests.support import ROOT, simgpu_command


@pytest.fixture
def python(tmp_path, monkeypatch, capfd):
    """Gives the status, and what the program and then simgpu have printed. Modules in `tmp_path` come first."""
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (tmp_path, ROOT))))

    def run(*arguments, executable=sys.executable):
        status, _, summary = simgpu_command("exec", "--target", "gfx942", executable, *arguments)
        printed = capfd.readouterr()
        return status, printed.out, printed.err + summary

    return run


def test_python_starts_lightly_and_runs_the_users_own_sitecustomize(python, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    program = (
        "import sys, sitecustomize as s; print(s.__file__, [m for m in [*sys.modules, *sys.path] if 'simgpu.' in m])"
    )
    assert python("-c", program)[1] == f"mine\n{tmp_path / 'sitecustomize.py'} []\n"


def test_a_python_that_ignores_pythonpath_is_entered_too_but_only_under_exec(python, tmp_path):
    venv.create(tmp_path, symlinks=True)
    shutil.copy(ROOT / "simgpu.pth", next(tmp_path.glob("lib/*/site-packages")))
    executable, arguments = tmp_path / "bin/python", ["-I", "-c", "import sys; print(sys.meta_path[0])"]
    assert "sitecustomize._Finder" in python(*arguments, executable=executable)[1]
    assert "BuiltinImporter" in subprocess.check_output([executable, *arguments], text=True)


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


def test_a_release_that_does_not_fit_is_refused_once_it_is_asked_for_a_gpu(python, tmp_path):
    (tmp_path / "triton.py").write_text(TRITON)
    (tmp_path / "torch.py").write_text(TORCH.format("2.1.0+cpu", None))
    status, out, err = python(
        "-c",
        "import torch, triton\nfor each in torch, triton:\n try: each.launch()\n except Exception: print('caught')",
    )
    assert (status, out) == (2, "caught\n" * 2)
    assert "error: simgpu fits Triton 3.8 and 3.9, not 3.2.0" in err
    assert "error: simgpu fits CPU and CUDA builds of torch 2.13 and 2.14, not 2.1.0+cpu" in err


def test_a_program_that_finds_no_gpu_for_a_misfit_is_told_at_once_and_does_not_pass(python, tmp_path):
    (tmp_path / "torch.py").write_text(TORCH.format("2.13.0+rocm7.1", "'7.1'"))
    status, _, err = python("-c", "import sys, torch; print('skipped', file=sys.stderr)")
    assert status == 2 and "not 2.13.0+rocm7.1" in err.partition("skipped")[0]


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
