"""The meaning of numeric literals, alone and in `dense<...>`. A bad one raises ValueError."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import lru_cache

from simgpu.ir.attributes import Bits, Dense
from simgpu.ir.mlir.scanner import integer_of
from simgpu.program.types import I1, FloatType, IndexType, IntegerType, Shaped, Type, width_of

NUMBER = re.compile(r"-?(?:0x[0-9a-fA-F]{1,256}|\d{1,400}(?:\.\d*(?:[eE][-+]?\d+)?)?)(?!\d)", re.ASCII)
_ELEMENT = re.compile(rf"{NUMBER.pattern}|true|false|\S", re.ASCII)


def is_numeric(type: Type) -> bool:
    return isinstance(type, IntegerType | IndexType | FloatType)


@lru_cache(maxsize=4096)
def number(text: str, type: Type) -> int | float:
    if text in ("true", "false") and type == I1:
        return text == "true"
    if not NUMBER.fullmatch(text):
        raise ValueError(f"expected a number, found {text!r}")
    width = width_of(type)
    if isinstance(type, FloatType):
        if "x" not in text:
            return float(text)
        if not 0 <= integer_of(text) < 1 << width or text[0] == "-":
            raise ValueError(f"{text} is not the bits of an {type}")
        return Bits(integer_of(text))
    if "." in text:
        raise ValueError(f"{text} is not an integer, as {type} needs")
    value = integer_of(text)
    if not -(1 << width >> 1) <= value < 1 << width:
        raise ValueError(f"{text} does not fit in {type}")
    return _wrapped(value, type)


def _wrapped(value: int, type: Type) -> int:
    """As MLIR prints it: signed, unless the type is unsigned or i1."""
    width = width_of(type)
    value &= (1 << width) - 1
    if isinstance(type, IntegerType) and type.signedness == "u":
        return value
    if width == 1 and type == I1:
        return bool(value)
    return value - (1 << width) if value and value >> (width - 1) else value


def dense(body: str, type: Shaped) -> Dense:
    body = body.strip()
    if None in type.shape:
        raise ValueError(f"a constant cannot be of the dynamic type {type}")
    shape = [size or 0 for size in type.shape]
    if body.startswith('"0x'):
        return dense_of_bytes(bytes.fromhex(body[3:-1]), type)
    tokens = _ELEMENT.findall(body)
    if not math.prod(shape) and set(tokens) <= set("[],"):
        return Dense((), type)
    if len(tokens) == 1:
        return Dense((number(tokens[0], type.element),), type)
    outline = "".join(token if token in "[]," else "0" for token in tokens)
    if math.prod(shape) > len(tokens) or outline != nested(["0"] * math.prod(shape), shape, ","):
        raise ValueError(f"the elements do not have the shape of {type}")
    texts = [token for token in tokens if token not in "[],"]
    return Dense(tuple(number(text, type.element) for text in (texts[:1] if len(set(texts)) == 1 else texts)), type)


def dense_of_bytes(data: bytes, type: Shaped) -> Dense:
    """Elements are little-endian, each in whole bytes; older releases packed i1."""
    count = math.prod(size or 0 for size in type.shape)
    size = max(1, -(-width_of(type.element) // 8))
    values: Sequence[int]
    if len(data) in (size, count * size):
        values = [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]
    if width_of(type.element) == 1 and count > 1 and len(data) == -(-count // 8):
        values = [data[at // 8] >> at % 8 & 1 for at in range(count)] if count > 8 or data[0] != 1 else [1]
    elif len(data) not in (size, count * size):
        raise ValueError(f"{len(data)} bytes are not the elements of {type}")
    if len(set(values)) == 1:
        values = values[:1]
    if isinstance(type.element, FloatType):
        return Dense(tuple(Bits(value & (1 << type.element.width) - 1) for value in values), type)
    return Dense(tuple(_wrapped(value, type.element) for value in values), type)


def nested(texts: list[str], shape: Sequence[int], separator: str = ", ") -> str:
    for size in reversed(shape):
        texts = [f"[{separator.join(texts[at : at + size])}]" for at in range(0, len(texts), size or 1)]
    return "".join(texts)
