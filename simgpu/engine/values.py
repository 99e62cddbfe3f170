"""What an IR value becomes when it is decoded: a register, or a tree of them.

At run time a register is an array `[workgroup, wave, lane, *vector]`. Any of the first three axes has length 1 where
the value is uniform. Arrays may be views of each other, so nobody writes to one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from simgpu.errors import InputError
from simgpu.ir.types import (
    COMPLEX_PARTS,
    FloatType,
    IndexType,
    IntegerType,
    PointerType,
    Type,
    VectorType,
    element_of,
    shape_of,
    width_of,
)
from simgpu.numerics.dtypes import FLOAT_DTYPES, Array, integer_dtype

if TYPE_CHECKING:
    from simgpu.engine.steps import Step

THREAD_AXES = 3
UNIFORM = (1, 1, 1)


@dataclass(eq=False, slots=True)
class Register:
    """A scalar or a vector in every lane."""

    slot: int
    type: Type
    known: Array | None = None  # its value, if decoding could work it out; it may still differ by wave and lane
    literal: bool = False  # known from the IR's constants alone, as it would be to a compiler
    step: Step | None = field(default=None, repr=False)  # what computes it, even if that was done while decoding

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.type)

    @property
    def element(self) -> Type:
        return element_of(self.type)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.type)

    @property
    def integer(self) -> int | None:
        """The value of a known integer that is the same in every lane, read as signed (an i1 is 0 or 1)."""
        if self.known is None or self.known.size != 1 or self.known.dtype.kind not in "ub":
            return None
        value, width = int(self.known.item()), width_of(self.type)
        return value - (1 << width) if width > 1 and value >> (width - 1) else value


class Window(NamedTuple):
    """What a buffer resource adds to a pointer. Past `size`, loads give zero and stores are dropped."""

    start: Register  # index: the resource's base, in bytes from the start of the buffer
    size: Register  # index: num_records, in bytes


class Pointer(NamedTuple):
    """An address that remembers its buffer. `offset` is a vector where there is an address per element."""

    buffer: Register  # i32: a `Buffer.id`; a scalar, or shaped like `offset`
    offset: Register  # index: bytes from the start of the buffer or, modulo 2^32, of the window
    window: Window | None = None

    @property
    def type(self) -> Type:
        return PointerType(0 if self.window is None else 7)


# A Register, or a tuple (named or not) of data. Other leaves are plain facts, the same on every path.
Datum: TypeAlias = Any


def registers_in(datum: Datum) -> Iterator[Register]:
    if isinstance(datum, Register):
        yield datum
    elif isinstance(datum, tuple | list):
        for part in datum:
            yield from registers_in(part)


def map_registers(function: Callable[..., Any], first: Datum, *others: Datum) -> Datum:
    """A tree like the given ones, made by calling `function` on the registers that correspond."""
    if isinstance(first, Register) and all(isinstance(other, Register) for other in others):
        return function(first, *others)
    if isinstance(first, tuple | list) and all(type(other) is type(first) for other in others):
        parts = [map_registers(function, *row) for row in zip(first, *others, strict=True)]
        return first._make(parts) if hasattr(first, "_make") else type(first)(parts)
    if any(other != first for other in others):
        raise InputError("values of different kinds meet here, which is not modelled")
    return first


@cache
def dtype_of(type: Type) -> np.dtype[Any]:
    element = element_of(type)
    if isinstance(element, FloatType) and element.name in FLOAT_DTYPES:
        return FLOAT_DTYPES[element.name]
    if isinstance(element, IntegerType | IndexType):
        return integer_dtype(element.width)
    if element in COMPLEX_PARTS:
        return np.dtype(f"c{width_of(element) // 8}")
    raise InputError(f"values of type {type} are not modelled")


def vector_of(shape: tuple[int, ...], element: Type) -> Type:
    """A vector type or, with no shape, the element: a 0-d vector and a scalar are held alike."""
    return VectorType(tuple(shape), element) if shape else element


def per_element(lanes: Array, like: Array) -> Array:
    """`lanes`, with axes added so that it broadcasts over the vector axes of `like`."""
    return lanes.reshape(lanes.shape + (1,) * (like.ndim - lanes.ndim))
