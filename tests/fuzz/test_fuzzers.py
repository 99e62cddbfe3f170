"""The first seeds of each fuzzer, and that the fuzzers are worth running."""

from collections import Counter

import pytest

import simgpu
from simgpu.ir.llvm import read_llvm
from simgpu.ir.mlir import read_mlir
from tests.fuzz import llvm, mlir, sources


def test_the_kernels_run_as_they_are_and_use_many_operations():
    assert {mlir.run(text) for text in mlir.kernels()} == {"ran"}
    assert {llvm.run(text, block=64) for text in llvm.kernels()} == {"ran"}
    assert len({op.name for text in mlir.kernels() for op in read_mlir(text).walk()}) > 110
    assert len({op.name for text in llvm.kernels() for op in read_llvm(text).walk()}) > 60


@pytest.mark.parametrize("fuzzer", [mlir, llvm])
def test_half_of_the_seeds_get_as_far_as_running(fuzzer):
    outcomes = Counter(map(fuzzer.fuzz, range(200)))
    assert outcomes["ran"] + outcomes["at fault"] >= 100 and outcomes["refused"] >= 20, outcomes


def test_half_of_the_sources_are_evaluated_and_some_are_compiled():
    outcomes = Counter(map(sources.fuzz, range(30)))
    assert outcomes["evaluated"] + outcomes["verified"] >= 15 and outcomes["verified"] >= 4, outcomes


@pytest.mark.parametrize(
    ("fuzzer", "name", "meaning"),
    [
        (mlir, "vector.transpose", lambda op, build, source: op.attributes["permutaton"]),
        (mlir, "arith.select", lambda op, build, *operands: build.selct(*operands)),
        (llvm, "llvm.extractvalue", lambda op, build, whole: whole[op.attributes["position"]]),
    ],
)
def test_a_typo_in_a_meaning_fails_the_fuzzer(replace_meaning, fuzzer, name, meaning):
    replace_meaning(name, meaning)
    with pytest.raises(simgpu.InternalError, match=f"bug in simgpu.*{name}"):
        list(map(fuzzer.fuzz, range(200)))
