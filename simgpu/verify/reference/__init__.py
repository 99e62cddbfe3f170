"""Evaluates source-level linalg on tensors with NumPy, sharing no code with what it judges.

A source does not fix its result to the bit: a compiler may reorder sums, fuse operations and approximate functions. So
every element is an interval, which holds all that a correct compilation can give. Often that is a single point.
"""

from simgpu.verify.reference import (  # noqa: F401
    composites,
    control,
    floats,
    host,
    indexing,
    inner_tiled,
    integers,
    named,
    ordering,
    splits,
    tensors,
)
from simgpu.verify.reference.intervals import Interval
from simgpu.verify.reference.source import Outcome, Slot, Source
from simgpu.verify.reference.tolerance import Tolerance

__all__ = ["Interval", "Outcome", "Slot", "Source", "Tolerance"]
