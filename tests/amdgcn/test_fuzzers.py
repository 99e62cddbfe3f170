"""The first seeds of the fuzzers of machine code."""

from collections import Counter

import pytest

from tests.fuzz import assembly, binaries, decoder


@pytest.mark.parametrize(("fuzzer", "seeds"), [(decoder, 3000), (binaries, 150), (assembly, 600)])
def test_mutants_are_read_or_refused(fuzzer, seeds):
    outcomes = Counter(map(fuzzer.fuzz, range(seeds)))
    assert seeds / 10 < outcomes["refused"] < seeds * 0.7, outcomes
