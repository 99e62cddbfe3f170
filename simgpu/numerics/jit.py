"""The one way in which hot loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):
    """A full disk, or a file that is damaged or another user's, costs only a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError, EOFError, UnpicklingError):
            return super().load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile on first use, run without the GIL, and keep the code on disk wherever that can be written."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # Numba found no writable folder
        compiled._cache = _OptionalCache(function)  # as `cache=True` would
    return compiled


def inline(function: Function) -> Function:
    """A helper of kernels. Keep it in its callers' file: Numba's cache notices changes to that file alone."""
    return numba.njit(function, forceinline=True, error_model="numpy")
