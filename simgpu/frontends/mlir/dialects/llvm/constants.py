"""Constants, zero, undef and poison, of any type."""

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np

from simgpu.frontends.mlir.dialects.llvm.layout import (
    FAT_BUFFER,
    RESOURCE,
    address_space,
    check_parts,
    is_pointer,
    members,
)
from simgpu.frontends.mlir.resources import Resource
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.descriptors import BufferDescriptor
from simgpu.ir.attributes import Attribute
from simgpu.ir.core import Op
from simgpu.ir.types import ArrayType, PointerType, StructType
from simgpu.ops.registry import operation
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import (
    I1,
    I8,
    I16,
    I32,
    INDEX,
    FloatType,
    Type,
    VectorType,
    element_of,
    shape_of,
    with_element,
)
from simgpu.program.values import UNIFORM, Datum, Descriptor, Pointer, map_values


@operation("llvm.mlir.constant")
def constant(op: Op, build: Translator) -> Datum:
    return constant_of(build, op.attributes["value"], op.result.type)


@operation("llvm.mlir.zero")
def zero(op: Op, build: Translator) -> Datum:
    return _filled(op.result.type, build.zeros)


@operation("llvm.mlir.poison", "llvm.mlir.undef")
def indeterminate(op: Op, build: Translator) -> Datum:
    reason = f"it is `{op.name.rpartition('.')[2]}`"
    return _filled(
        op.result.type, partial(build.poison if op.name == "llvm.mlir.poison" else build.undef, reason=reason)
    )


@operation("llvm.freeze")
def freeze(op: Op, build: Translator, value: Datum) -> Datum:
    """Whatever bits the operand has become a defined value."""
    return map_values(lambda part: build.elementwise(Opcode.FREEZE, part), value)


def constant_of(build: Translator, value: Attribute, type: Type) -> Datum:
    if isinstance(value, tuple) and isinstance(type, StructType | ArrayType):
        return tuple(constant_of(build, own, part) for own, (_, part) in zip(value, members(type), strict=True))
    if isinstance(type, ArrayType):
        check_parts(type)
        counts, leaf = dimensions(type)
        rows = flat_constant(build, value, type).constant.reshape(-1, *UNIFORM, *shape_of(leaf))  # type: ignore[union-attr]
        parts: list[Datum] = [build.constant_array(row, leaf, literal=True) for row in rows]
        for count in reversed(counts[1:]):
            parts = [tuple(parts[start : start + count]) for start in range(0, len(parts), count)]
        return tuple(parts)
    return _numbers(build, value, type)


def flat_constant(build: Translator, value: Attribute, type: ArrayType) -> Value:
    """All the elements of nested arrays, as one vector."""
    counts, leaf = dimensions(type)
    flat = VectorType((prod(counts) * prod(shape_of(leaf)),), element_of(leaf))
    if isinstance(value, str):
        return build.constant(np.frombuffer(value.encode(errors="surrogateescape"), np.uint8), with_element(flat, I8))
    return _numbers(build, value, flat)


def dimensions(type: Type) -> tuple[list[int], Type]:
    """The lengths of nested arrays, and what they hold."""
    counts = []
    while isinstance(type, ArrayType):
        counts.append(type.count)
        type = type.element
    return counts, type


def _numbers(build: Translator, value: Attribute, type: Type) -> Value:
    """The dialect has no small floats, so their constants have an integer type of that width."""
    own = element_of(getattr(value, "type", type))
    written = with_element(type, own) if isinstance(own, FloatType) else type
    return build.repack(build.emit("arith.constant", type=written, value=value), type)


def _filled(type: Type, make: Callable[[Type], Value]) -> Datum:
    """A value of any type, with one SSA value made for each scalar or vector type in it."""
    check_parts(type)
    made: dict[Type, Datum] = {}

    def fill(type: Type) -> Datum:
        if type in made:
            return made[type]
        if isinstance(type, StructType):
            made[type] = tuple(map(fill, type.fields))
        elif isinstance(type, ArrayType):
            made[type] = (fill(type.element),) * type.count
        elif type == PointerType(RESOURCE):
            words = BufferDescriptor(fill(PointerType()), fill(I16), fill(I32), fill(I32))
            made[type] = Resource(words, fill(PointerType(FAT_BUFFER)), fill(I1))
        elif is_pointer(type):
            index = fill(with_element(type, INDEX))
            descriptor = Descriptor(index, index) if address_space(type) >= FAT_BUFFER else None
            made[type] = Pointer(fill(with_element(type, I32)), index, descriptor)
        else:
            made[type] = make(type)
        return made[type]

    return fill(type)
