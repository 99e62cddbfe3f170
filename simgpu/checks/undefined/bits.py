"""The tag of an element that is not wholly defined: where that began, and which of its bits it affects.

The high half of a tag is its origin, and the low half a mask: a bit for each bit or, past 32 of them, for each byte.
A mask of bytes also says how many bits at each end of it are defined after all, so that a shift blurs nothing.
An odd origin is poison, which no operation heals. An even one is merely some unknown value, so `x & 0` is still 0.
"""

import numpy as np

from simgpu.engine import tags as moving
from simgpu.numerics.dtypes import Array, integer_dtype
from simgpu.program.packing import from_bytes, to_bytes
from simgpu.program.types import IntegerType, Type, shape_of, vector_of, width_of

HALF = 32
CLEAN = np.uint64(0)
_MASK = np.uint64((1 << HALF) - 1)
_WIDEST = 64
_BELOW, _ABOVE = 8, 14  # where a mask of bytes counts the defined bits below its undefined ones, and above them


def ones(width: int) -> np.uint64:
    return np.uint64((1 << min(width, _WIDEST)) - 1)


def origin_of(tags: Array) -> Array:
    return tags >> np.uint64(HALF)


def mask_of(tags: Array, width: int) -> Array:
    """The undefined bits of each element."""
    if width <= HALF:
        return tags & _MASK
    octets = np.unpackbits(tags.astype(np.uint8)[..., None], axis=-1, bitorder="little") * np.uint8(0xFF)
    masks = np.ascontiguousarray(octets).view(np.uint64)[..., 0]
    below, above = (tags >> np.uint64(place) & np.uint64(63) for place in (_BELOW, _ABOVE))
    return masks & ones(width) & ~CLEAN << below & ~CLEAN >> above


def tagged(origins: Array, masks: Array, width: int) -> Array:
    if width > HALF:
        octets = np.ascontiguousarray(masks, np.uint64)[..., None].view(np.uint8)
        each = np.unpackbits(octets, axis=-1, bitorder="little")
        below, above = each.argmax(axis=-1), each[..., ::-1].argmax(axis=-1)
        ends = (below << _BELOW | above << _ABOVE).astype(np.uint64)
        masks = np.packbits(octets, axis=-1, bitorder="little")[..., 0] | ends
    return np.where(masks != 0, origins << np.uint64(HALF) | masks, CLEAN)


def whole(origin: int, width: int) -> np.uint64:
    """The tag of an element with no defined bit."""
    return np.uint64(origin << HALF) | ones(width if width <= HALF else -(-min(width, _WIDEST) // 8))


def smeared(tags: Array, width: int) -> Array:
    """Tags for elements of this width, each undefined throughout if the given one is undefined at all."""
    return np.where(tags != 0, tags & ~_MASK | whole(0, width), CLEAN)


def renamed(tags: Array, origin: int) -> Array:
    """The same undefined bits, from another origin."""
    return np.where(tags != 0, tags & _MASK | np.uint64(origin << HALF), CLEAN)


def is_poison(tags: Array, width: int) -> Array:
    """Poison in only part of an element is a packed neighbour, which masks and shifts do remove."""
    return tags & whole(1, width) == whole(1, width)


def to_memory(tags: Array, type: Type) -> tuple[Array, Array]:
    """Each byte's origin and mask."""
    width = width_of(type)
    return moving.by_byte(origin_of(tags), type), to_bytes(mask_of(tags, width).astype(integer_dtype(width)), width)


def from_memory(origins: Array, masks: Array, type: Type) -> Array:
    return tagged(moving.by_element(np.where(masks, origins, CLEAN), type), _unpack(masks, type), width_of(type))


def repacked(tags: Array, source: Type, result: Type) -> Array:
    width = width_of(source)
    masks = _unpack(to_bytes(mask_of(tags, width).astype(integer_dtype(width)), width), result)
    return tagged(moving.through_repack(origin_of(tags), source, result), masks, width_of(result))


def _unpack(octets: Array, type: Type) -> Array:
    unpack = from_bytes(vector_of(shape_of(type), IntegerType(width_of(type))))
    return unpack(np.ascontiguousarray(octets)).astype(np.uint64)
