import runpy

import pytest

from tests.support import ROOT
from tests.sweep.runner import NOT_COMPILED, run_trial, trial_of

pytest.importorskip("triton")

from tests.sweep.triton_kernels import FAMILIES


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


def test_the_example(capsys):
    runpy.run_path(str(ROOT / "examples/triton_kernel.py"), run_name="__main__")
    assert "agrees with NumPy" in capsys.readouterr().out


@pytest.mark.parametrize("number", [3, 6, 8, 11, 13, 16, 18, 19, 24])
def test_a_slice_of_the_sweep(number):
    assert not (outcome := run_trial(trial_of(FAMILIES, number))).failed, outcome
    assert outcome.verdict != NOT_COMPILED


def test_the_sweep_notices_a_wrong_value_and_a_finding():
    trial = trial_of(FAMILIES, 0)
    trial.expected[2][-1] ^= 1
    assert run_trial(trial).verdict == "wrong"
    trial.arguments[0] = trial.arguments[0][:-1]
    assert run_trial(trial).verdict == "finding"
