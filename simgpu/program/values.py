"""Trees of values, such as pointers, and the axes of the arrays that hold values."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array
from simgpu.program.ssa import Value

THREAD_AXES = 3  # workgroup, wave, lane
UNIFORM = (1, 1, 1)
DESCRIPTOR_SPAN = 1 << 32  # a buffer descriptor's offsets are 32 bits wide
DWORD = 4  # a buffer descriptor checks each dword of a wide access alone


class Descriptor(NamedTuple):
    """What a buffer descriptor adds to a pointer. Past `size`, loads give zero and stores are dropped."""

    start: Value  # index: the descriptor's base, in bytes from the start of the buffer
    size: Value  # index: num_records, in bytes


class Pointer(NamedTuple):
    """An address that is resolved into its buffer. `offset` is a vector where there is an address per element."""

    buffer: Value  # i32: a `Buffer.id`; a scalar, or shaped like `offset`
    offset: Value  # index: bytes from the start of the buffer or, modulo 2^32, from the descriptor's base
    descriptor: Descriptor | None = None


# A Value, or a tuple (named or not) of data. Other leaves are plain facts, the same on every path.
Datum: TypeAlias = Any


def values_in(datum: Datum) -> Iterator[Value]:
    if isinstance(datum, Value):
        yield datum
    elif isinstance(datum, tuple | list):
        for part in datum:
            yield from values_in(part)


def map_values(function: Callable[..., Any], first: Datum, *others: Datum) -> Datum:
    """A tree like the given ones, made by calling `function` on the values that correspond."""
    if isinstance(first, Value) and all(isinstance(other, Value) for other in others):
        return function(first, *others)
    if isinstance(first, tuple | list) and all(type(o) is type(first) and len(o) == len(first) for o in others):
        parts = [map_values(function, *row) for row in zip(first, *others)]
        return first._make(parts) if hasattr(first, "_make") else type(first)(parts)
    if any(other != first for other in others):
        raise InputError("values of different kinds meet here, which is not modelled")
    return first


def per_element(lanes: Array, like: Array) -> Array:
    """`lanes`, with axes added so that it broadcasts over the vector axes of `like`."""
    return lanes.reshape(lanes.shape + (1,) * (like.ndim - lanes.ndim))


def threads_of(*arrays: Array) -> tuple[int, ...]:
    """The first three axes of what is computed from these arrays."""
    return tuple(map(max, zip(*(values.shape[:THREAD_AXES] for values in arrays))))
