"""Evaluates source-level linalg on tensors with NumPy, sharing no code with what it judges.

A source does not fix its result to the bit: a compiler may reorder sums, fuse operations and approximate functions. So
every element is a span, which holds all that a correct compilation can give, and is a point where that is one value.
"""

from simgpu.verify.reference import composites, floats, inner_tiled, integers, named, splits, tensors  # noqa: F401
from simgpu.verify.reference.latitude import Latitude
from simgpu.verify.reference.source import Outcome, Slot, Source
from simgpu.verify.reference.spans import Span

__all__ = ["Latitude", "Outcome", "Slot", "Source", "Span"]
