"""The pipeline under `simgpu.testing`'s strategies."""

import re
import runpy
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simgpu
from simgpu.testing import assert_close, matmul_problems, reduction_problems, targets
from tests.support import ROOT
from tests.sweep.networks import GENERATIONS, search


def check(problem, **options):
    inputs, out = problem.inputs, problem.output()
    run = simgpu.compile(problem.source, target=problem.target, **options).launch(*inputs, out)
    assert not run.notes
    assert_close(out, problem.source, *inputs, target=problem.target)


@settings(max_examples=8)
@given(targets().flatmap(lambda target: matmul_problems(target, max_size=80)), st.booleans())
def test_matmuls(problem, data_tiled):
    check(problem, data_tiled=data_tiled)


@settings(max_examples=8)
@given(targets().flatmap(lambda target: reduction_problems(target, max_length=5000)))
def test_reductions(problem):
    check(problem)


@pytest.mark.parametrize("number", range(len(GENERATIONS)), ids=GENERATIONS)
def test_networks_in_every_stage(number):
    outcomes = Counter()
    assert search(number, "simgpu", outcomes, examples=1, shrink_seconds=0, max_layers=2, max_size=20) is None
    assert list(outcomes) == ["right"]


def test_the_example_shrinks_the_old_rdna3_mapping_to_a_second_wave(capsys):
    runpy.run_path(ROOT / "examples/find_rdna3_bug.py", run_name="__main__")
    printed = capsys.readouterr().out
    assert re.search(r"shape=\((1, 17|17, 1), 1\)", printed)
    assert printed.endswith("With today's mapping: right\n")
