"""Where the parts of a type lie in memory, by amdgcn's data layout."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.ir.types import ArrayType, PointerType, StructType
from simgpu.program.types import FloatType, IntegerType, Type, VectorType, element_of

MAX_PARTS = 1 << 16  # scalars and vectors in one struct or array value
FLAT, GLOBAL, LDS, CONSTANT, PRIVATE, FAT_BUFFER, RESOURCE = 0, 1, 3, 4, 5, 7, 8  # address spaces
_POINTER_BITS = {2: 32, LDS: 32, PRIVATE: 32, 6: 32, FAT_BUFFER: 160, RESOURCE: 128, 9: 192}
_MOST_INTEGER_ALIGNMENT = 8


class Layout(NamedTuple):
    size: int  # with the padding that separates it from the next in an array
    alignment: int
    offsets: tuple[int, ...] = ()  # of a struct's fields


def pointer_bits(space: int) -> int:
    return _POINTER_BITS.get(space, 64)


def address_space(type: Type) -> int:
    """Of a pointer, or a vector of them."""
    element = element_of(type)
    if not isinstance(element, PointerType):
        raise InputError(f"it needs a pointer, not {type}")
    return element.space


def is_pointer(type: Type) -> bool:
    return isinstance(element_of(type), PointerType)


@lru_cache(maxsize=4096)
def layout_of(type: Type) -> Layout:
    if isinstance(type, ArrayType):
        element = layout_of(type.element)
        return Layout(element.size * type.count, element.alignment)
    if isinstance(type, StructType):
        end, widest, offsets = 0, 1, []
        for field in map(layout_of, type.fields):
            alignment = 1 if type.packed else field.alignment
            offsets.append(_round_up(end, alignment))
            end, widest = offsets[-1] + field.size, max(widest, alignment)
        return Layout(_round_up(end, widest), widest, tuple(offsets))
    size = -(-_bits(type) // 8)
    alignment = 1 << (size - 1).bit_length()
    if isinstance(type, IntegerType):
        alignment = min(alignment, _MOST_INTEGER_ALIGNMENT)
    return Layout(_round_up(size, alignment), alignment)


def members(type: StructType | ArrayType) -> Iterator[tuple[int, Type]]:
    """The offset and type of each field or element."""
    if isinstance(type, StructType):
        return zip(layout_of(type).offsets, type.fields)
    check_parts(type)
    return ((index * layout_of(type.element).size, type.element) for index in range(type.count))


def check_parts(type: Type) -> None:
    if _parts(type) > MAX_PARTS:
        raise InputError(f"a struct or array value with more than {MAX_PARTS:,} parts is not modelled")


@lru_cache(maxsize=4096)
def _parts(type: Type) -> int:
    if isinstance(type, ArrayType):
        return type.count * max(_parts(type.element), 1)
    return sum(map(_parts, type.fields)) if isinstance(type, StructType) else 1


def _bits(type: Type) -> int:
    if isinstance(type, VectorType):
        return prod(type.shape) * _bits(type.element)
    if isinstance(type, PointerType):
        return pointer_bits(type.space)
    if isinstance(type, IntegerType | FloatType):
        return type.width
    raise InputError(f"the size of {type} is not known")


def _round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment
