"""What each operation means. It is registered in the file or folder that has its dialect's name, and nowhere else.

Importing a dialect registers its meanings. That is put off until one is asked for, as a kernel uses few dialects.
"""

import pkgutil
from functools import cache
from importlib import import_module

from simgpu.ops import registry

_DIALECTS = frozenset(module.name for module in pkgutil.iter_modules(__path__))


def meaning_of(name: str) -> registry.Meaning | None:
    if (dialect := name.partition(".")[0]) in _DIALECTS:
        _register(dialect)
    return registry.meaning_of(name)


def register_all() -> None:
    for dialect in sorted(_DIALECTS):
        _register(dialect)


@cache
def _register(dialect: str) -> None:
    home = import_module(f"{__name__}.{dialect}")
    for module in pkgutil.walk_packages(getattr(home, "__path__", []), f"{home.__name__}."):
        import_module(module.name)
