"""Pairs of kernels that differ in a line or two."""

import pytest

import simgpu
from tests.corpus import cases

pytestmark = pytest.mark.conformance


@pytest.mark.parametrize("case", cases("faults"), ids=str)
def test_the_good_kernel_is_clean_and_right(case):
    assert case.check("good.mlir").notes == []


@pytest.mark.parametrize("case", cases("faults"), ids=str)
def test_the_bad_kernel_is_caught(case):
    fault = case.spec["fault"]
    with pytest.raises(AssertionError if fault["kind"] == "wrong-result" else simgpu.KernelFault) as caught:
        case.check("bad.mlir")
    for finding in getattr(caught.value, "findings", ()):
        assert finding.kind == fault["kind"]
        assert finding.line in fault["lines"]
