"""Address arithmetic, and the casts between pointers and integers.

As an integer, a pointer is its buffer's id in the high bits plus its offset. So a pointer that has been through
integer arithmetic, other lanes or memory still leads to its own buffer.
"""

import numpy as np

from simgpu.engine.buffers import NULL_ID, Space
from simgpu.engine.decoder import Code
from simgpu.engine.values import Datum, Pointer, Register, map_registers
from simgpu.errors import InputError
from simgpu.ir.core import Op
from simgpu.ir.llvm.operands import GIVEN_BY_OPERAND
from simgpu.ir.types import (
    I1,
    I32,
    INDEX,
    ArrayType,
    IntegerType,
    StructType,
    Type,
    VectorType,
    shape_of,
    width_of,
    with_element,
)
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import signed
from simgpu.ops import indices
from simgpu.ops.indices import Index
from simgpu.ops.llvm.layout import FAT_BUFFER, address_space, is_pointer, layout_of, pointer_bits
from simgpu.ops.registry import operation

# By a pointer's width, the bits left for the offset. Either leaves 12 for the id, as descriptors hold only 48 of 64.
_OFFSET_BITS = {64: 36, 32: 20}
_MAX_BUFFERS = 1 << 12
_NO_SIGNED_WRAP = 2  # among `noWrapFlags`


@operation("llvm.getelementptr")
def element_pointer(op: Op, code: Code, base: Pointer, *given: Register) -> Pointer:
    """Its flags promise nothing that is checked here: each access is checked instead."""
    remaining, type = list(reversed(given)), ArrayType(0, op.attributes["elem_type"])  # type: list[Register], Type
    terms: list[tuple[Index, ...]] = [(base.offset,)]
    for raw in op.attributes["rawConstantIndices"]:
        index = remaining.pop() if raw == GIVEN_BY_OPERAND else raw
        if isinstance(type, StructType):
            field = index.integer if isinstance(index, Register) else index
            if field is None or not 0 <= field < len(type.fields):
                raise op.error("an index into a struct must be the constant number of a field")
            terms.append((layout_of(type).offsets[field],))
            type = type.fields[field]
        elif isinstance(type, ArrayType | VectorType):
            type = type.element
            terms.append(
                (indices.to_index(code, index) if isinstance(index, Register) else index, layout_of(type).size)
            )
        else:
            raise op.error(f"it indexes into {type}")
    offset = indices.linear(code, *terms)
    if pointer_bits(address_space(op.result.type)) == 32 and not op.attributes.get("noWrapFlags", 0) & _NO_SIGNED_WRAP:
        offset = code.elementwise(lambda wide: wide.astype(np.int32).astype(np.uint64), offset, type=offset.type)
    return map_registers(
        lambda part: indices.spread(code, part, shape_of(op.result.type)), base._replace(offset=offset)
    )


@operation("llvm.addrspacecast")
def cast_space(op: Op, code: Code, pointer: Pointer) -> Pointer:
    """A buffer resource stays one: the backend cannot make a flat pointer of it, so optimisation removes the cast."""
    if pointer.window is None and address_space(op.result.type) >= FAT_BUFFER:
        raise op.error("a cast from a plain pointer to a buffer resource is not modelled")
    return pointer


@operation("llvm.bitcast")
def bitcast(op: Op, code: Code, value: Datum) -> Datum:
    if not is_pointer(op.result.type):
        return code.repack(value, op.result.type)
    return map_registers(lambda part: indices.reshape(code, part, shape_of(op.result.type)), value)


@operation("llvm.ptrtoint", "llvm.ptrtoaddr")
def pointer_to_integer(op: Op, code: Code, pointer: Pointer) -> Register:
    space = address_space(op.operands[0].type)
    return resized(code, address_of(code, pointer, space), op.result.type)


@operation("llvm.inttoptr")
def integer_to_pointer(op: Op, code: Code, address: Register) -> Pointer:
    space = address_space(op.result.type)
    if space >= FAT_BUFFER and not address.shape:
        words = code.repack(resized(code, address, IntegerType(128)), VectorType((4,), I32))
        return code.emit("simgpu.buffer_descriptor", words, type=op.result.type)
    return pointer_at(code, address, space)


@operation("llvm.intr.ptrmask")
def mask_pointer(op: Op, code: Code, pointer: Pointer, mask: Register) -> Pointer:
    space = address_space(op.result.type)
    return pointer_at(code, code.emit("arith.andi", address_of(code, pointer, space), mask), space)


@operation("rocdl.is.shared", "rocdl.is.private")
def is_in_space(op: Op, code: Code, pointer: Pointer) -> Register:
    space, buffers = Space.LDS if op.name == "rocdl.is.shared" else Space.PRIVATE, code.buffers

    def compute(ids: Array) -> Array:
        return np.isin(
            ids, [buffer.id for buffer in buffers if (Space.PRIVATE if buffer.scratch else buffer.space) is space]
        )

    return code.elementwise(compute, pointer.buffer, type=I1)


def moved(code: Code, pointer: Pointer, distance: Index) -> Pointer:
    return pointer._replace(offset=indices.add(code, pointer.offset, distance))


def integer_type(type: Type) -> Type:
    """Of the addresses that a pointer, or a vector of them, holds."""
    return with_element(type, IntegerType(_address_bits(address_space(type))))


def address_of(code: Code, pointer: Pointer, space: int) -> Register:
    bits = _address_bits(space)
    if len(code.buffers) > _MAX_BUFFERS:
        raise InputError(f"pointers as integers are not modelled in a kernel with over {_MAX_BUFFERS:,} buffers")
    if pointer.window is not None:
        pointer = moved(code, pointer, pointer.window.start)
    shift, dtype = np.uint64(_OFFSET_BITS[bits]), np.dtype(f"uint{bits}")
    return code.elementwise(
        lambda ids, offsets: ((ids.astype(np.uint64) << shift) + offsets).astype(dtype),
        pointer.buffer,
        pointer.offset,
        type=with_element(pointer.offset.type, IntegerType(bits)),
    )


def pointer_at(code: Code, address: Register, space: int) -> Pointer:
    """The nearest buffer's, so that an address just before a buffer is still its own. Far from all, it is null's."""
    bits, buffers = _address_bits(space), code.buffers
    shift = np.uint64(_OFFSET_BITS[bits])
    address = resized(code, address, with_element(address.type, IntegerType(bits)))

    def ids(addresses: Array) -> Array:
        nearest = (addresses.astype(np.uint64) + (np.uint64(1) << shift - np.uint64(1))) >> shift
        return np.where(nearest < len(buffers), nearest, NULL_ID).astype(np.uint32)

    def offsets(addresses: Array) -> Array:
        return signed(addresses, bits).astype(np.uint64) - (ids(addresses).astype(np.uint64) << shift)

    return Pointer(
        code.elementwise(ids, address, type=with_element(address.type, I32)),
        code.elementwise(offsets, address, type=with_element(address.type, INDEX)),
    )


def resized(code: Code, value: Register, type: Type) -> Register:
    """Truncated, or extended with zeros."""
    old, new = width_of(value.type), width_of(type)
    if old == new:
        return code.repack(value, type)
    return code.emit("llvm.zext" if new > old else "llvm.trunc", value, type=type)


def _address_bits(space: int) -> int:
    if space >= FAT_BUFFER:
        raise InputError("the bits of a buffer resource are not modelled")
    return pointer_bits(space)
