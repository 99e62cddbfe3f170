from random import Random

from tests.sweep.planted import NAMED, kernels, try_a_fault


def test_a_sample_of_the_sweep(tmp_path):
    subject, random = kernels.transpose("gfx1201"), Random(0)
    outcomes = [each.outcome for _ in range(5) if (each := try_a_fault(subject, random, tmp_path))]
    assert outcomes.count(NAMED) >= 4, outcomes
