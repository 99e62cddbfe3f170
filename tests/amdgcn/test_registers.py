"""Reading and writing operands, and the algebra of lane masks."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simgpu.frontends.amdgcn import masks
from simgpu.frontends.amdgcn.instruction import Instruction, Register
from simgpu.program.ssa import Value
from simgpu.program.types import I1
from tests.amdgcn.wave import run

CONDITIONS = [Value(slot, I1) for slot in range(4)]
OPERATORS = {masks.both: np.logical_and, masks.either: np.logical_or, masks.differing: np.logical_xor}
TRUTHS = np.array(list(product((False, True), repeat=len(CONDITIONS)))).T

formulas = st.recursive(
    st.sampled_from([(masks.of(condition), truths) for condition, truths in zip(CONDITIONS, TRUTHS)]),
    lambda inner: (
        st.builds(lambda a: (masks.inverse(a[0]), ~a[1]), inner)
        | st.builds(
            lambda how, a, b: (how(a[0], b[0]), OPERATORS[how](a[1], b[1])), st.sampled_from([*OPERATORS]), inner, inner
        )
    ),
    max_leaves=6,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(formulas, formulas)
def test_masks_compare_as_their_truth_tables_do(a, b):
    assert (a[0] == b[0]) == (a[1] == b[1]).all()
    assert masks.within(a[0], b[0]) == (a[1] <= b[1]).all()


@pytest.mark.parametrize("constant", [False, True])
def test_inactive_lanes_keep_their_registers_and_carry_nothing(constant):
    def vgpr(role, number):
        return Register(role=role, type="b32", file="v", number=number)

    def vcc(role):
        return Register(role=role, type="mask", file="vcc", count=2)

    operands = vgpr("vdst", 0), vcc("sdst"), vgpr("src0", 1), vgpr("src1", 2), vcc("src2")
    before = {"v0": 7, "v1": [1, 0xFFFFFFFF, 0xFFFFFFFF, 5], "v2": [2, 0, 9, 6], "vcc": 0b0111, "exec": 0b1011}
    after = run(Instruction("v_addc_co_u32", "VOP2", operands, {}, 4), "gfx942", before, constant=constant)
    assert after["v0"][:5].tolist() == [4, 0, 7, 11, 7]
    assert after["vcc"] == 0b0010
