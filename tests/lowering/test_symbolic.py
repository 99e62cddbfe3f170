import operator
from itertools import product

import pytest

from simgpu.ir.affine import Sym, evaluate
from simgpu.lowering.kernels import symbolic

MEANINGS = {
    "subi": operator.sub, "maxsi": max, "minsi": min, "eq": operator.eq, "ne": operator.ne,
    "slt": operator.lt, "sle": operator.le, "sgt": operator.gt, "sge": operator.ge,
}  # fmt: skip
SIZES = [
    -1,
    0,
    1,
    3,
    2**63 - 1,
    Sym(0),
    Sym(1),
    symbolic.subtract(Sym(0), 3),
    symbolic.apply("floordiv", Sym(0), Sym(1)),
]


@pytest.mark.parametrize("name", MEANINGS)
def test_it_agrees_with_python(name):
    for left, right, symbols in product(SIZES, SIZES, product((1, 3, 2**31 - 1), repeat=2)):
        got, a, b = (evaluate(each, (), symbols) for each in (symbolic.SIGNED[name](left, right), left, right))
        assert got == MEANINGS[name](a, b), (left, right, symbols)
