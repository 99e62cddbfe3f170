"""Address arithmetic, and the casts between pointers and integers."""

from simgpu.errors import InputError
from simgpu.frontends.mlir.dialects.llvm.elements import pick
from simgpu.frontends.mlir.dialects.llvm.layout import FAT_BUFFER, address_space, is_pointer, layout_of, pointer_bits
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import descriptors, pointers
from simgpu.ir.core import Op
from simgpu.ir.llvm.operands import GIVEN_BY_OPERAND
from simgpu.ir.types import ArrayType, StructType
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.arithmetic import MAX_WIDTH
from simgpu.program.indices import Index
from simgpu.program.ssa import Value
from simgpu.program.types import I32, IntegerType, Type, VectorType, shape_of, width_of, with_element
from simgpu.program.values import Datum, Pointer, map_values

_NO_SIGNED_WRAP = 2  # among `noWrapFlags`


@operation("llvm.getelementptr")
def element_pointer(op: Op, build: Translator, base: Pointer, *given: Value) -> Pointer:
    """Its flags promise nothing that is checked here: each access is checked instead."""
    remaining, type = list(reversed(given)), ArrayType(0, op.attributes["elem_type"])  # type: list[Value], Type
    terms: list[tuple[Index, ...]] = [(base.offset,)]
    for raw in op.attributes["rawConstantIndices"]:
        index = remaining.pop() if raw == GIVEN_BY_OPERAND else raw
        if isinstance(type, StructType):
            field = index.integer if isinstance(index, Value) else index
            if field is None or not 0 <= field < len(type.fields):
                raise op.error("an index into a struct must be the constant number of a field")
            terms.append((layout_of(type).offsets[field],))
            type = type.fields[field]
        elif isinstance(type, ArrayType | VectorType):
            type = type.element
            terms.append((indices.to_index(build, index) if isinstance(index, Value) else index, layout_of(type).size))
        else:
            raise op.error(f"it indexes into {type}")
    offset = indices.linear(build, *terms)
    if pointer_bits(address_space(op.result.type)) == 32 and not op.attributes.get("noWrapFlags", 0) & _NO_SIGNED_WRAP:
        offset = indices.to_index(build, indices.resize(build, offset, with_element(offset.type, I32)))
    return map_values(lambda part: indices.spread(build, part, shape_of(op.result.type)), base._replace(offset=offset))


@operation("llvm.addrspacecast")
def cast_space(op: Op, build: Translator, pointer: Pointer) -> Pointer:
    """A buffer resource stays one: the backend cannot make a flat pointer of it, so optimisation removes the cast."""
    if pointer.descriptor is None and address_space(op.result.type) >= FAT_BUFFER:
        raise op.error("a cast from a plain pointer to a buffer resource is not modelled")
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
def integer_to_pointer(op: Op, build: Translator, address: Value) -> Pointer:
    space = address_space(op.result.type)
    if space >= FAT_BUFFER and not address.shape:
        return descriptor_of(build, _resize(build, address, IntegerType(128)))
    return pointer_at(build, address, space)


@operation("llvm.intr.ptrmask")
def mask_pointer(op: Op, build: Translator, pointer: Pointer, mask: Value) -> Pointer:
    space = address_space(op.result.type)
    return pointer_at(build, build.emit("arith.andi", address_of(build, pointer, space), mask), space)


def descriptor_of(build: Translator, bits: Value) -> Pointer:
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
        raise InputError("the bits of a buffer resource are not modelled")
    return pointer_bits(space)
