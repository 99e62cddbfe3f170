"""A slice of the random programs, through clang, against the host."""

import pytest

from tests.amdgcn.programs import CLANG, compare


@pytest.mark.skipif(CLANG is None, reason="it needs clang")
@pytest.mark.parametrize("seed", [1, 4, 9])
def test_it_agrees_with_the_host(seed, tmp_path):
    compare(seed, tmp_path)
