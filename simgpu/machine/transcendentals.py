"""The tables behind `v_rcp`, `v_exp` and their kin, and where they were measured."""

from functools import cache

from simgpu.machine import isa
from simgpu.machine.targets import Target


@cache
def coefficients(*tables: str) -> tuple[tuple[int, ...], ...]:
    """The rows of those tables, end to end."""
    return tuple(tuple(row) for name in tables for row in isa.read("transcendentals")["coefficients"][name])


def is_measured(target: Target, instruction: str, type: str) -> bool:
    measured = isa.read("transcendentals")["measured"][type]
    return instruction in measured["instructions"] and target.name in measured["targets"]
