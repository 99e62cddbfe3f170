"""The code object is held to the IR's bits, where the IR is exact."""

import numpy as np
import pytest

from tests.amdgcn.kernels import object_code
from tests.sweep.runner import CODE_OBJECT, COMPILER_BUG, LLVM_IR, RIGHT, SAME_BITS, Bug, Compiled, Trial, run_trial

KERNEL = """define amdgpu_kernel void @k(ptr addrspace(1) %p) {{
  %x = load float, ptr addrspace(1) %p
  %y = {}
  store float %y, ptr addrspace(1) %p
  ret void
}}""".format
DOUBLE, TRIPLE, ROUGHLY = KERNEL("fmul float %x, 2.0"), KERNEL("fmul float %x, 3.0"), KERNEL("fdiv afn float 2.0, %x")


def trial(ir, compiled_from, **options):
    compiled = Compiled({LLVM_IR: ir, CODE_OBJECT: object_code(compiled_from)}, {"grid": 1, "block": 1})
    return Trial("k", "gfx942", lambda: compiled, [np.float32([1])], {0: np.float32([2])}, **options)


def test_other_bits_fail_though_they_are_within_the_tolerance():
    assert run_trial(trial(DOUBLE, DOUBLE, atol=1)) == (RIGHT, SAME_BITS)
    assert run_trial(trial(DOUBLE, TRIPLE, atol=1)).verdict == "unlike the IR"
    assert run_trial(trial(ROUGHLY, TRIPLE, atol=1)) == (RIGHT, "")


@pytest.mark.parametrize(("stages", "verdict"), [("", "wrong"), ("hsaco", "wrong"), ("ll", RIGHT)])
def test_only_the_chosen_stages_run(stages, verdict):
    assert run_trial(trial(DOUBLE, TRIPLE), stages=stages).verdict == verdict


def test_a_repair_of_the_ir_excuses_only_a_code_object_that_is_wrong_alike():
    bugs = [Bug("it triples", repair=lambda text: text.replace("3.0", "2.0"))]
    assert run_trial(trial(TRIPLE, TRIPLE, bugs=bugs), stages="hsaco").verdict == COMPILER_BUG
    assert run_trial(trial(TRIPLE, KERNEL("fneg float %x"), bugs=bugs), stages="hsaco").verdict == "wrong"
