"""Buffer descriptors, and the loads and stores that go through them.

An intrinsic names its place by a descriptor, an index if it is a `struct` one, an offset and a scalar offset.
"""

import re
from collections.abc import Sequence
from math import prod

from simgpu.frontends.mlir.dialects.llvm import memory
from simgpu.frontends.mlir.dialects.llvm.layout import RESOURCE, address_space, is_pointer
from simgpu.frontends.mlir.dialects.llvm.pointers import descriptor_of, integer_type
from simgpu.frontends.mlir.immediates import number
from simgpu.frontends.mlir.resources import Resource
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import descriptors, pointers, structured_buffers
from simgpu.hardware.buffer_formats import Format, format_in, format_numbered
from simgpu.hardware.caches import is_coherent
from simgpu.hardware.descriptors import BufferDescriptor
from simgpu.hardware.structured_buffers import Place
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import bit_size, byte_size
from simgpu.program.ssa import Value
from simgpu.program.types import I32, Type, shape_of, width_of
from simgpu.program.values import DWORD, Datum, Pointer

_SCALAR_SIZES = (4, 8, 12, 16, 32, 64)


def spellings(*names: str) -> list[str]:
    """Without `.ptr`, the descriptor is four words."""
    return [f"rocdl.{kind}{form}.{name}" for name in names for kind in ("raw", "struct") for form in (".ptr", "")]


@operation("rocdl.make.buffer.rsrc")
def make_descriptor(op: Op, build: Translator, base: Pointer, stride: Value, size: Value, flags: Value) -> Datum:
    resource = Resource.of(build, BufferDescriptor(base, stride, indices.resize(build, size, I32), flags))
    return resource if address_space(op.result.type) == RESOURCE else resource.fat_pointer(build)


@operation(*spellings("buffer.load", "atomic.buffer.load"))
def load(op: Op, build: Translator, *place: Datum) -> Datum:
    """`atomic` only keeps the compiler from moving it."""
    pointer = located(op, build, place, _size(op.result.type))
    return memory.read(build, pointer, op.result.type, volatile=_is_coherent(op, build, place))


@operation(*spellings("buffer.store"))
def store(op: Op, build: Translator, value: Datum, *place: Datum) -> None:
    pointer = located(op, build, place, _size(op.operands[0].type))
    memory.write(build, pointer, value, op.operands[0].type, volatile=_is_coherent(op, build, place))


@operation(*spellings("buffer.load.format", "tbuffer.load"))
def load_formatted(op: Op, build: Translator, *place: Datum) -> Value:
    format, type = _format(op, build, place, op.result.type), op.result.type
    loaded = build.load(located(op, build, place, format.size), format.type, volatile=_is_coherent(op, build, place))
    results = format.results(build, loaded, prod(shape_of(type)), width_of(type))
    return build.repack(indices.concatenate(build, *results), type)


@operation(*spellings("buffer.store.format", "tbuffer.store"))
def store_formatted(op: Op, build: Translator, value: Value, *place: Datum) -> None:
    format = _format(op, build, place, value.type)
    format.require_plain_store(prod(value.shape), width_of(value.type))
    build.store(located(op, build, place, format.size), value, volatile=_is_coherent(op, build, place))


@operation("rocdl.s.buffer.load", "rocdl.ptr.s.buffer.load")
def load_scalar(op: Op, build: Translator, resource: Value | Resource, offset: Value) -> Value:
    """The bits of the offset below the size, or below a dword, are ignored."""
    size = byte_size(op.result.type)
    if size not in _SCALAR_SIZES and not (size < DWORD and build.target.major >= 12):
        raise op.error(f"no scalar load of {build.target} gives {op.result.type}")
    descriptor = resource.descriptor if isinstance(resource, Resource) else descriptor_of(build, resource)
    offset = indices.combine(build, Opcode.AND, indices.to_index(build, offset, is_signed=False), -min(size, DWORD))
    pointer = pointers.moved(build, descriptor.scalar(build), offset)
    return build.load(pointer, op.result.type, volatile=_is_coherent(op, build, ()))


def located(op: Op, build: Translator, operands: Sequence[Datum], size: int) -> Pointer:
    """Of an access of `size` bytes, from the operands that name its place."""
    resource, count, words = _resource(op, build, operands), _length(op) - 1, operands[1:]
    if len(words) < count or not all(isinstance(word, Value) and word.type == I32 for word in words):
        raise op.error(f"it needs {count} i32 after its descriptor")
    *index, offset, scalar_offset = (indices.to_index(build, word, is_signed=False) for word in words[:count])
    if index or resource.needs_index.integer:
        place = Place(index[0] if index else None, offset, scalar_offset)
        return structured_buffers.locate(build, resource.descriptor, place, size)
    return descriptors.with_scalar_offset(build, resource.fat_pointer(build)._replace(offset=offset), scalar_offset)


def _length(op: Op) -> int:
    """How many operands name the place."""
    return 4 if op.name.startswith("rocdl.struct.") else 3


def _resource(op: Op, build: Translator, place: Sequence[Datum]) -> Resource:
    operand = place[0] if place else None
    if isinstance(operand, Value) and bit_size(operand.type) == 128:
        return Resource.of(build, descriptor_of(build, operand))
    if not isinstance(operand, Resource):
        raise op.error("it needs a buffer descriptor that the kernel has made")
    return operand


def _format(op: Op, build: Translator, place: Sequence[Datum], type: Type) -> Format:
    if prod(shape_of(type)) > 4 or width_of(type) not in (16, 32):
        raise op.error(f"it moves up to four components of 16 or 32 bits, not {type}")
    if "tbuffer" in op.name:
        return format_numbered(build, number(op, "format"))
    return format_in(build, _resource(op, build, place).descriptor.flags)


def _is_coherent(op: Op, build: Translator, place: Sequence[Datum]) -> bool:
    """Older MLIR has the cache policy as a last operand."""
    aux = place[_length(op) :]
    policy = (aux[0].integer or 0) if aux else op.attributes.get("aux", 0)
    return is_coherent(build.target, policy if isinstance(policy, int) else re.findall(r"\w+", policy.body))


def _size(type: Type) -> int:
    type = integer_type(type) if is_pointer(type) else type
    descriptors.require_access(type)
    return byte_size(type)
