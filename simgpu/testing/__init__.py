"""For users' own tests: Hypothesis strategies, assertions, and `verify`. `plugin` is the pytest plugin."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "assert_close",
    "assert_equal_bits",
    "hard_floats",
    "kernel_arguments",
    "matmul_problems",
    "matrix_instructions",
    "network_problems",
    "reduction_problems",
    "targets",
    "verify",
]

# Imported on first use, since every pytest run that has simgpu installed imports this package.
_ASSERTIONS = ("assert_close", "assert_equal_bits", "verify")

if TYPE_CHECKING:
    from simgpu.testing.assertions import assert_close, assert_equal_bits, verify
    from simgpu.testing.strategies import (
        hard_floats,
        kernel_arguments,
        matmul_problems,
        matrix_instructions,
        network_problems,
        reduction_problems,
        targets,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'simgpu.testing' has no attribute {name!r}")
        return getattr(import_module(f"simgpu.testing.{'assertions' if name in _ASSERTIONS else 'strategies'}"), name)

    def __dir__() -> list[str]:
        return __all__
