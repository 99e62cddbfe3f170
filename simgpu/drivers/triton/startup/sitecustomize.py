"""Every Python process under `simgpu exec` runs this as it starts, and then the `sitecustomize` that this one hides.

It imports nothing of simgpu until the program imports torch or Triton.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing `typing` would double the time that Python takes to start
if TYPE_CHECKING:
    from typing import Any

_WATCHED = ("torch", "torch._inductor.config", "triton")


class _Finder:
    """Finds what the other finders find, with a loader that reports back."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _WATCHED:
            return None
        for finder in sys.meta_path:
            spec: Any = (
                finder.find_spec(name, path, target) if finder is not self and hasattr(finder, "find_spec") else None
            )
            if spec is not None:
                if spec.origin is not None:  # a mere folder of that name is not the package
                    spec.loader = _Loader(spec.loader)
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__name__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        try:
            from simgpu.drivers.triton.hooks import after_import
        except ImportError as error:
            sys.exit(f"simgpu exec: {sys.executable} cannot import simgpu ({error}). Install simgpu beside {name}.")
        after_import(sys.modules[name])


if "SIMGPU_EXEC" in os.environ:
    sys.meta_path.insert(0, _Finder())

sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
_this = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ModuleNotFoundError as error:
    if error.name != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _this)
