"""The tables behind `v_rcp`, `v_exp` and their kin, and where they were measured."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from simgpu.machine import isa
from simgpu.machine.targets import Target


@cache
def coefficients(*tables: str) -> NDArray[np.int64]:
    """The rows of those tables, end to end."""
    return np.concatenate([isa.read("transcendentals")["coefficients"][name] for name in tables], dtype=np.int64)


def is_measured(target: Target, instruction: str, type: str) -> bool:
    measured = isa.read("transcendentals")["measured"][type]
    return instruction in measured["instructions"] and target.name in measured["targets"]
