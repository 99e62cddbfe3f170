"""Recorded bits as numbers and as text."""

from typing import Any

import numpy as np

from simgpu.numerics.dtypes import FLOAT_DTYPES, Array
from simgpu.numerics.integers import signed
from simgpu.trace.records import Operation


def numbers(bits: Array, element: str) -> Array:
    """Floats in their own dtype, integers signed, and i1 as bool."""
    if element in FLOAT_DTYPES:
        return bits.view(FLOAT_DTYPES[element])
    width = 64 if element == "index" else int(element.lstrip("sui"))
    return bits != 0 if width == 1 else signed(bits, width)


def number_text(bits: Any, element: str) -> str:
    """With the fewest digits that tell it from its neighbours."""
    number = numbers(np.array([bits]), element)[0]
    return str(number).removesuffix(".0") if element in FLOAT_DTYPES else str(int(number))


def trips_text(operation: Operation) -> str:
    return "".join(f", trip {trip} of line {line}" for line, trip in operation.trips)
