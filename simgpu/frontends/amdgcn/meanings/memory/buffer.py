"""`buffer_*`: addresses and range checks by a descriptor in four SGPRs."""

from functools import partial

from simgpu.frontends.amdgcn.instruction import Instruction, Operand
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.meanings.memory import accesses
from simgpu.frontends.amdgcn.meanings.memory.accesses import at, operand_of, widened, word_or_zero
from simgpu.frontends.amdgcn.memories import Memories
from simgpu.frontends.amdgcn.terms import Bit, Unsigned
from simgpu.hardware import descriptors, pointers
from simgpu.hardware.descriptors import BufferDescriptor
from simgpu.hardware.structured_buffers import Place, locate
from simgpu.program import indices
from simgpu.program.types import I32, I64
from simgpu.program.values import DESCRIPTOR_SPAN, DWORD, Descriptor, Pointer


def descriptor_in(build: Lifter, operand: Operand) -> BufferDescriptor:
    low, high, records, flags = _words(build, operand)

    def base() -> Pointer:
        return pointers.pointer_at(build, build.concatenate([low.value, high.low(16).value], I64), is_flat=False)

    strides = build.once((high.value, BufferDescriptor), lambda: (high >> 16).value)
    return BufferDescriptor(build.once((low.value, high.value, Pointer), base), strides, records.value, flags.value)


def _words(build: Lifter, operand: Operand) -> list[Unsigned]:
    return [Unsigned(build, build.gather([cell], I32)) for cell in build.cells_of(operand)]


def address(build: Lifter, instruction: Instruction, size: int) -> Pointer:
    operand, registers = operand_of(instruction, "srsrc"), instruction.operand("vaddr")
    cells = build.cells_of(registers) if registers else []
    given = [Unsigned(build, build.gather([cell], I32, build.exec)) for cell in cells]
    low, high, _, flags = _words(build, operand)
    index = widened(given[0]) if instruction.modifier("idxen") else None
    offset = Unsigned(build, build.constant(instruction.modifier("offset"), I32))
    offset = given[-1] + offset if instruction.modifier("offen") else offset
    scalar = word_or_zero(build, instruction, "soffset")
    if index is None and _looks_raw(build, high, flags):
        whole = _raw(build, descriptor_in(build, operand))
        return descriptors.with_scalar_offset(build, at(whole, offset), widened(scalar))

    def general() -> Pointer:
        return locate(build, descriptor_in(build, operand), Place(index, widened(offset), widened(scalar)), size)

    if not build.state(Memories).has_scratch_descriptor:
        return general()
    # The scratch descriptor's base counts the bytes of all lanes, from the start of the wave's scratch.
    is_scratch = Bit(
        build, build.once((flags.value, high.value, Bit), lambda: (flags.bit(23) & (high == 1 << 31)).value)
    )
    frame = Unsigned(build, build.once((low.value, scalar.value, Memories), lambda: (low + scalar >> 6).value))
    own = at(build.state(Memories).scratch, offset + frame)
    return own if is_scratch.value.integer else _either(build, is_scratch, own, general())


def _looks_raw(build: Lifter, high: Unsigned, flags: Unsigned) -> bool:
    """The usual case. The stride shares its word with the base, so only running may tell whether it swizzles."""
    if flags.value.integer is None:
        return False
    strides = build.constant((high.value.integer or 0) >> 16, I32)
    known = BufferDescriptor(build.state(Memories).lds, strides, strides, flags.value)  # base and size do not count
    return not build.once((strides, flags.value, bool), partial(known.needs_index, build)).integer


def _raw(build: Lifter, descriptor: BufferDescriptor) -> Pointer:
    def whole() -> Pointer:
        descriptors.refuse_unless_raw(build, descriptor.needs_index(build))
        is_bound = descriptor.format(build).integer
        return (descriptor if is_bound else descriptor._replace(records=build.constant(0, I32))).raw(build)

    return build.once(descriptor, whole)


def _either(build: Lifter, is_scratch: Bit, own: Pointer, other: Pointer) -> Pointer:
    """Where only running tells whether a descriptor is that of scratch."""
    assert other.descriptor
    choose, shape = partial(indices.select, build, is_scratch.value), other.offset.shape
    dwords = indices.multiply(build, indices.iota(build, shape, 0), DWORD) if shape else build.constant(0)
    start, size = map(choose, (own.offset, build.constant(DESCRIPTOR_SPAN)), other.descriptor)
    return Pointer(choose(own.buffer, other.buffer), choose(dwords, other.offset), Descriptor(start, size))


accesses.register("buffer", address)
