"""What is known, before a kernel runs, of machine instructions that take time to finish."""

from collections.abc import Hashable
from typing import NamedTuple

from simgpu.errors import Finding
from simgpu.program.location import Location
from simgpu.program.ssa import BasicBlock


class Hazard(NamedTuple):
    """One instruction follows another too closely."""

    note: Finding
    rule: Hashable  # that it breaks
    path: frozenset[BasicBlock]  # the note is due if all of these have run


class PendingLoad(NamedTuple):
    """A load that may be unfinished, on some path to a place."""

    location: Location
    registers: str  # that it writes, as assembly has them
    wait: str  # the weakest instruction that would complete it there
