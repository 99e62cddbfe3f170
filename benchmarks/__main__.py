"""`python -m benchmarks [NAME ...]` measures every bar, or those of the named modules."""

import pkgutil
import sys
from importlib import import_module

import benchmarks
from benchmarks.harness import report

names = sys.argv[1:] or [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name[0] != "_"]
modules = (import_module(f"benchmarks.{name}") for name in names)
report(bar for module in modules if hasattr(module, "bars") for bar in module.bars())
