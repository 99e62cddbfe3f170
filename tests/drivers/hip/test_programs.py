"""Whole programs, built by real compilers."""

import re
import sys
from importlib.util import find_spec

import pytest

from tests.drivers.hip.build import CAN_BUILD, PROGRAMS, ROCM, build
from tests.drivers.hip.running import executed, needs_linux
from tests.support import iree

pytestmark = needs_linux
needs_compiler = pytest.mark.skipif(not CAN_BUILD, reason="needs clang-22, Triton's headers and ROCm's libraries")
needs_iree = pytest.mark.skipif(not find_spec("iree.runtime"), reason="needs iree-base-runtime")

DEVICES = {
    "gfx942": "gfx942: 64 lanes, 304 processors, 65536 bytes, 2 blocks",
    "gfx1100": "gfx1100: 32 lanes, 48 processors, 65536 bytes, 4 blocks",
}


def built_and_run(folder, target, *options):
    flags = "-fno-optimize-sibling-calls", f"-Wl,--disable-new-dtags,-rpath,{ROCM}/lib"  # which has the real library
    return executed(build(PROGRAMS / "all.hip", target, folder / "all", *flags), target=target, options=options)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    return built_and_run(tmp_path_factory.mktemp("hip"), "gfx1100")


@needs_compiler
def test_the_runtime_gives_a_right_program_right_results(done):
    assert done.stdout.splitlines()[:3] == [DEVICES[done.summary["target"]], "device: 42 2.5", "host: done"], (
        done.stderr
    )
    assert done.summary["notes"] == []
    assert sum("only if it polls" in remark for remark in done.summary["remarks"]) == 1


@needs_compiler
def test_faults_are_reported_at_their_lines_and_nothing_else_is(done):
    marked = [
        (f"faults.hip:{number}", found[1])
        for number, line in enumerate((PROGRAMS / "faults.hip").read_text().splitlines(), 1)
        if (found := re.search(r"  // ([a-z-]+)$", line))
    ]
    failures = done.summary["failures"]
    assert [(each["findings"][0]["place"], each["findings"][0]["kind"]) for each in failures] == marked, done.stderr
    assert (done.summary["status"], done.returncode) == (0, 1)

    lines = done.stdout.replace("hipError", "").replace("hipSuccess", "0").splitlines()[3:]
    assert lines[: len(marked)] == ["0 0"] * len(marked)
    heard = dict(zip((kind for _, kind in marked), (line for line in lines[len(marked) :] if "assertion" not in line)))
    assert heard["race"] == "LaunchFailure 0"
    assert heard["invalid-free"] == "InvalidValue 0"
    assert lines[len(marked)] == "IllegalAddress IllegalAddress"
    assert heard["assertion"] == "Assert Assert"

    (leak,) = (remark for remark in done.summary["remarks"] if "leak" in remark)
    assert re.fullmatch(
        r"leak: allocation\d+ is 12,345 bytes from hipMalloc at faults.hip:\d+, and was never freed", leak
    )
    stale = next(each for each in failures if each["kernel"] == "faults::through_a_table")
    assert re.search(r"from hipMalloc at faults.hip:\d+, freed by hipFree at", stale["findings"][0]["advice"])


@needs_iree
def test_models_are_right_through_irees_python_runtime(tmp_path, target="gfx942"):
    module = tmp_path / "models.vmfb"
    iree("iree-compile", PROGRAMS / "models.mlir", *flags_for(target), "-o", module)
    done = executed(sys.executable, PROGRAMS / "models.py", module, target=target)
    assert (done.returncode, done.summary["verdict"]) == (0, "right"), done.stderr
    assert done.summary["launches"] >= 7


def flags_for(target):
    return "--iree-hal-target-device=hip", f"--iree-rocm-target={target}"
