"""What each operation means. It is registered in the file or folder that has its dialect's name, and nowhere else."""

import pkgutil
from functools import cache
from importlib import import_module


@cache
def register_all() -> None:
    """Importing a dialect registers its meanings."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        import_module(module.name)
