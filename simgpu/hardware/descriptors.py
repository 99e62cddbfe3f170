"""Buffer descriptors: past a descriptor's end, loads give zero and stores are dropped."""

import numpy as np

from simgpu.hardware import pointers
from simgpu.numerics.dtypes import Array
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I32, I64, INDEX
from simgpu.program.values import DESCRIPTOR_SPAN, Descriptor, Pointer

_SWIZZLE_ENABLE = 1 << 15  # in the stride
_ADD_THREAD_ID = 1 << 23  # in the flags
_BOUNDS_CHECK_SHIFT, _UNCHECKED = 28, 2  # from gfx10, two bits of the flags choose the check
_BASE_BITS = 48


def make(build: Builder, base: Pointer, stride: Value, size: Value, flags: Value) -> Pointer:
    """A raw access has no index, so a stride without swizzling changes no address."""

    def field(word: Value, mask: int) -> Value:
        return indices.combine(build, Opcode.AND, indices.to_index(build, word, is_signed=False), mask)

    unmodelled = indices.combine(build, Opcode.OR, field(flags, _ADD_THREAD_ID), field(stride, _SWIZZLE_ENABLE))
    cause = "a buffer descriptor that swizzles, or adds the thread's id, is not modelled"
    build.refuse(cause, indices.compare(build, "ne", unmodelled, 0))
    size = indices.to_index(build, indices.resize(build, size, I32), is_signed=False)
    if build.target.major >= 10:
        check = indices.combine(build, Opcode.LSHR, field(flags, 3 << _BOUNDS_CHECK_SHIFT), _BOUNDS_CHECK_SHIFT)
        for structured in range(_UNCHECKED):
            cause = f"a buffer descriptor with the structured bounds check {structured} is not modelled"
            build.refuse(cause, indices.compare(build, "eq", check, structured))
        unbounded = indices.multiply(build, indices.combine(build, Opcode.UMIN, size, 1), DESCRIPTOR_SPAN)
        size = indices.select(build, indices.compare(build, "eq", check, _UNCHECKED), unbounded, size)
    return Pointer(base.buffer, build.constant(0), Descriptor(base.offset, size))


def from_words(build: Builder, low: Value, high: Value, size: Value, flags: Value) -> Pointer:
    """The first two words hold the base and then the stride."""
    upper = build.elementwise(Opcode.SHL, indices.resize(build, high, I64), build.constant(32, I64))
    both = build.elementwise(Opcode.OR, upper, indices.resize(build, low, I64))
    address = build.elementwise(Opcode.AND, both, build.constant((1 << _BASE_BITS) - 1, I64))
    stride = build.elementwise(Opcode.LSHR, high, build.constant(_BASE_BITS - 32, I32))
    return make(build, pointers.pointer_at(build, address), stride, size, flags)


def with_scalar_offset(build: Builder, pointer: Pointer, scalar_offset: Value) -> Pointer:
    """The lane's offset wraps at 32 bits before the scalar one is added; the sum does not."""

    def total(offsets: Array, scalar: Array) -> Array:
        return np.minimum(offsets % DESCRIPTOR_SPAN + scalar % DESCRIPTOR_SPAN, DESCRIPTOR_SPAN - 1)

    if scalar_offset.integer == 0:
        return pointer
    return pointer._replace(offset=build.elementwise(total, pointer.offset, scalar_offset, type=INDEX))
