"""Refuses invalid IR, so that whatever runs, evaluates or rewrites an operation may take its shape for granted.

An operation must fit its form (`structure.py`), and the rules for its name, which are in a file for each dialect.
"""

from simgpu.ir.verifier.symbols import SYMBOL_USES, callee_of, verify_uses
from simgpu.ir.verifier.walk import is_foreign, verify

__all__ = ["SYMBOL_USES", "callee_of", "is_foreign", "verify", "verify_uses"]
