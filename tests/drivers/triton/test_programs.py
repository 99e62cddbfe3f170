"""Triton programs under `simgpu exec`. `tests.sweep.triton_programs` runs more of them, on more targets."""

import shlex

import pytest

import simgpu
from tests.drivers.triton.programs import fits, run_on_device
from tests.support import ROOT, simgpu_command

pytestmark = pytest.mark.skipif(not fits(), reason="it needs releases of Triton and torch that the driver fits")


def test_programs_run_and_each_bug_is_found_again_in_its_kept_launch(tmp_path):
    tests = "device_torch.py", "device_kernels.py", "device_bugs.py", "device_compile.py::test_a_function"
    summary = run_on_device(tests, tmp_path, "--traces", tmp_path / "kept")
    assert any("mean nothing" in remark for remark in summary["remarks"])
    wrong = [failure for failure in summary["failures"] if "device_bugs.py" in failure["test"]]
    assert len(wrong) == 12  # ten bugs, and two copies of the first
    assert wrong[0]["configuration"].startswith("BLOCK=64, num_warps=4") and wrong[0]["caller"].startswith("bugs.py:")
    assert "it reads x[100]" in wrong[0]["findings"][0]["message"]
    why = {each["kernel"]: simgpu.read_trace(each["trace"]).why for each in wrong}
    assert why["off_by_one_kernel"]("out[7]").startswith("out[7] = 0 was written")  # not as raw bits
    assert why["missing_barrier_kernel"]("scratch[7]").startswith("scratch[7] = 7 was written")
    assert why["missing_mask_kernel"]("out[99]").startswith("out[99] = 2 was written")
    for failure in wrong:
        status, printed, _ = simgpu_command(*shlex.split(failure["replay"])[1:])
        assert status == 1
        for finding in failure["findings"]:
            assert f"{finding['source']}: {finding['kind']}: {finding['message']}" in printed


def test_the_readme_shows_the_example_as_it_is():
    assert (ROOT / "examples/double.py").read_text().split("\n\n\n", 1)[1] in (ROOT / "README.md").read_text()
