import numpy as np
import pytest

from tests.sweep.iree_kernels import elementwise, matrices, movement
from tests.sweep.iree_kernels.compiler import Compiler
from tests.sweep.iree_kernels.program import Program
from tests.sweep.runner import COMPILER_BUG, RIGHT, run_trial

COMPILER = Compiler()


def trial(family, seed):
    return family(Program(np.random.default_rng(seed), COMPILER))


@pytest.mark.parametrize(
    ("family", "seed"),
    [(matrices.sparse_trick, 209), (elementwise.complex_numbers, 41), (movement.scan, 49), (movement.fft, 165)],
)
def test_a_slice_of_the_sweep(family, seed):
    assert run_trial(trial(family, seed)).verdict == RIGHT


def test_a_bug_is_blamed_only_if_it_gives_exactly_those_values():
    scaled = trial(matrices.scaled_fp8, 415)
    compiled = scaled.compile()
    scaled.compile = lambda: compiled
    assert run_trial(scaled, stages="kernel").verdict == COMPILER_BUG
    scaled.bugs[0].gives[0][0, 0] += 1
    assert run_trial(scaled, stages="kernel").verdict == "wrong"
