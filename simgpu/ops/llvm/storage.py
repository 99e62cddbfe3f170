"""The buffers that a kernel brings itself: its globals and its stack."""

from math import prod

import numpy as np

from simgpu.engine.buffers import MAX_GLOBAL_BYTES, Buffer, Space
from simgpu.engine.decoder import Code
from simgpu.engine.packing import to_bytes
from simgpu.engine.values import Datum, Pointer, Register, dtype_of
from simgpu.errors import InputError
from simgpu.ir.core import Op
from simgpu.ir.types import (
    I8,
    ArrayType,
    FloatType,
    IntegerType,
    MemRefType,
    StructType,
    Type,
    element_of,
    shape_of,
    width_of,
)
from simgpu.numerics.dtypes import Array
from simgpu.ops import views
from simgpu.ops.llvm.constants import constant_of, dimensions, flat_constant
from simgpu.ops.llvm.layout import LDS, address_space, is_pointer, layout_of, members
from simgpu.ops.llvm.pointers import address_of
from simgpu.ops.registry import operation

CODE_OBJECT_VERSION = 500  # which fixes the layout of the implicit arguments
_DYNAMIC_LDS = "dynamic LDS"
_BLANK = ("llvm.mlir.zero", "llvm.mlir.undef", "llvm.mlir.poison")


@operation("llvm.mlir.addressof")
def global_address(op: Op, code: Code) -> Pointer:
    definition = code.symbol(op.attributes["global_name"])
    if definition.name != "llvm.mlir.global":
        raise op.error("the address of a function is not modelled")
    if "simgpu.unread" in definition.attributes:
        raise definition.error("this spelling of it cannot be read")
    attributes = definition.attributes
    name, type = f"@{attributes['sym_name']}", attributes["global_type"]
    size, (shape, element) = layout_of(type).size, _as_array(type)
    in_lds = attributes.get("addr_space") == LDS
    key = _DYNAMIC_LDS if in_lds and not size else definition  # all that have no size start at the same place
    if key not in code.memo:
        if key is _DYNAMIC_LDS:
            size, shape = code.shared_bytes, ()
        elif size > MAX_GLOBAL_BYTES:
            raise definition.error(f"{size:,} bytes is past the limit of {MAX_GLOBAL_BYTES:,}")
        space = Space.LDS if in_lds else Space.GLOBAL
        buffer = Buffer(name, space, size, shape, width_of(element), read_only=bool(attributes.get("constant")))
        code.memo[key] = code.allocate(buffer)
        if not in_lds:
            buffer.contents = _initial_bytes(code, definition, type)
    return code.memo[key]


@operation("llvm.alloca")
def alloca(op: Op, code: Code, count: Register) -> Pointer:
    if count.integer is None:
        raise op.error("an allocation whose size is known only at run time is not modelled")
    type = op.attributes["elem_type"]
    return private(code, op.result.name or "the stack", type if count.integer == 1 else ArrayType(count.integer, type))


def private(code: Code, name: str, type: Type) -> Pointer:
    pointer = views.allocate(code, name, Space.PRIVATE, MemRefType(*_as_array(type))).base
    views.discard(code, pointer)
    return pointer


@operation("llvm.intr.lifetime.*")
def lifetime(op: Op, code: Code, *operands: Datum) -> None:
    """Older LLVM gives a size first, which in compilers' output is that of the whole allocation."""
    views.discard(code, operands[-1])


def check_size_was_given(code: Code, pointer: Pointer) -> None:
    """LLVM IR does not hold the size of dynamic LDS, so leaving it out is the launch's mistake, not the kernel's."""
    if not code.shared_bytes and _DYNAMIC_LDS in code.memo and pointer.buffer is code.memo[_DYNAMIC_LDS].buffer:
        raise InputError("the kernel uses dynamic LDS: give its size with shared_bytes (--shared-bytes)")


def _as_array(type: Type) -> tuple[tuple[int, ...], Type]:
    """A shape and an element, for naming the type's bytes."""
    counts, leaf = dimensions(type)
    shape, element, size = (*counts, *shape_of(leaf)) or (1,), element_of(leaf), layout_of(type).size
    dense = isinstance(element, IntegerType | FloatType) and element.width in (8, 16, 32, 64)
    return (shape, element) if dense and prod(shape) * width_of(element) == 8 * size else ((size,), I8)


def _initial_bytes(code: Code, definition: Op, type: Type) -> Array:
    image = np.zeros(layout_of(type).size, np.uint8)
    attributes, blocks = definition.attributes, definition.regions[0].blocks if definition.regions else []
    if "value" in attributes and isinstance(type, ArrayType) and not isinstance(attributes["value"], tuple):
        leaf = dimensions(type)[1]
        values = flat_constant(code, attributes["value"], type).known.reshape(1, 1, -1, *shape_of(leaf))  # type: ignore[union-attr]
        octets = to_bytes(values, width_of(leaf))[0, 0]
        image.reshape(len(octets), -1)[:, : octets.shape[1]] = octets
    elif "value" in attributes:
        _write(code, image, constant_of(code, attributes["value"], type), type)
    elif attributes["sym_name"] == "__oclc_ABI_version" and not blocks:
        image.view(dtype_of(type))[:] = CODE_OBJECT_VERSION
    elif not blocks:
        raise InputError(f"@{attributes['sym_name']} is declared here but defined elsewhere")
    elif len(blocks[0].ops) != 2 or blocks[0].ops[0].name not in _BLANK:
        _write(code, image, code.inline(definition.regions[0])[0], type)
    return image


def _write(code: Code, image: Array, value: Datum, type: Type) -> None:
    if isinstance(type, StructType | ArrayType):
        for part, (offset, own) in zip(value, members(type), strict=True):
            _write(code, image[offset:], part, own)
        return
    if is_pointer(type):
        value = address_of(code, value, address_space(type))
    if value.known is not None:  # else it is undef
        octets = to_bytes(value.known, width_of(value.type)).ravel()
        image[: octets.size] = octets
