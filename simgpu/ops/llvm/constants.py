"""Constants, zero, undef and poison, of any type."""

from collections.abc import Callable
from math import prod

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.values import UNIFORM, Datum, Pointer, Register, Window, map_registers
from simgpu.ir.attributes import Attribute
from simgpu.ir.core import Op
from simgpu.ir.types import (
    I8,
    I32,
    INDEX,
    ArrayType,
    FloatType,
    StructType,
    Type,
    VectorType,
    element_of,
    shape_of,
    with_element,
)
from simgpu.ops.llvm.layout import FAT_BUFFER, address_space, check_parts, is_pointer, members
from simgpu.ops.registry import operation


@operation("llvm.mlir.constant")
def constant(op: Op, code: Code) -> Datum:
    return constant_of(code, op.attributes["value"], op.result.type)


@operation("llvm.mlir.zero")
def zero(op: Op, code: Code) -> Datum:
    return _filled(op.result.type, code.zeros)


@operation("llvm.mlir.poison", "llvm.mlir.undef")
def indeterminate(op: Op, code: Code) -> Datum:
    reason = f"it is `{op.name.rpartition('.')[2]}`"
    return _filled(op.result.type, lambda type: code.poison(type, reason))


@operation("llvm.freeze")
def freeze(op: Op, code: Code, value: Datum) -> Datum:
    """Whatever bits the operand has become a defined value."""
    return map_registers(lambda part: code.elementwise(lambda values: values, part, type=part.type), value)


def constant_of(code: Code, value: Attribute, type: Type) -> Datum:
    if isinstance(value, tuple) and isinstance(type, StructType | ArrayType):
        return tuple(constant_of(code, own, part) for own, (_, part) in zip(value, members(type), strict=True))
    if isinstance(type, ArrayType):
        check_parts(type)
        counts, leaf = dimensions(type)
        rows = flat_constant(code, value, type).known.reshape(-1, *UNIFORM, *shape_of(leaf))  # type: ignore[union-attr]
        parts: list[Datum] = [code.known(row, leaf, literal=True) for row in rows]
        for count in reversed(counts[1:]):
            parts = [tuple(parts[start : start + count]) for start in range(0, len(parts), count)]
        return tuple(parts)
    return _numbers(code, value, type)


def flat_constant(code: Code, value: Attribute, type: ArrayType) -> Register:
    """All the elements of nested arrays, as one vector."""
    counts, leaf = dimensions(type)
    flat = VectorType((prod(counts) * prod(shape_of(leaf)),), element_of(leaf))
    if isinstance(value, str):
        return code.constant(np.frombuffer(value.encode(errors="surrogateescape"), np.uint8), with_element(flat, I8))
    return _numbers(code, value, flat)


def dimensions(type: Type) -> tuple[list[int], Type]:
    """The lengths of nested arrays, and what they hold."""
    counts = []
    while isinstance(type, ArrayType):
        counts.append(type.count)
        type = type.element
    return counts, type


def _numbers(code: Code, value: Attribute, type: Type) -> Register:
    """The dialect has no small floats, so their constants have an integer type of that width."""
    own = element_of(getattr(value, "type", type))
    written = with_element(type, own) if isinstance(own, FloatType) else type
    return code.repack(code.emit("arith.constant", type=written, value=value), type)


def _filled(type: Type, make: Callable[[Type], Register]) -> Datum:
    """A value of any type, with one register made for each type of register in it."""
    check_parts(type)
    made: dict[Type, Datum] = {}

    def fill(type: Type) -> Datum:
        if type in made:
            return made[type]
        if isinstance(type, StructType):
            made[type] = tuple(map(fill, type.fields))
        elif isinstance(type, ArrayType):
            made[type] = (fill(type.element),) * type.count
        elif is_pointer(type):
            index = fill(with_element(type, INDEX))
            window = Window(index, index) if address_space(type) >= FAT_BUFFER else None
            made[type] = Pointer(fill(with_element(type, I32)), index, window)
        else:
            made[type] = make(type)
        return made[type]

    return fill(type)
