"""Recorded bits as numbers and as text."""

from decimal import ROUND_DOWN, ROUND_HALF_EVEN, ROUND_UP, Context, Decimal
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from simgpu.numerics.dtypes import FLOAT_DTYPES, FLOAT_NAMES, Array
from simgpu.numerics.integers import signed
from simgpu.trace.records import Operation

_ALWAYS_WHOLE = 10**6  # below this, a float that is an integer never has an exponent
_LEAST_PLAIN = -4  # the least exponent that is written out as zeros


def element_of(dtype: np.dtype[Any]) -> str:
    """As MLIR spells it."""
    if dtype.kind == "b":
        return "i1"
    return FLOAT_NAMES.get(dtype) or f"{'u' * (dtype.kind == 'u')}i{8 * dtype.itemsize}"


def numbers(bits: Array, element: str) -> Array:
    """Floats in their own dtype, integers signed unless their type says otherwise, and i1 as bool."""
    if element in FLOAT_DTYPES:
        return bits.view(FLOAT_DTYPES[element])
    width = 64 if element == "index" else int(element.lstrip("sui"))
    return bits != 0 if width == 1 else bits if element.startswith("ui") else signed(bits, width)


def number_text(bits: Any, element: str, undefined: Any = 0) -> str:
    """An integer is whole, and a float has the fewest digits that give its bits back."""
    if undefined:
        return "undefined"
    number = numbers(np.array([bits]), element)[0]
    if element not in FLOAT_DTYPES:
        return str(int(number))
    if number != number:
        return f"nan({hex_text(bits)})"
    # The fewest digits of an 8-bit float would make 1.125 look like 1.1.
    return _float_text(float(number), element if number.itemsize > 1 else "f32") if number else f"{float(number):g}"


def hex_text(bits: Any, undefined: Any = 0) -> str:
    """A digit with an undefined bit is `?`."""
    digits, doubts = (f"{int(each):0{2 * bits.itemsize}x}" for each in (bits, undefined))
    return "0x" + "".join(digit if doubt == "0" else "?" for digit, doubt in zip(digits, doubts))


def trips_text(operation: Operation, thread: tuple[int, int] | None = None) -> str:
    return "".join(f", trip {n} of line {line}" for (line, _), n in zip(operation.trips, operation.trips_of(thread)))


@lru_cache(maxsize=1 << 16)
def _float_text(number: float, element: str) -> str:
    if np.isinf(number):
        return str(number)
    shortest = _shortest(number, FLOAT_DTYPES[element])
    mantissa, _, exponent = f"{shortest:e}".partition("e")
    scientific = f"{mantissa}e{int(exponent):+03}"
    if number.is_integer():  # digits that were padded with zeros would look exact
        whole = f"{number:.0f}"
        return whole if abs(number) < _ALWAYS_WHOLE or len(whole) <= len(scientific) else scientific
    return f"{shortest:f}" if int(exponent) >= _LEAST_PLAIN else scientific


@np.errstate(all="ignore")
def _shortest(number: float, dtype: np.dtype[Any]) -> Decimal:
    """Above a power of two the gaps are wider, so the digits that are not the nearest may do too."""
    candidates = (
        Context(digits, rounding).create_decimal(number)
        for digits in count(1)
        for rounding in (ROUND_HALF_EVEN, ROUND_UP, ROUND_DOWN)
    )
    return next(each for each in candidates if float(dtype.type(float(each))) == number).normalize(Context())
