"""Both tiers give the same bits and the same findings."""

import os
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import pytest

import simgpu
from tests.corpus import cases, machine_code_cases, staged_cases
from tests.fuzz.tiers import fuzz
from tests.native.both import both_tiers
from tests.support import ROOT

needs_guard_pages = pytest.mark.skipif(os.name != "posix", reason="it needs mprotect")


@needs_guard_pages
def test_on_random_programs():
    outcomes = Counter(map(fuzz, range(16)))
    assert outcomes["native"] >= 6 and outcomes["faulty"] >= 6


@needs_guard_pages
def test_with_the_vector_extensions_off():
    script = """
from simgpu.numerics import codegen
from tests.fuzz.tiers import fuzz
from tests.native.test_arithmetic import *

host = codegen._host()[0], "generic", ""  # as NUMBA_CPU_NAME would have it, but without compiling the interpreter again
codegen._host = lambda: host
assert fuzz(3) == "native"
compare([(Opcode.FMA, [F16] * 3, F16, {}), (Opcode.FMA, [F32] * 3, F32, {}), (Opcode.FCONVERT, [F32], F16, {})])
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True, timeout=300)


@pytest.mark.conformance
@pytest.mark.parametrize("case", cases("faults"), ids=str)
def test_on_the_fault_pairs(case):
    for file in "good.mlir", "bad.mlir":
        with both_tiers() as counts, suppress(simgpu.KernelFault):
            case.load(file).launch(*case.arguments(), **case.sizes)
        assert counts.total() == 1


@pytest.mark.conformance
def test_on_a_sample_of_the_corpus():
    """`pytest --both-tiers -m conformance` takes all of it."""
    with both_tiers() as counts:
        for case, file in (staged_cases() + machine_code_cases())[::67]:
            case.check(file)
    assert counts["finished"] > 2 * counts["left"]
