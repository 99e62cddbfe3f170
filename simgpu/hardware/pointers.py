"""Between resolved pointers and the addresses that registers and memory hold.

A 64-bit address is one of device memory. A 32-bit one, into LDS or private memory, is its buffer's id above its offset.
"""

import numpy as np

from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array
from simgpu.program import indices, steps
from simgpu.program.addresses import own_range
from simgpu.program.buffers import MAX_SHORT_BUFFERS, NULL_ID, SHORT_OFFSET_BITS, UNKNOWN_ID, Space
from simgpu.program.builder import Builder
from simgpu.program.inputs import Ask, Input
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I32, I64, INDEX, vector_of
from simgpu.program.values import Pointer


def moved(build: Builder, pointer: Pointer, distance: indices.Index) -> Pointer:
    return pointer._replace(offset=indices.add(build, pointer.offset, distance))


def size_of(build: Builder, ids: Value) -> Value:
    """Of the buffers that have those ids."""
    if (id := ids.integer) is None or id == UNKNOWN_ID:
        return build.add(steps.SizeOf(operands=(ids,), result=build.value(vector_of(ids.shape, INDEX)))).result
    buffer = build.buffers[id]
    return build.constant(buffer.size) if buffer.argument is None else build.input(Input(Ask.BYTES, buffer.argument))


def address_of(build: Builder, pointer: Pointer, bits: int = 64) -> Value:
    if pointer.descriptor is not None:
        pointer = moved(build, pointer, pointer.descriptor.start)
    shape, id = pointer.offset.shape, pointer.buffer.integer
    if bits == 32:
        if len(build.buffers) > MAX_SHORT_BUFFERS:
            raise InputError(f"32-bit addresses are not modelled in a kernel with over {MAX_SHORT_BUFFERS:,} buffers")
        ids = indices.to_index(build, pointer.buffer, is_signed=False)
        address = indices.linear(build, (ids, 1 << SHORT_OFFSET_BITS), (pointer.offset,))
        return indices.resize(build, address, vector_of(shape, I32))
    if id is not None and (start := build.buffers[id].address) is not None:
        return build.repack(indices.add(build, pointer.offset, start), vector_of(shape, I64))
    operands = indices.spread(build, pointer.buffer, shape), pointer.offset
    return build.add(steps.AddressOf(operands=operands, result=build.value(vector_of(shape, I64)))).result


def pointer_at(build: Builder, address: Value, *, is_flat: bool = True) -> Pointer:
    """Of an i32 or an i64, or a vector of them. Only a flat i64 reaches LDS and private memory."""
    if address.element == I32:
        return _short_pointer(build, address)
    if (id := _own_buffer(build, address)) is not None and (is_flat or build.buffers[id].space is Space.GLOBAL):
        offset = indices.add(build, indices.to_index(build, address), -(build.buffers[id].address or 0))
        return Pointer(build.constant(id, vector_of(address.shape, I32)), offset)
    ids = build.value(vector_of(address.shape, I32))
    build.add(steps.BufferAt(operands=(address,), result=ids, is_flat=is_flat))
    offsets = build.add(steps.OffsetAt(operands=(address, ids), result=build.value(vector_of(address.shape, INDEX))))
    return Pointer(ids, offsets.result)


def _own_buffer(build: Builder, address: Value) -> int | None:
    """The one buffer of the kernel's own that constant addresses all belong to."""
    if address.constant is None:
        return None
    least, most = int(address.constant.min()), int(address.constant.max())
    spans = {each.id: own_range(each) for each in build.buffers if each.address} | {NULL_ID: range(1)}
    return next((id for id, span in spans.items() if least in span and most in span), None)


def _short_pointer(build: Builder, address: Value) -> Pointer:
    """The nearest buffer's, so that an address just before a buffer is still its own. Far from all, it is null's."""
    buffers = build.buffers

    def nearest(addresses: Array) -> Array:
        ids = addresses + np.uint32(1 << SHORT_OFFSET_BITS - 1) >> np.uint32(SHORT_OFFSET_BITS)
        return np.where((ids > UNKNOWN_ID) & (ids < len(buffers)), ids, np.uint32(NULL_ID))

    ids = build.elementwise(nearest, address)
    starts = build.elementwise(Opcode.SHL, ids, build.constant(SHORT_OFFSET_BITS, ids.type))
    return Pointer(ids, indices.to_index(build, build.elementwise(Opcode.SUB, address, starts)))
