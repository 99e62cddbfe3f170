"""Where an access through any buffer descriptor lands: with an index, a swizzle, or the lane's id added.

Each lane gets a raw descriptor of its own, which starts at its address and has as many bytes as are in range.
"""

from functools import partial
from typing import NamedTuple

from simgpu.hardware.descriptors import BufferDescriptor, bits_in
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.indices import Index
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.values import DESCRIPTOR_SPAN, DWORD, Descriptor, Pointer

_STRUCTURED, _BY_INDEX, _IF_NOT_EMPTY, _RAW = range(4)  # the range checks, as gfx11 numbers them


class Place(NamedTuple):
    """What an instruction gives, as unsigned indices."""

    record: Value | None  # its index
    offset: Value
    scalar_offset: Value


def locate(build: Builder, descriptor: BufferDescriptor, place: Place, size: int) -> Pointer:
    """Of an access of `size` bytes."""
    combine, where = partial(indices.combine, build), partial(_where, build)
    lane = (build.lane_ids(), descriptor.adds_lane(build))
    index = bits_in(build, indices.linear(build, (place.record or 0,), lane), 0, 32)
    stride, element, offset = descriptor.stride(build), descriptor.swizzle(build), place.offset
    room, places = _room(build, descriptor, index, place), build.constant(0)
    distance = indices.linear(build, (index, stride), (offset,))
    if element.integer != 0:
        # The elements of `8 << n` consecutive indices lie side by side.
        group = indices.add(build, bits_in(build, descriptor.flags, 21, 2), 3)
        within = combine(Opcode.AND, index, indices.add(build, combine(Opcode.SHL, 1, group), -1))
        byte = combine(Opcode.AND, offset, indices.add(build, element, -1))
        whole = indices.linear(build, (combine(Opcode.LSHR, index, group), stride), (offset,), (byte, -1))
        swizzled = indices.linear(build, (combine(Opcode.SHL, whole, group),), (within, element), (byte,))
        distance = where(element, "ne", 0, swizzled, distance)
        spread = where(element, "eq", DWORD, group, 0)
        room = combine(Opcode.SHL, room, spread)
        if size > DWORD and not size % DWORD:
            dwords = indices.iota(build, (size // DWORD,), 0)
            places = indices.multiply(build, dwords, combine(Opcode.SHL, DWORD, spread))
    first = indices.add(build, descriptor.base.offset, place.scalar_offset, distance)
    return Pointer(descriptor.base.buffer, places, Descriptor(first, room))


def _room(build: Builder, descriptor: BufferDescriptor, index: Value, place: Place) -> Value:
    """How many bytes from a lane's address on are in range."""
    where, plenty = partial(_where, build), DESCRIPTOR_SPAN
    records, stride = indices.to_index(build, descriptor.records, is_signed=False), descriptor.stride(build)

    def left(size: Value, *used: Index) -> Value:
        return indices.combine(
            build, Opcode.SUB, size, indices.combine(build, Opcode.UMIN, size, indices.add(build, *used))
        )

    raw = left(records, place.offset, place.scalar_offset if build.target.has("soffset_in_range_check") else 0)
    if build.target.major >= 10:
        check = descriptor.range_check(build)
        indexed = where(index, "ult", records, where(check, "eq", _STRUCTURED, left(stride, place.offset), plenty), 0)
        unindexed = where(check, "eq", _RAW, raw, where(records, "ne", 0, plenty, 0))
        room = where(check, "ule", _BY_INDEX, indexed, unindexed)
    elif place.record is not None:
        room = where(stride, "ne", 0, where(index, "ult", records, plenty, 0), raw)
    else:
        room = where(descriptor.adds_lane(build), "ne", 0, plenty, raw)
    return where(descriptor.format(build), "ne", 0, room, 0)


def _where(build: Builder, left: Value, comparison: str, right: Index, then: Index, otherwise: Index) -> Value:
    holds, choices = indices.compare(build, comparison, left, right), (then, otherwise)
    if holds.integer is not None:
        return indices.as_value(build, then if holds.integer else otherwise)
    return indices.select(build, holds, *(indices.as_value(build, each) for each in choices))
