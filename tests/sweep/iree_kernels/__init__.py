"""The sweep over IREE's four stages: `python -m tests.sweep.iree_kernels --help`."""

from tests.sweep.iree_kernels import elementwise, matrices, movement, reductions, windows
from tests.sweep.iree_kernels.program import Program

FAMILIES = [family for module in (matrices, windows, reductions, elementwise, movement) for family in module.FAMILIES]


def families(compiler):
    return [lambda rng, family=family: family(Program(rng, compiler)) for family in FAMILIES]
