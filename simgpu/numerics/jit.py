"""The one way in which hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, run without the GIL, and keep the code on disk wherever that can be written."""
    try:
        return numba.njit(function, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:  # Numba found no writable folder
        return numba.njit(function, nogil=True, error_model="numpy")


def inline(function: Function) -> Function:
    """A helper of kernels. Keep it in its callers' file: Numba's cache notices changes to that file alone."""
    return numba.njit(function, forceinline=True, error_model="numpy")
