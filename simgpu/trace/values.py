"""Recorded bits as numbers and as text."""

from dataclasses import replace
from decimal import ROUND_DOWN, ROUND_HALF_EVEN, ROUND_UP, Context, Decimal
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from simgpu.numerics.dtypes import FLOAT_DTYPES, FLOAT_NAMES, UNSIGNED, Array
from simgpu.numerics.formats import FORMATS
from simgpu.numerics.integers import signed
from simgpu.trace.records import Operation, Value

_ALWAYS_WHOLE = 10**6  # below this, a float that is an integer never has an exponent
_LEAST_PLAIN = -4  # the least exponent that is written out as zeros

_WIDTHS = {name: (each.sign_bit | each.magnitude_mask).bit_length() for name, each in FORMATS.by_name.items()}
FLOAT_BYTES = {name: width // 8 for name, width in _WIDTHS.items() if width % 8 == 0}  # of those that fill whole bytes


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


def retyped(value: Value, element: str) -> Value:
    """Its bits as floats of that type, or as integers of their own width. Unchanged, if they make no whole number."""
    own, slots = value.bits.itemsize, value.bits.shape[2]
    size = FLOAT_BYTES.get(element, own)
    count, spare = divmod(own * slots, size)
    if spare or value.element == "i1":
        return value
    value = replace(value, type=f"vector<{count}x{element}>" if count > 1 else element, is_raw=False)
    if size < own:
        return replace(value, element=f"i{8 * own}", packs=element)
    value = replace(value, element=element, packs="")
    if size > own:
        value.bits = np.ascontiguousarray(value.bits).view(UNSIGNED[size])
        value.tags = None if value.tags is None else value.tags[..., :: size // own]
        if value.undefined is not None:
            value.undefined = np.ascontiguousarray(value.undefined).view(UNSIGNED[size])
    return value


def slot_text(value: Value, bits: Any, undefined: Any) -> str:
    """Of one of its elements: a number, or those that it packs, lowest first."""
    if not value.packs:
        return number_text(bits, value.element, undefined)
    parts = (np.array([each]).view(UNSIGNED[FLOAT_BYTES[value.packs]]) for each in (bits, undefined))
    return ", ".join(number_text(own, value.packs, doubts) for own, doubts in zip(*parts))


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
