"""The pipeline under `simgpu.testing`'s strategies."""

import re
import runpy
from collections import Counter
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import simgpu
from simgpu.ir.mlir import read_mlir
from simgpu.lowering.kernels import decompose, slices
from simgpu.lowering.passes import PASSES
from simgpu.lowering.pipeline import lower
from simgpu.machine.targets import find_target
from simgpu.testing import assert_close, matmul_problems, network_problems, reduction_problems, targets
from tests.lowering.checks import skip_rare_values
from tests.support import ROOT
from tests.sweep.networks import GENERATIONS, main, search

SEVERAL_KERNELS = ("attention", "quantized_matmul", "softmax", "layer_norm")  # which the sweep has the time for


def check(problem, **options):
    inputs, out = problem.inputs, problem.output()
    run = simgpu.compile(problem.source, target=problem.target, **options).launch(*inputs, out)
    assert not run.notes
    assert_close(out, problem.source, *inputs, target=problem.target)


@settings(max_examples=3)
@given(targets().flatmap(lambda target: matmul_problems(target, max_size=33)), st.booleans())
def test_matmuls(problem, data_tiled):
    check(problem, data_tiled=data_tiled)


@settings(max_examples=3)
@given(targets().flatmap(lambda target: reduction_problems(target, max_length=2100)))
def test_reductions(problem):
    check(problem)


@pytest.mark.parametrize("number", range(len(GENERATIONS)), ids=GENERATIONS)
def test_networks_in_every_stage(monkeypatch, number):
    skip_rare_values(monkeypatch)
    outcomes, small = Counter(), {"max_layers": 1, "max_size": 5, "without": SEVERAL_KERNELS}
    assert search(number, "simgpu", outcomes, examples=1, shrink_seconds=0, **small) is None
    assert list(outcomes) == ["right"]


def test_a_network_that_shows_a_bug_shrinks_to_a_small_source(monkeypatch):
    def fails(problem):
        """Only the first stage runs, to save time."""
        if "tensor.pad" not in problem.source:
            return False
        inputs, out = problem.inputs, problem.output()
        stage = next(lower(read_mlir(problem.source), find_target(problem.target)))
        simgpu.parse(stage.text, target=problem.target).launch(*inputs, out)
        try:
            assert_close(out, problem.source, *inputs, target=problem.target)
        except AssertionError:
            failures.append(problem)
            return True
        return False

    def pad_at_the_end(op, build):
        low, high = op.attributes["static_low"], op.attributes["static_high"]
        op.attributes |= {"static_low": (0, 0), "static_high": (0, low[1] + high[1])}
        return slices.pad(op, build)

    failures = []
    monkeypatch.setitem(decompose.PATTERNS, "tensor.pad", pad_at_the_end)
    problems = network_problems("gfx942", max_size=5).map(lambda problem: replace(problem, exact=False, seed=0))
    smallest = find(problems, cache(fails), settings=settings(max_examples=100, phases=[Phase.generate, Phase.shrink]))
    assert smallest.operation == "matrix(1, 1) | pad(1, 1)"
    assert len(failures[0].source) > 2 * len(smallest.source)


def test_the_sweep_prints_what_fails(monkeypatch, capsys):
    monkeypatch.setitem(PASSES, "bufferize", lambda module, chipset: 1 / 0)
    assert main(["--minutes", "0", "--shrink-seconds", "0"])
    printed = capsys.readouterr().out
    assert re.fullmatch(
        r"(?s)seed 0: .*func.func @network.*ZeroDivisionError.* 1 internal error\nGo on with --first 1\n", printed
    )


def test_the_example_shrinks_the_old_rdna3_mapping_to_a_second_wave(capsys):
    runpy.run_path(ROOT / "examples/find_rdna3_bug.py", run_name="__main__")
    printed = capsys.readouterr().out
    assert re.search(r"shape=\((1, 17|17, 1), 1\)", printed)
    assert printed.endswith("With today's mapping: right\n")
