"""A sample of the intrinsics' sweep."""

import pytest

from tests.sweep.intrinsics.comparing import MACHINES, outcomes
from tests.sweep.intrinsics.listing import IS_INSTALLED, intrinsics

pytestmark = pytest.mark.skipif(not IS_INSTALLED, reason="needs llvm-22 and llvm-22-dev")


@pytest.mark.parametrize("turn", range(len(MACHINES)), ids=lambda turn: "{}/{}".format(*MACHINES[turn]))
def test_a_sample_agrees_with_its_machine_code(turn):
    found = list(outcomes(intrinsics()[turn * 7 :: 61], *MACHINES[turn], probe=False))
    assert found and [each for each in found if each.verdict != "agrees"] == []
