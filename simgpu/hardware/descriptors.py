"""Buffer descriptors: past a descriptor's end, loads give zero and stores are dropped."""

from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.hardware import pointers
from simgpu.machine.targets import targets_with
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import byte_size
from simgpu.program.ssa import Value
from simgpu.program.types import I16, I32, I64, Type, VectorType, element_of, shape_of, width_of
from simgpu.program.values import DESCRIPTOR_SPAN, DWORD, Descriptor, Pointer

_UNCHECKED = 2  # among the range checks; the two below it are for structured buffers
_BASE_BITS = 48
_ACCESS_SIZES = (1, 2, 4, 8, 12, 16)
_SUBTRACTIONS = {"usub_sat": "buffer_sub_clamp", "usub_cond": "buffer_cond_sub"}  # by the feature that they need


class BufferDescriptor(NamedTuple):
    """Its four words. The methods give the fields in them, as indices."""

    base: Pointer
    strides: Value  # the 16 bits above the base: the stride, and how it swizzles
    records: Value
    flags: Value

    def stride(self, build: Builder) -> Value:
        return bits_in(build, self.strides, 0, 14)

    def swizzle(self, build: Builder) -> Value:
        """The bytes of a swizzled element, or 0."""
        if build.target.major < 10:
            return indices.multiply(build, bits_in(build, self.strides, 15, 1), DWORD)
        code = bits_in(build, self.strides, 14, 2)
        return indices.combine(build, Opcode.AND, indices.combine(build, Opcode.SHL, 2, code), ~2)

    def adds_lane(self, build: Builder) -> Value:
        return bits_in(build, self.flags, 23, 1)

    def format(self, build: Builder) -> Value:
        """With 0, every access is out of range. On gfx9 a descriptor that adds the lane's id needs none."""
        if build.target.major >= 10:
            return bits_in(build, self.flags, 12, 6)
        return indices.combine(build, Opcode.OR, bits_in(build, self.flags, 15, 4), self.adds_lane(build))

    def range_check(self, build: Builder) -> Value:
        """From gfx10 on."""
        return bits_in(build, self.flags, 28, 2)

    def needs_index(self, build: Builder) -> Value:
        """An i1: whether even a raw access depends on more than its offset, which `raw` takes it not to."""
        needs = indices.compare(build, "ne", indices.add(build, self.swizzle(build), self.adds_lane(build)), 0)
        if build.target.major < 10:
            return needs
        return build.elementwise(Opcode.OR, needs, indices.compare(build, "ult", self.range_check(build), _UNCHECKED))

    def raw(self, build: Builder) -> Pointer:
        """All lanes share one range."""
        size = indices.to_index(build, self.records, is_signed=False)
        if build.target.major >= 10:
            unbounded = indices.multiply(build, indices.combine(build, Opcode.UMIN, size, 1), DESCRIPTOR_SPAN)
            is_unchecked = indices.compare(build, "eq", self.range_check(build), _UNCHECKED)
            size = indices.select(build, is_unchecked, unbounded, size)
        return Pointer(self.base.buffer, build.constant(0), Descriptor(self.base.offset, size))

    def scalar(self, build: Builder) -> Pointer:
        """As scalar loads see it. They take no notice of the flags."""
        records = indices.to_index(build, self.records, is_signed=False)
        size = indices.multiply(build, records, indices.combine(build, Opcode.UMAX, self.stride(build), 1))
        return Pointer(self.base.buffer, build.constant(0), Descriptor(self.base.offset, size))


def bits_in(build: Builder, word: Value, low: int, count: int) -> Value:
    """As an index."""
    if word.integer is not None:
        return build.constant(word.integer >> low & (1 << count) - 1)
    word = indices.to_index(build, word, is_signed=False)
    return indices.combine(
        build, Opcode.AND, indices.combine(build, Opcode.LSHR, word, low) if low else word, (1 << count) - 1
    )


def refuse_unless_raw(build: Builder, needs_index: Value) -> None:
    build.refuse("a descriptor that swizzles, adds the lane's id or checks an index is not modelled here", needs_index)


def from_words(build: Builder, low: Value, high: Value, records: Value, flags: Value) -> BufferDescriptor:
    """The first two words hold the base and then the stride."""
    upper = build.elementwise(Opcode.SHL, indices.resize(build, high, I64), build.constant(32, I64))
    both = build.elementwise(Opcode.OR, upper, indices.resize(build, low, I64))
    address = build.elementwise(Opcode.AND, both, build.constant((1 << _BASE_BITS) - 1, I64))
    strides = indices.resize(build, build.elementwise(Opcode.LSHR, high, build.constant(_BASE_BITS - 32, I32)), I16)
    return BufferDescriptor(pointers.pointer_at(build, address), strides, records, flags)


def words_of(build: Builder, descriptor: BufferDescriptor) -> Value:
    """The reverse of `from_words`."""
    first = pointers.address_of(build, descriptor.base)
    if descriptor.strides.integer != 0:
        strides = indices.resize(build, descriptor.strides, I64)
        first = build.elementwise(
            Opcode.OR, first, build.elementwise(Opcode.SHL, strides, build.constant(_BASE_BITS, I64))
        )
    return indices.concatenate(build, build.repack(first, VectorType((2,), I32)), descriptor.records, descriptor.flags)


def with_scalar_offset(build: Builder, pointer: Pointer, scalar_offset: Value) -> Pointer:
    """The lane's offset wraps at 32 bits before the scalar one is added; the sum does not."""
    if scalar_offset.integer == 0:
        return pointer
    last = DESCRIPTOR_SPAN - 1
    scalar_offset = indices.combine(build, Opcode.AND, scalar_offset, last)
    if pointer.descriptor and not build.target.has("soffset_in_range_check"):
        start = indices.add(build, pointer.descriptor.start, scalar_offset)
        return pointer._replace(descriptor=pointer.descriptor._replace(start=start))
    total = indices.add(build, indices.combine(build, Opcode.AND, pointer.offset, last), scalar_offset)
    return pointer._replace(offset=indices.combine(build, Opcode.UMIN, total, last))


def require_access(type: Type) -> None:
    if byte_size(type) not in _ACCESS_SIZES:
        raise InputError(f"no buffer instruction moves {type}: they move {', '.join(map(str, _ACCESS_SIZES))} bytes")


def require_atomic(build: Builder, kind: str, type: Type, *, returns: bool) -> None:
    """`kind` is as LLVM's `atomicrmw` names it."""
    what, shape = f"a buffer atomic {kind} of {type}", shape_of(type)
    if kind not in ("fadd", "fmin", "fmax"):
        if shape or width_of(type) not in ((32,) if kind in _SUBTRACTIONS else (32, 64)):
            raise InputError(f"no target has {what}")
        if kind in _SUBTRACTIONS:
            build.target.require(_SUBTRACTIONS[kind], what)
        return
    feature = f"buffer_{'add' if kind == 'fadd' else 'min_max'}_{f'v{shape[0]}' if shape else ''}{element_of(type)}"
    if not targets_with(feature):
        raise InputError(f"no target has {what}")
    build.target.require(feature, what)
    if kind == "fadd" and returns:
        build.target.require("buffer_add_returns", f"{what} that gives the old value")
