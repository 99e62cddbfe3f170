"""Loads and stores: plain, masked, gathered, and of whole blocks."""

from collections.abc import Iterator

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.packing import byte_size, from_bytes
from simgpu.engine.program import Node
from simgpu.engine.values import THREAD_AXES, UNIFORM, Datum, Pointer, Register, map_registers
from simgpu.errors import InputError
from simgpu.ir.core import Op
from simgpu.ir.types import I8, ArrayType, StructType, Type, VectorType, element_of, shape_of, width_of
from simgpu.ops import indices, views
from simgpu.ops.llvm import atomics
from simgpu.ops.llvm.host import refused_if_reached
from simgpu.ops.llvm.layout import address_space, is_pointer, members
from simgpu.ops.llvm.pointers import address_of, integer_type, moved, pointer_at
from simgpu.ops.llvm.storage import check_size_was_given
from simgpu.ops.registry import operation

_MAX_BLOCK = 1 << 12  # bytes that memcpy and memset move in one step; longer blocks take a loop


@operation("llvm.load")
def load(op: Op, code: Code, pointer: Pointer) -> Datum:
    if op.attributes.get("ordering"):
        return atomics.atomic_load(op, code, pointer)
    return read(code, pointer, op.result.type, op.attributes.get("alignment") or 1)


@operation("llvm.store")
def store(op: Op, code: Code, value: Datum, pointer: Pointer) -> None:
    if op.attributes.get("ordering"):
        atomics.atomic_store(op, code, value, pointer)
    else:
        write(code, pointer, value, op.operands[0].type, op.attributes.get("alignment") or 1)


@operation("llvm.intr.masked.load", "llvm.intr.masked.gather")
def masked_load(op: Op, code: Code, pointer: Pointer, mask: Register, otherwise: Datum = None) -> Datum:
    type = op.result.type
    if otherwise is None:
        otherwise = code.emit("llvm.mlir.poison", type=type)
    loaded = read(code, _each_element(op, code, pointer, type, mask), type, mask=mask)
    return map_registers(lambda new, old: views.select(code, mask, new, old), loaded, otherwise)


@operation("llvm.intr.masked.store", "llvm.intr.masked.scatter")
def masked_store(op: Op, code: Code, value: Datum, pointer: Pointer, mask: Register) -> None:
    type = op.operands[0].type
    write(code, _each_element(op, code, pointer, type, mask), value, type, mask=mask)


@operation("llvm.intr.memcpy", "llvm.intr.memcpy.inline", "llvm.intr.memmove")
def copy_block(op: Op, code: Code, destination: Pointer, source: Pointer, length: Register | None = None) -> None:
    length = length or code.constant(int(op.attributes["len"]))
    if op.name == "llvm.intr.memmove" and not _in_one_step(length):
        raise op.error(f"it is modelled only for a constant length of at most {_MAX_BLOCK} bytes")
    for start, type in _pieces(code, length):
        write(code, moved(code, destination, start), read(code, moved(code, source, start), type), type)


@operation("llvm.intr.memset", "llvm.intr.memset.inline")
def fill_block(op: Op, code: Code, destination: Pointer, byte: Register, length: Register | None = None) -> None:
    for start, type in _pieces(code, length or code.constant(int(op.attributes["len"]))):
        write(code, moved(code, destination, start), indices.spread(code, byte, shape_of(type)), type)


def read(code: Code, pointer: Pointer, type: Type, alignment: int = 1, mask: Register | None = None) -> Datum:
    if isinstance(type, StructType | ArrayType):
        return tuple(read(code, moved(code, pointer, offset), part) for offset, part in members(type))
    if is_pointer(type):
        return pointer_at(code, read(code, pointer, integer_type(type), alignment, mask), address_space(type))
    check_size_was_given(code, pointer)
    return _known_contents(code, pointer, type) or code.load(pointer, type, alignment=alignment, mask=mask)


def write(
    code: Code, pointer: Pointer, value: Datum, type: Type, alignment: int = 1, mask: Register | None = None
) -> None:
    if isinstance(type, StructType | ArrayType):
        for part, (offset, own) in zip(value, members(type), strict=True):
            write(code, moved(code, pointer, offset), part, own)
        return
    check_size_was_given(code, pointer)
    value = address_of(code, value, address_space(type)) if is_pointer(type) else value
    code.store(pointer, value, alignment=alignment, mask=mask)


def _known_contents(code: Code, pointer: Pointer, type: Type) -> Register | None:
    """What a constant global or the launch's own packet holds at a constant offset."""
    id, start = pointer.buffer.integer, pointer.offset.integer
    if id is None or start is None or pointer.window or pointer.offset.shape:
        return None
    buffer, end = code.buffers[id], start + byte_size(type)
    if not buffer.read_only or buffer.contents is None or not 0 <= start <= end <= buffer.size:
        return None
    if end > buffer.contents.size:
        return refused_if_reached(code, f"the field at byte {start} of {buffer.name} is not modelled", type)
    return code.known(from_bytes(type)(buffer.contents[start:end].reshape(*UNIFORM, -1)), type)


def _each_element(op: Op, code: Code, pointer: Pointer, type: Type, mask: Register) -> Pointer:
    """An address for each element of a vector. Where they are known to share a buffer, it is named once."""
    bits = width_of(integer_type(type) if is_pointer(type) else type)
    if bits % 8:
        raise InputError(f"a masked access to elements of {element_of(type)} is not modelled")
    if not pointer.offset.shape:
        elements = moved(code, pointer, indices.multiply(code, indices.iota(code, shape_of(type), 0), bits // 8))
        views.promise_alignment(code, elements, mask, op.attributes.get("alignment") or 1)
        return elements

    def shared(part: Register) -> Register:
        if part.known is None or not (part.known == part.known[..., :1]).all():
            return part
        return code.known(part.known[(slice(None),) * THREAD_AXES + (0,)], part.element)

    return map_registers(shared, pointer)._replace(offset=pointer.offset)


def _in_one_step(length: Register) -> bool:
    return length.integer is not None and 0 <= length.integer <= _MAX_BLOCK


def _pieces(code: Code, length: Register) -> Iterator[tuple[Register, Type]]:
    """The start and type of what to move: the whole block or, inside a loop that this builds, one byte of it."""
    if _in_one_step(length):
        if length.integer:
            yield code.constant(0), VectorType((length.integer,), I8)
        return
    end, head, body, after = indices.to_index(code, length, is_signed=False), Node(), Node(), Node()
    code.jump(head, [code.constant(0)])
    (start,) = code.enter(head)
    code.branch(indices.combine(code, np.less, start, end), body, after)
    code.enter(body)
    yield start, I8
    code.jump(head, [indices.add(code, start, 1)])
    code.enter(after)
