"""C's `printf` formats, as glibc prints them, with OpenCL's vectors."""

import math
import re
import struct
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from simgpu.errors import InputError

MAX_FIELD = 4095  # characters: the most that C promises
FLOATS = "fFeEgGaA"

_CONVERSION = re.compile(
    rb"%([-+ #0']*)(\*|\d*)(?:\.(\*|\d*))?(?:v(2|3|4|8|16))?(hh|hl|ll|[hlLzjt])?([diouxXcspnfFeEgGaA%])"
)
_LENGTH_BYTES = {"hh": 1, "h": 2, "": 4, "hl": 4}  # all others have 8
_FLOAT_CODES = {2: "<e", 4: "<f", 8: "<d"}
_FRACTION_DIGITS = 13  # of a double, in hexadecimal


class Conversion(NamedTuple):
    flags: str
    width: str  # digits or `*`, as is the precision
    precision: str | None
    elements: int
    length: str
    kind: str


# Gives the next argument for a kind of conversion, or None if there is none left: a string's text, or else its bytes.
Arguments: TypeAlias = Callable[[str], bytes | None]


@lru_cache(maxsize=256)
def parts_of(format: bytes) -> tuple[bytes | Conversion, ...]:
    """What is no conversion is text, even after a percent sign."""
    parts, at = list[bytes | Conversion](), 0
    for found in _CONVERSION.finditer(format):
        flags, width, precision, elements, length, kind = (each.decode() for each in found.groups(b""))
        if any(size.isdigit() and int(size.lstrip("0")[:9] or 0) > MAX_FIELD for size in (width, precision)):
            raise _too_wide()
        conversion = Conversion(flags, width, None if found[3] is None else precision, int(elements or 1), length, kind)
        parts += format[at : found.start()], b"%" if kind == "%" else conversion
        at = found.end()
    return (*parts, format[at:])


def kinds_taken(format: bytes) -> list[str]:
    """For each argument, its kind of conversion. A `*` takes one for `d`."""
    conversions = (each for each in parts_of(format) if isinstance(each, Conversion))
    return [kind for each in conversions for kind in ("d",) * (each.width, each.precision).count("*") + (each.kind,)]


def formatted(format: bytes, take: Arguments) -> bytes:
    """As in ROCm's runtime, the text ends where the arguments do."""
    pieces = []
    for part in parts_of(format):
        if isinstance(part, bytes):
            pieces.append(part)
            continue
        width, precision = (_size(each, take) for each in (part.width, part.precision))
        if (argument := take(part.kind)) is None:
            break
        flags = part.flags + "-" * ((width or 0) < 0)
        precision = None if precision is None or precision < 0 else precision
        elements = _elements(argument, part.elements)
        pieces.append(b",".join(_field(part, flags, abs(width or 0), precision, each) for each in elements))
    return b"".join(pieces)


def _size(text: str | None, take: Arguments) -> int | None:
    if text is None:
        return None
    size = int.from_bytes((take("d") or b"")[:4], "little", signed=True) if text == "*" else int(text or 0)
    if abs(size) > MAX_FIELD:
        raise _too_wide()
    return size


def _too_wide() -> InputError:
    return InputError(f"its format asks for a field of more than {MAX_FIELD:,} characters, which is the limit")


def _elements(argument: bytes, count: int) -> list[bytes]:
    """A vector of three takes the room of four."""
    size = len(argument) // (4 if count == 3 else count)
    return [argument[size * each : size * (each + 1)] for each in range(count)]


def _field(conversion: Conversion, flags: str, width: int, precision: int | None, argument: bytes) -> bytes:
    kind, is_zero_filled = conversion.kind, "0" in flags and "-" not in flags
    if kind == "n":
        return b""
    if kind in "sc" or (kind == "p" and not any(argument)):
        text = argument[:precision] if kind == "s" else argument[:1] if kind == "c" else b"(nil)"
        return text.ljust(width) if "-" in flags else text.rjust(width)
    if kind in FLOATS:
        if len(argument) not in _FLOAT_CODES:
            raise InputError(f"its format asks for a float, and is given {len(argument)} bytes")
        (number,) = struct.unpack(_FLOAT_CODES[len(argument)], argument)
        is_negative, is_zero_filled = argument[-1] >= 0x80, is_zero_filled and math.isfinite(number)
        prefix, digits = _float(abs(number), kind.lower(), "#" in flags, precision)
    else:
        size = 8 if kind == "p" else _LENGTH_BYTES.get(conversion.length, 8)
        number = int.from_bytes(argument[:size], "little", signed=kind in "di")
        is_negative, is_zero_filled = number < 0, is_zero_filled and precision is None
        prefix, digits = _integer(abs(number), kind.lower(), "#" in flags, precision)
    if kind not in "ouxX":
        prefix = ("-" if is_negative else "+" if "+" in flags else " " if " " in flags else "") + prefix
    whole = prefix + (digits.rjust(width - len(prefix), "0") if is_zero_filled else digits)
    whole = whole.upper() if kind.isupper() else whole
    return (whole.ljust(width) if "-" in flags else whole.rjust(width)).encode()


def _integer(number: int, kind: str, is_alternate: bool, precision: int | None) -> tuple[str, str]:
    """Its prefix and its digits."""
    digits = format(number, {"o": "o", "x": "x", "p": "x"}.get(kind, "d")) if number or precision != 0 else ""
    digits = digits.rjust(precision or 0, "0")
    if kind == "o" and is_alternate and not digits.startswith("0"):
        return "", "0" + digits
    return "0x" if number and (kind == "p" or (kind == "x" and is_alternate)) else "", digits


def _float(number: float, kind: str, is_alternate: bool, precision: int | None) -> tuple[str, str]:
    if not math.isfinite(number):
        return "", str(number)
    if kind != "a":
        return "", f"%{'#' * is_alternate}.{6 if precision is None else precision}{kind}" % number
    significand, _, exponent = number.hex().removeprefix("0x").partition("p")
    first, fraction = significand[0], significand[2:].ljust(_FRACTION_DIGITS, "0")
    if precision is None:
        fraction = fraction.rstrip("0")
    else:
        kept = min(precision, _FRACTION_DIGITS)
        rounded = f"{round(Fraction(int(first + fraction, 16), 16 ** (_FRACTION_DIGITS - kept))):0{kept + 1}x}"
        first, fraction = rounded[0], rounded[1:].ljust(precision, "0")
    return "0x", f"{first}{'.' * bool(fraction or is_alternate)}{fraction}p{exponent}"
