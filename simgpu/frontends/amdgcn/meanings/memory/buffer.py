"""`buffer_*`: addresses and range checks by a descriptor in four SGPRs."""

from functools import partial
from typing import NamedTuple

from simgpu.frontends.amdgcn.instruction import Instruction, Operand
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.memory import accesses
from simgpu.frontends.amdgcn.meanings.memory.accesses import at, operand_of, widened, word_or_zero
from simgpu.frontends.amdgcn.memories import Memories
from simgpu.frontends.amdgcn.terms import Bit, Unsigned
from simgpu.hardware import descriptors, pointers
from simgpu.program import indices
from simgpu.program.types import I32, I64, INDEX
from simgpu.program.values import DESCRIPTOR_SPAN, Descriptor, Pointer

_DWORD = 4
_STRUCTURED, _BY_INDEX, _IF_NOT_EMPTY, _RAW = range(4)  # the range checks, as gfx11 numbers them


class BufferDescriptor(NamedTuple):
    low: Unsigned
    high: Unsigned
    records: Unsigned
    flags: Unsigned

    @classmethod
    def read(cls, build: Lifter, operand: Operand) -> "BufferDescriptor":
        return cls(*(Unsigned(build, build.gather([cell], I32)) for cell in build.cells_of(operand)))

    @property
    def base(self) -> Pointer:
        build = self.low.build

        def find() -> Pointer:
            return pointers.pointer_at(
                build, build.concatenate([self.low.value, self.high.low(16).value], I64), is_flat=False
            )

        return build.once((self.low.value, self.high.value, Pointer), find)

    @property
    def stride(self) -> Unsigned:
        return (self.high >> 16).low(14)

    @property
    def swizzle(self) -> Unsigned:
        """The bytes of a swizzled element, or 0."""
        if self.low.build.target.major < 10:
            return self.high >> 31 << 2
        return (self.high >> 30 != 0).where(2 << (self.high >> 30), 0)

    @property
    def adds_lane(self) -> Bit:
        return self.flags.bit(23)

    @property
    def is_bound(self) -> Bit:
        """With a format of 0, every access is out of range."""
        if self.low.build.target.major < 10:
            return ((self.flags >> 15).low(4) != 0) | self.adds_lane
        return (self.flags >> 12).low(6) != 0


def address(build: Lifter, instruction: Instruction, size: int) -> Pointer:
    descriptor = BufferDescriptor.read(build, operand_of(instruction, "srsrc"))
    registers = instruction.operand("vaddr")
    cells = build.cells_of(registers) if registers else []
    given = [Unsigned(build, build.gather([cell], I32, build.exec)) for cell in cells]
    zero = descriptor.flags & 0
    index = given[0] if instruction.modifier("idxen") else None
    offset = (given[-1] if instruction.modifier("offen") else zero) + instruction.modifier("offset")
    scalar, flags = word_or_zero(build, instruction, "soffset"), descriptor.flags.value.integer
    is_raw = build.target.major < 10 or (descriptor.flags >> 29 & 1).value.integer == 1
    may_swizzle = descriptor.high.value.integer is not None and descriptor.swizzle.value.integer
    if index is None and flags is not None and is_raw and not descriptor.adds_lane.value.integer and not may_swizzle:
        return _raw(build, descriptor, offset, scalar)
    if not build.state(Memories).has_scratch_descriptor:
        return _general(build, descriptor, index, offset, scalar, size)
    # The scratch descriptor's base counts the bytes of all lanes, from the start of the wave's scratch.
    is_scratch = descriptor.adds_lane & (descriptor.high == 1 << 31)
    own = at(build.state(Memories).scratch, offset + (descriptor.low + scalar >> 6))
    if is_scratch.value.integer:
        return own
    return _either(build, is_scratch, own, _general(build, descriptor, index, offset, scalar, size))


def _raw(build: Lifter, descriptor: BufferDescriptor, offset: Unsigned, scalar: Unsigned) -> Pointer:
    """The usual case, in which all lanes share one range."""

    def whole() -> Pointer:
        records = descriptor.is_bound.where(descriptor.records, 0)
        stride = (descriptor.swizzle != 0).where(descriptor.high >> 16 | 1 << 15, 0)
        return descriptors.make(build, descriptor.base, stride.value, records.value, descriptor.flags.value)

    pointer = at(build.once(tuple(word.value for word in descriptor), whole), offset)
    if build.target.has("soffset_in_range_check") or not pointer.descriptor:
        return descriptors.with_scalar_offset(build, pointer, widened(scalar))
    start = indices.add(build, pointer.descriptor.start, widened(scalar))
    return pointer._replace(descriptor=pointer.descriptor._replace(start=start))


def _general(
    build: Lifter, descriptor: BufferDescriptor, given: Unsigned | None, offset: Unsigned, scalar: Unsigned, size: int
) -> Pointer:
    """Each lane gets a descriptor of its own, which starts at its address and has as many bytes as are in range."""
    lane = Unsigned(build, build.lane_ids(I32))
    index = descriptor.adds_lane.where(lane, 0) + (0 if given is None else given)
    room = _room(build, descriptor, index, offset, scalar, is_indexed=given is not None)
    wide_index, wide_offset, stride = (each.resized(64) for each in (index, offset, descriptor.stride))
    distance, base = wide_index * stride + wide_offset, descriptor.base
    places, swizzles = build.constant(0), descriptor.swizzle != 0
    if swizzles.value.integer != 0:
        # The elements of `8 << n` consecutive indices lie side by side.
        element, group = descriptor.swizzle.resized(64) - 1, (descriptor.flags >> 21 & 3).resized(64) + 3
        within = wide_index & (1 << group) - 1
        start = ((wide_index >> group) * stride + (wide_offset & ~element) << group) + within * (element + 1)
        distance = swizzles.where(start + (wide_offset & element), distance)
        spread = (descriptor.swizzle == _DWORD).where(group, 0)
        room = room << spread
        if size > _DWORD and not size % _DWORD:
            step = build.repack((_DWORD << spread).value, INDEX)
            places = indices.multiply(build, indices.iota(build, (size // _DWORD,), 0), step)
    first = indices.add(build, base.offset, widened(scalar), build.repack(distance.value, INDEX))
    return Pointer(base.buffer, places, Descriptor(first, build.repack(room.value, INDEX)))


def _room(
    build: Lifter,
    descriptor: BufferDescriptor,
    index: Unsigned,
    offset: Unsigned,
    scalar: Unsigned,
    *,
    is_indexed: bool,
) -> Unsigned:
    """How many bytes from a lane's address on are in range, in 64 bits."""
    records, stride, used = (each.resized(64) for each in (descriptor.records, descriptor.stride, offset))
    plenty, has_record = records.like(records.beside(DESCRIPTOR_SPAN)), index < descriptor.records
    taken = used + scalar if build.target.has("soffset_in_range_check") else used
    raw = records - records.min(taken)
    if build.target.major >= 10:
        check = descriptor.flags >> 28 & 3
        structured = has_record.where((check == _STRUCTURED).where(stride - stride.min(used), plenty), 0)
        unindexed = (check == _RAW).where(raw, (records != 0).where(plenty, 0))
        room = (check <= _BY_INDEX).where(structured, unindexed)
    elif is_indexed:
        room = (stride != 0).where(has_record.where(plenty, 0), raw)
    else:
        room = descriptor.adds_lane.where(plenty, raw)
    return descriptor.is_bound.where(room, 0)


def _either(build: Lifter, is_scratch: Bit, own: Pointer, other: Pointer) -> Pointer:
    """Where only running tells whether a descriptor is that of scratch."""
    assert other.descriptor
    choose, shape = partial(indices.select, build, is_scratch.value), other.offset.shape
    dwords = indices.multiply(build, indices.iota(build, shape, 0), _DWORD) if shape else build.constant(0)
    start, size = map(choose, (own.offset, build.constant(DESCRIPTOR_SPAN)), other.descriptor)
    return Pointer(choose(own.buffer, other.buffer), choose(dwords, other.offset), Descriptor(start, size))


accesses.register("buffer", address)
