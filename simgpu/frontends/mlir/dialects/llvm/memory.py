"""Loads and stores: plain, masked, gathered, and of whole blocks."""

from collections.abc import Iterator
from typing import Any

from simgpu.errors import InputError
from simgpu.fidelity import Level
from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.dialects.llvm import atomics
from simgpu.frontends.mlir.dialects.llvm.alias_scopes import aliasing_of
from simgpu.frontends.mlir.dialects.llvm.layout import CONSTANT, LDS, address_space, is_pointer, layout_of, members
from simgpu.frontends.mlir.dialects.llvm.pointers import FIXED_LDS_ADDRESS, address_of, integer_type, pointer_at
from simgpu.frontends.mlir.dialects.llvm.storage import check_size_was_given
from simgpu.frontends.mlir.dialects.vector.memory import ranks
from simgpu.frontends.mlir.immediates import immediates
from simgpu.frontends.mlir.module_flags import has_strict_bounds
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.pointers import moved
from simgpu.ir.core import Op
from simgpu.ir.types import ArrayType, StructType
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.buffers import NULL_ID
from simgpu.program.packing import bit_size, byte_size, from_bytes
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.types import I8, I32, I64, Type, VectorType, element_of, shape_of, width_of
from simgpu.program.values import DWORD, THREAD_AXES, UNIFORM, Datum, Pointer, map_values

_MAX_BLOCK = 1 << 12  # bytes that memcpy and memset move in one step; longer blocks take a loop


@operation("llvm.load")
def load(op: Op, build: Translator, pointer: Pointer) -> Datum:
    _refuse_null_in_lds(build, op.operands[0].type, pointer)
    if op.attributes.get("ordering"):
        return atomics.atomic_load(op, build, pointer)
    if address_space(op.operands[0].type) == CONSTANT or pointer.buffer.integer is not None:
        _refuse_unmodelled_fields(build, pointer, op.result.type)
    return read(build, pointer, op.result.type, **_options(op, build))


@operation("llvm.store")
def store(op: Op, build: Translator, value: Datum, pointer: Pointer) -> None:
    _refuse_null_in_lds(build, op.operands[1].type, pointer)
    if op.attributes.get("ordering"):
        atomics.atomic_store(op, build, value, pointer)
    else:
        write(build, pointer, value, op.operands[0].type, **_options(op, build))


def _refuse_null_in_lds(build: Translator, type: Type, pointer: Pointer) -> None:
    """It is no fault, since address 0 of LDS is a real one."""
    if pointer.buffer.integer == NULL_ID and address_space(type) == LDS:
        build.refuse(FIXED_LDS_ADDRESS)


def _options(op: Op, build: Translator) -> dict[str, Any]:
    return {
        "alignment": op.attributes.get("alignment") or 1,
        "volatile": bool(op.attributes.get("volatile_")),
        "holds_integers": "simgpu.holds_integers" in op.attributes,
        "aliasing": aliasing_of(op, build),
    }


@operation("llvm.intr.masked.load", "llvm.intr.masked.gather")
def masked_load(op: Op, build: Translator, pointer: Pointer, mask: Value, otherwise: Datum = None) -> Datum:
    type = op.result.type
    if otherwise is None:
        otherwise = build.emit("llvm.mlir.poison", type=type)
    loaded = read(build, _each_element(op, build, pointer, type, mask), type, mask=mask)
    return map_values(lambda new, old: indices.select(build, mask, new, old), loaded, otherwise)


@operation("llvm.intr.masked.store", "llvm.intr.masked.scatter")
def masked_store(op: Op, build: Translator, value: Datum, pointer: Pointer, mask: Value) -> None:
    type = op.operands[0].type
    write(build, _each_element(op, build, pointer, type, mask), value, type, mask=mask)


@operation("llvm.intr.masked.expandload")
def expanding_load(op: Op, build: Translator, pointer: Pointer, mask: Value, otherwise: Value) -> Value:
    return masked_load(op, build, _packed(build, pointer, otherwise, mask), mask, otherwise)


@operation("llvm.intr.masked.compressstore")
def compressing_store(op: Op, build: Translator, value: Value, pointer: Pointer, mask: Value) -> None:
    masked_store(op, build, value, _packed(build, pointer, value, mask), mask)


def _packed(build: Translator, pointer: Pointer, vector: Value, mask: Value) -> Pointer:
    """The elements that the mask keeps lie one after the other."""
    elements = moved(build, pointer, indices.multiply(build, ranks(build, mask), width_of(vector.type) // 8))
    return map_values(lambda part: indices.spread(build, part, mask.shape), elements)


@operation("llvm.intr.objectsize")
def object_size(op: Op, build: Translator, pointer: Pointer, least: Value, *_: Value) -> Value:
    """That it is not known is always a valid answer, though an optimiser may find a better one."""
    build.inexact(Level.ASSUMED)
    return build.constant(0 if immediates(op, [least], "min")[0] else -1, op.result.type)


@operation("llvm.intr.memcpy", "llvm.intr.memcpy.inline", "llvm.intr.memmove")
def copy_block(op: Op, build: Translator, destination: Pointer, source: Pointer, length: Value | None = None) -> None:
    length = length or build.constant(int(op.attributes["len"]))
    if op.name == "llvm.intr.memmove" and not _in_one_step(build.fix(length)):
        raise op.error(f"it is modelled only for a constant length of at most {_MAX_BLOCK} bytes")
    for start, type in _pieces(build, length):
        write(build, moved(build, destination, start), read(build, moved(build, source, start), type), type)


@operation("llvm.intr.memset", "llvm.intr.memset.inline")
def fill_block(op: Op, build: Translator, destination: Pointer, byte: Value, length: Value | None = None) -> None:
    for start, type in _pieces(build, length or build.constant(int(op.attributes["len"]))):
        write(build, moved(build, destination, start), indices.spread(build, byte, shape_of(type)), type)


def read(build: Translator, pointer: Pointer, type: Type, **options: Any) -> Datum:
    """`options` are those of a `MemoryStep`."""
    if isinstance(type, StructType | ArrayType):
        aliasing = options.get("aliasing")
        return tuple(read(build, moved(build, pointer, at), part, aliasing=aliasing) for at, part in members(type))
    if is_pointer(type):
        return pointer_at(build, read(build, pointer, integer_type(type), **options), address_space(type))
    check_size_was_given(build, pointer)
    options["checked"] = _checked_bytes(build, pointer, type)
    return _constant_contents(build, pointer, type) or build.load(pointer, type, **options)


def write(build: Translator, pointer: Pointer, value: Datum, type: Type, **options: Any) -> None:
    if isinstance(type, StructType | ArrayType):
        for part, (offset, own) in zip(value, members(type), strict=True):
            write(build, moved(build, pointer, offset), part, own, aliasing=options.get("aliasing"))
        return
    check_size_was_given(build, pointer)
    value = address_of(build, value, address_space(type)) if is_pointer(type) else value
    build.store(pointer, value, checked=_checked_bytes(build, pointer, value.type), **options)


def _checked_bytes(build: Translator, pointer: Pointer, type: Type) -> int:
    """In strict mode the backend splits a fat pointer's vector of narrow elements. A buffer intrinsic stays whole."""
    is_narrow = pointer.descriptor is not None and shape_of(type) and width_of(type) in (8, 16)
    is_split = is_narrow and build.op.name in ("llvm.load", "llvm.store") and has_strict_bounds(build)
    return width_of(type) // 8 if is_split else DWORD


def _refuse_unmodelled_fields(build: Translator, pointer: Pointer, type: Type) -> None:
    """Those of the launch's packets, where the address is computed."""
    id = pointer.buffer.integer
    if id is not None and pointer.offset.integer is not None:
        return
    for buffer in build.buffers if id is None else [build.buffers[id]]:
        if buffer.contents is not None and buffer.contents.size < buffer.size:
            past = indices.compare(build, "sgt", pointer.offset, buffer.contents.size - layout_of(type).size)
            here = indices.compare(build, "eq", pointer.buffer, build.constant(buffer.id, I32))
            build.refuse(f"that field of {buffer.name} is not modelled", indices.both(build, here, past))


def _constant_contents(build: Translator, pointer: Pointer, type: Type) -> Value | None:
    """What a constant global or the launch's own packet holds at a constant offset."""
    id, start = pointer.buffer.integer, pointer.offset.integer
    if id is None or start is None or pointer.descriptor or pointer.offset.shape:
        return None
    buffer, end = build.buffers[id], start + byte_size(type)
    if not buffer.is_constant(start, end) or buffer.contents is None or not 0 <= start <= end <= buffer.size:
        return None
    if end > buffer.contents.size:
        build.refuse(f"the field at byte {start} of {buffer.name} is not modelled: the heap of malloc, say, or a queue")
        return build.zeros(type)
    for offset, field in buffer.fields.items():
        own = field.type if isinstance(field, Value) else I64
        if offset < end and start < offset + byte_size(own):
            is_whole = (offset, bit_size(own)) == (start, bit_size(type))
            return build.repack(field, type) if is_whole and isinstance(field, Value) else None
    return build.constant_array(from_bytes(type)(buffer.contents[start:end].reshape(*UNIFORM, -1)), type)


def _each_element(op: Op, build: Translator, pointer: Pointer, type: Type, mask: Value) -> Pointer:
    """An address for each element of a vector. Where they are known to share a buffer, it is named once."""
    bits = width_of(integer_type(type) if is_pointer(type) else type)
    if bits % 8:
        raise InputError(f"a masked access to elements of {element_of(type)} is not modelled")
    if not pointer.offset.shape:
        elements = moved(build, pointer, indices.multiply(build, indices.iota(build, shape_of(type), 0), bits // 8))
        views.promise_alignment(build, elements, mask, op.attributes.get("alignment") or 1)
        return elements

    def shared(part: Value) -> Value:
        if part.constant is None or not (part.constant == part.constant[..., :1]).all():
            return part
        return build.constant_array(part.constant[(slice(None),) * THREAD_AXES + (0,)], part.element)

    return map_values(shared, pointer)._replace(offset=pointer.offset)


def _in_one_step(length: Value) -> bool:
    return length.integer is not None and 0 <= length.integer <= _MAX_BLOCK


def _pieces(build: Translator, length: Value) -> Iterator[tuple[Value, Type]]:
    """The start and type of what to move: the whole block or, inside a loop that this builds, one byte of it."""
    if _in_one_step(build.fix(length)):
        if length.integer:
            yield build.constant(0), VectorType((length.integer,), I8)
        return
    end, head, body, after = indices.to_index(build, length, is_signed=False), BasicBlock(), BasicBlock(), BasicBlock()
    build.jump(head, [build.constant(0)])
    (start,) = build.enter(head)
    build.branch(indices.compare(build, "slt", start, end), body, after)
    build.enter(body)
    yield start, I8
    build.jump(head, [indices.add(build, start, 1)])
    build.enter(after)
