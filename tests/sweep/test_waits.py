import pytest

from tests.sweep.waits import MISSED, kernels, sweep


@pytest.mark.parametrize("name", [("loop", "gfx1201"), ("copy", "gfx950")])
def test_a_slice_of_the_sweep(name):
    outcomes = {outcome for _, outcome in sweep(kernels.subject(*name))}
    assert MISSED not in outcomes and f"changed, and {'race' if 'copy' in name else 'missing-wait'}" in outcomes
