"""Checks the counts that users pass."""

import operator
import os
from typing import Any

from simgpu.errors import InputError


def host_threads(given: int | None) -> int:
    if given is not None:
        return whole_number(given, "threads", least=1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def whole_number(given: Any, name: str, *, least: int) -> int:
    if not hasattr(given, "__index__") or operator.index(given) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {given!r}")
    return operator.index(given)
