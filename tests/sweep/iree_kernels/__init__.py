"""The sweep over IREE's stages: `python -m tests.sweep.iree_kernels --help`."""

from tests.sweep.iree_kernels import elementwise, matrices, movement, reductions, tuned, windows
from tests.sweep.iree_kernels.program import Program

_MODULES = (matrices, windows, reductions, elementwise, movement, tuned)
FAMILIES = [family for module in _MODULES for family in module.FAMILIES]


def families(compiler):
    return [lambda rng, family=family: family(Program(rng, compiler)) for family in FAMILIES]
