"""What may be promised of a pointer: that it is not null, that it is aligned, and that memory lies behind it."""

from simgpu.hardware import pointers
from simgpu.program import indices
from simgpu.program.buffers import NULL_ID
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I1, I32, INDEX
from simgpu.program.values import Datum, Pointer


def is_plain(datum: Datum) -> bool:
    """One address, with no buffer descriptor. A descriptor may lead nowhere on purpose."""
    return isinstance(datum, Pointer) and datum.descriptor is None and not datum.offset.shape


def is_not_null(build: Builder, pointer: Pointer) -> Value:
    if pointer.buffer.integer not in (None, NULL_ID):
        return build.constant(1, I1)
    has_buffer = indices.compare(build, "ne", pointer.buffer, build.constant(NULL_ID, I32))
    return _either(build, has_buffer, indices.compare(build, "ne", pointer.offset, 0))


def is_aligned(build: Builder, pointer: Pointer, alignment: int) -> Value:
    """From its buffer's start. One that the kernel has computed may have been rounded by its real address instead."""

    def divides(position: Value) -> Value:  # by a shift, since a mask would look like the kernel's own rounding
        low_bits = indices.combine(build, Opcode.SHL, position, INDEX.width + 1 - alignment.bit_length())
        return indices.compare(build, "eq", low_bits, 0)

    if alignment <= 1:
        return build.constant(1, I1)
    if pointer.offset.invariant:
        return divides(pointer.offset)
    return _either(build, divides(pointer.offset), divides(build.repack(pointers.address_of(build, pointer), INDEX)))


def require_bytes(build: Builder, pointer: Pointer, count: int, *, or_null: bool = False) -> None:
    """The compiler may load them at any time. A loaded pointer that is before its buffer may be the end of another."""
    room = pointers.size_of(build, pointer.buffer)
    holds = indices.compare(build, "sle", indices.add(build, pointer.offset, count), room)
    if pointer.buffer.invariant:
        holds = build.elementwise(Opcode.AND, holds, indices.compare(build, "sge", pointer.offset, 0))
    if or_null:
        holds = _either(build, holds, indices.compare(build, "eq", is_not_null(build, pointer), build.constant(0, I1)))
    message = f"a pointer is promised to be `dereferenceable({count})`, but those bytes are not all in its buffer"
    build.require(holds, kind="out-of-bounds", message=message)


def _either(build: Builder, first: Value, second: Value) -> Value:
    return build.elementwise(Opcode.OR, first, second)
