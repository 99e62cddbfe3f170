"""Address arithmetic, and the casts between pointers and integers."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.mlir.dialects.llvm.elements import pick
from simgpu.frontends.mlir.dialects.llvm.layout import (
    FAT_BUFFER,
    LDS,
    RESOURCE,
    address_space,
    is_pointer,
    layout_of,
    pointer_bits,
)
from simgpu.frontends.mlir.resources import Resource
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import descriptors, pointers
from simgpu.ir.core import Op
from simgpu.ir.llvm.operands import GIVEN_BY_OPERAND
from simgpu.ir.types import ArrayType, StructType
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.arithmetic import MAX_WIDTH
from simgpu.program.conditions import Both, Comparison, Condition, Operand, is_outside
from simgpu.program.indices import Index
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.steps import Pure
from simgpu.program.types import I32, IntegerType, Type, VectorType, shape_of, width_of, with_element
from simgpu.program.values import DESCRIPTOR_SPAN, Datum, Pointer, map_values

FIXED_LDS_ADDRESS = "an LDS address that is a plain number is not modelled: derive it from a global in LDS"

_IN_BOUNDS, _NO_SIGNED_WRAP, _NO_UNSIGNED_WRAP = 1, 2, 4  # among `noWrapFlags`
_OFFSET, _SUSPECT, _SIZE = map(Operand, range(3))  # of a promise


@dataclass
class _Derived:
    in_bounds: set[Pointer] = field(default_factory=set)  # the pointers that `inbounds` has led to


@operation("llvm.getelementptr")
def element_pointer(op: Op, build: Translator, base: Pointer, *given: Value) -> Pointer:
    remaining, type = list(reversed(given)), ArrayType(0, op.attributes["elem_type"])  # type: list[Value], Type
    terms: list[tuple[Index, ...]] = [(base.offset,)]
    for raw in op.attributes["rawConstantIndices"]:
        index = remaining.pop() if raw == GIVEN_BY_OPERAND else raw
        if isinstance(type, StructType):
            member = index.integer if isinstance(index, Value) else index
            if member is None or not 0 <= member < len(type.fields):
                raise op.error("an index into a struct must be the constant number of a field")
            terms.append((layout_of(type).offsets[member],))
            type = type.fields[member]
        elif isinstance(type, ArrayType | VectorType):
            type = type.element
            terms.append((indices.to_index(build, index) if isinstance(index, Value) else index, layout_of(type).size))
        else:
            raise op.error(f"it indexes into {type}")
    offset = indices.linear(build, *terms)
    flags = op.attributes.get("noWrapFlags", 0)
    if pointer_bits(address_space(op.result.type)) == 32 and not flags & _NO_SIGNED_WRAP:
        offset = indices.to_index(build, indices.resize(build, offset, with_element(offset.type, I32)))
    if build.observed and base.descriptor is None and offset is not base.offset:
        offset = _with_promises(build, flags, base, offset, terms[1:])
    elif build.observed and flags and offset is not base.offset:
        offset = _without_wrapping(build, flags, base, offset)
    return map_values(lambda part: indices.spread(build, part, shape_of(op.result.type)), base._replace(offset=offset))


def _with_promises(
    build: Translator, flags: int, base: Pointer, offset: Value, terms: list[tuple[Index, ...]]
) -> Value:
    """Poison where a flag is broken and yet the pointer ends up in its buffer. Outside, an access is a fault anyway."""
    derived = build.state(_Derived).in_bounds
    is_bound, from_start = bool(flags & _IN_BOUNDS) or base in derived, base.offset.integer == 0
    suspects: list[tuple[Value, Condition, str]] = []
    if is_bound and not from_start:
        suspects.append(
            (
                base.offset,
                Comparison(_SUSPECT, "ugt", _SIZE),
                "its address left its buffer on the way, despite `inbounds`",
            )
        )
    for index, *scale in terms:
        if not scale or not isinstance(scale[0], int) or not scale[0]:
            continue
        step = index.step if isinstance(index, Value) else None
        opcode = step.opcode if isinstance(step, Pure) else None
        number = index.integer if isinstance(index, Value) else index
        can_be_negative = opcode is not Opcode.ZEXT if number is None else number < 0
        if flags & _NO_UNSIGNED_WRAP and can_be_negative and not (from_start and len(terms) == 1):
            suspects.append(
                (indices.as_value(build, index), Comparison(_SUSPECT, "slt", 0), "an index is negative, despite `nuw`")
            )
        if flags and scale[0] > 1 and isinstance(index, Value) and opcode not in (Opcode.ZEXT, Opcode.SEXT):
            suspects.append((index, _overflows(scale[0]), "an index overflows when it is scaled, despite its flags"))
    for suspect, breaks, reason in suspects:
        size = pointers.size_of(build, base.buffer)
        controls = (indices.spread(build, each, offset.shape) for each in (suspect, size))
        offset = build.promise(offset, Undefined(Both(breaks, Comparison(_OFFSET, "ult", _SIZE)), reason), *controls)
    if is_bound:
        derived.add(base._replace(offset=offset))
    return offset


def _overflows(scale: int) -> Condition:
    most = (1 << 63) // scale
    return is_outside(_SUSPECT.position, -most, most, 64)


def _without_wrapping(build: Translator, flags: int, base: Pointer, offset: Value) -> Value:
    """Of a fat pointer, whose offset has 32 bits. Leaving the descriptor's range is how kernels mask, so that is legal.

    Wrapping back into it is not, because the backend may then add the parts in the instruction, which does not wrap.
    """
    assert base.descriptor
    controls = (indices.spread(build, each, offset.shape) for each in (base.offset, base.descriptor.size))
    undefined = Undefined(partial(_wraps_inside, flags), "its 32-bit offset wraps, despite `inbounds`, `nusw` or `nuw`")
    return build.promise(offset, undefined, *controls)


def _wraps_inside(flags: int, offsets: Array, bases: Array, sizes: Array) -> Array:
    span = np.uint64(DESCRIPTOR_SPAN)
    starts = bases % span
    ends = starts + (offsets - bases)
    wraps = ends >= span
    if flags & _NO_UNSIGNED_WRAP:  # a negative index counts as a huge one
        wraps = (ends + span >= 2 * span) | (ends % span < starts)
    return wraps & (ends % span < sizes) if wraps.any() else wraps


@operation("llvm.addrspacecast")
def cast_space(op: Op, build: Translator, pointer: Pointer | Resource) -> Pointer:
    """A buffer descriptor stays one: the backend cannot make a flat pointer of it, so optimisation removes the cast."""
    if isinstance(pointer, Resource):
        return pointer.fat_pointer(build)
    if pointer.descriptor is None and address_space(op.result.type) >= FAT_BUFFER:
        raise op.error("a cast from a plain pointer to a buffer descriptor is not modelled")
    return pointer


@operation("llvm.bitcast")
def bitcast(op: Op, build: Translator, value: Datum) -> Datum:
    if not is_pointer(op.result.type):
        return build.repack(value, op.result.type)
    return map_values(lambda part: indices.reshape(build, part, shape_of(op.result.type)), value)


@operation("llvm.ptrtoint", "llvm.ptrtoaddr")
def pointer_to_integer(op: Op, build: Translator, pointer: Pointer) -> Value:
    space = address_space(op.operands[0].type)
    return _resize(build, address_of(build, pointer, space), op.result.type)


@operation("llvm.inttoptr")
def integer_to_pointer(op: Op, build: Translator, address: Value) -> Pointer | Resource:
    space = address_space(op.result.type)
    if space >= FAT_BUFFER and not address.shape:
        resource = Resource.of(build, descriptor_of(build, _resize(build, address, IntegerType(128))))
        return resource if space == RESOURCE else resource.fat_pointer(build)
    if space == LDS and not address.shape:
        less_one = indices.add(build, indices.to_index(build, address, is_signed=False), -1)  # 0 may be meant for null
        build.refuse(FIXED_LDS_ADDRESS, indices.compare(build, "ult", less_one, build.target.lds_bytes))
    return pointer_at(build, address, space)


@operation("llvm.intr.ptrmask")
def mask_pointer(op: Op, build: Translator, pointer: Pointer, mask: Value) -> Pointer:
    space = address_space(op.result.type)
    return pointer_at(build, build.emit("arith.andi", address_of(build, pointer, space), mask), space)


def descriptor_of(build: Translator, bits: Value) -> descriptors.BufferDescriptor:
    words = build.repack(bits, VectorType((4,), I32))
    return descriptors.from_words(build, *(pick(build, words, index) for index in range(4)))


def integer_type(type: Type) -> Type:
    """Of the addresses that a pointer, or a vector of them, holds."""
    return with_element(type, IntegerType(_address_bits(address_space(type))))


def address_of(build: Translator, pointer: Pointer, space: int) -> Value:
    return pointers.address_of(build, pointer, _address_bits(space))


def pointer_at(build: Translator, address: Value, space: int) -> Pointer:
    type = with_element(address.type, IntegerType(_address_bits(space)))
    return pointers.pointer_at(build, _resize(build, address, type))


def _resize(build: Translator, value: Value, type: Type) -> Value:
    """An address may be cast to and from an integer of more than 64 bits."""
    old, new = width_of(value.type), width_of(type)
    if old == new or max(old, new) <= MAX_WIDTH:
        return indices.resize(build, value, type)
    return build.emit("llvm.zext" if new > old else "llvm.trunc", value, type=type)


def _address_bits(space: int) -> int:
    if space >= FAT_BUFFER:
        raise InputError("the bits of a buffer descriptor are not modelled")
    return pointer_bits(space)
