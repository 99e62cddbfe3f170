"""What each operation means, in a file or a folder for each dialect."""

import pkgutil
from functools import cache
from importlib import import_module


@cache
def register_all() -> None:
    """Importing a dialect registers its meanings."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        import_module(module.name)
