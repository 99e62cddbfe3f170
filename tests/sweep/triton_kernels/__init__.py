"""The sweep over Triton's LLVM IR and code objects: `python -m tests.sweep.triton_kernels --help`."""

from tests.sweep.triton_kernels import collective, elementwise, matrices

FAMILIES = [*elementwise.FAMILIES, *collective.FAMILIES, *matrices.FAMILIES]
