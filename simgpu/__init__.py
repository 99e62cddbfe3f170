"""A bit-exact AMD GPU instruction simulator."""

from importlib import import_module
from typing import TYPE_CHECKING

from simgpu.errors import Error, Finding, InputError, InternalError, KernelFault

__all__ = [
    "Error",
    "Finding",
    "InputError",
    "InternalError",
    "Kernel",
    "KernelFault",
    "Run",
    "Trace",
    "compile",
    "layout",
    "load",
    "mma",
    "parse",
    "read_trace",
]

# Imported on first use: NumPy, ml_dtypes and Numba take a second between them.
_HOMES = {
    "Kernel": "simgpu.api.kernel",
    "Run": "simgpu.api.kernel",
    "Trace": "simgpu.trace.trace",
    "compile": "simgpu.api.compiling",
    "layout": "simgpu.api.layouts",
    "load": "simgpu.api.loading",
    "mma": "simgpu.api.matrix",
    "parse": "simgpu.api.loading",
    "read_trace": "simgpu.trace.trace",
}

if TYPE_CHECKING:
    from simgpu.api.compiling import compile
    from simgpu.api.kernel import Kernel, Run
    from simgpu.api.layouts import layout
    from simgpu.api.loading import load, parse
    from simgpu.api.matrix import mma
    from simgpu.trace.trace import Trace, read_trace
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'simgpu' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
