"""How far a result can be trusted to be the hardware's, bit for bit."""

from enum import StrEnum
from typing import NamedTuple


class Level(StrEnum):
    EXACT = "exact"
    ASSUMED = "assumed"  # no hardware evidence for this target
    APPROXIMATE = "approximate"  # the approximation is not known, or the compiler may choose another
    ORDER_DEPENDENT = "order-dependent"  # the IR leaves an order or a fusion open


class Inexact(NamedTuple):
    """An operation that ran and is not known to be exact."""

    line: int
    operation: str
    level: Level
