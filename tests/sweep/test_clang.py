import shutil

import pytest

from tests.sweep.clang_kernels import families
from tests.sweep.clang_kernels.building import CLANG, LINKER
from tests.sweep.runner import RIGHT, SAME_BITS, run_trial, trial_of

pytestmark = pytest.mark.skipif(not (shutil.which(CLANG) and shutil.which(LINKER)), reason="it needs clang and lld")


@pytest.mark.parametrize("number", [1, 14, 16, 23])  # each level, and both generations
def test_a_slice_of_the_sweep(number):
    assert run_trial(trial_of(families(CLANG), number)) == (RIGHT, SAME_BITS)
