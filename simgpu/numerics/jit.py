"""The one way in which hot loops are compiled."""

import os
from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):
    """A full disk, or a file that is damaged or another user's, costs only a compilation."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        """Numba notices changes to the function's own file alone. Add those of the helpers that it imports."""
        helpers = [each for each in self._py_func.__globals__.values() if isinstance(each, Dispatcher)]
        files = {each.py_func.__code__.co_filename for each in helpers} - {self._py_func.__code__.co_filename}
        return *super()._index_key(sig, codegen), *map(os.path.getmtime, sorted(files))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import all that it needs to compile. Code that is compiled needs only its runtime."""
        rtsys.initialize(target_context)
        with suppress(OSError, EOFError, UnpicklingError):
            return self._load_overload(sig, target_context)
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
    """A helper of kernels. From another file, import it by its own name, so that the cache notices changes to it."""
    return numba.njit(function, forceinline=True, error_model="numpy")
