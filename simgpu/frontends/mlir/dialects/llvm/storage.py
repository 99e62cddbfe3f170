"""The buffers that a kernel brings itself: its globals and its stack."""

from math import prod

import numpy as np

from simgpu.errors import InputError
from simgpu.frontends.mlir import calls, views
from simgpu.frontends.mlir.dialects.llvm.constants import constant_of, dimensions, flat_constant
from simgpu.frontends.mlir.dialects.llvm.layout import LDS, address_space, is_pointer, layout_of, members
from simgpu.frontends.mlir.dialects.llvm.pointers import address_of
from simgpu.frontends.mlir.module_flags import code_object_version
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.names import variable_name
from simgpu.ir.core import Op
from simgpu.ir.types import ArrayType, MemRefType, StructType
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation
from simgpu.program.buffers import MAX_GLOBAL_BYTES, Buffer, Space
from simgpu.program.packing import to_bytes
from simgpu.program.ssa import Value
from simgpu.program.types import I8, FloatType, IntegerType, Type, dtype_of, element_of, shape_of, width_of
from simgpu.program.values import Datum, Pointer

_DYNAMIC_LDS = "dynamic LDS"
_BLANK = ("llvm.mlir.zero", "llvm.mlir.undef", "llvm.mlir.poison")


@operation("llvm.mlir.addressof")
def global_address(op: Op, build: Translator) -> Pointer:
    definition = build.symbol(op.attributes["global_name"])
    if definition.name == "llvm.func":
        return calls.function_pointer(build, definition)
    if definition.name != "llvm.mlir.global":
        raise op.error(f"the address of {definition.name} is not modelled")
    if "simgpu.unread" in definition.attributes:
        raise definition.error("this spelling of it cannot be read")
    attributes = definition.attributes
    name, type = variable_name(attributes["sym_name"]), attributes["global_type"]
    size, (shape, element) = layout_of(type).size, _as_array(type)
    in_lds = attributes.get("addr_space") == LDS
    key = _DYNAMIC_LDS if in_lds and not size else definition  # all that have no size start at the same place
    if key not in build.globals:
        if key is _DYNAMIC_LDS:
            size, shape = build.shared_bytes, ()
        elif size > MAX_GLOBAL_BYTES:
            raise definition.error(f"{size:,} bytes is past the limit of {MAX_GLOBAL_BYTES:,}")
        space = Space.LDS if in_lds else Space.GLOBAL
        buffer = Buffer(name, space, size, shape, width_of(element), read_only=bool(attributes.get("constant")))
        build.globals[key] = build.allocate(buffer)
        if not in_lds:
            buffer.contents = _initial_bytes(build, definition, type)
            if attributes.get("externally_initialized"):
                buffer.variables, buffer.left_to_host = (range(size),), not buffer.contents.any()
            if buffer.variables or not buffer.read_only:
                buffer.symbol = attributes["sym_name"]
    return build.globals[key]


@operation("llvm.alloca")
def alloca(op: Op, build: Translator, count: Value) -> Pointer:
    build.fix(count)
    if count.integer is None:
        raise op.error("an allocation whose size is known only at run time is not modelled")
    type = op.attributes["elem_type"]
    return private(build, op.result.name or "the stack", type if count.integer == 1 else ArrayType(count.integer, type))


def private(build: Translator, name: str, type: Type) -> Pointer:
    pointer = views.allocate(build, name, Space.PRIVATE, MemRefType(*_as_array(type))).base
    views.discard(build, pointer)
    return pointer


@operation("llvm.intr.lifetime.*")
def lifetime(op: Op, build: Translator, *operands: Datum) -> None:
    """Older LLVM gives a size first, which in compilers' output is that of the whole allocation."""
    views.discard(build, operands[-1])


def check_size_was_given(build: Translator, pointer: Pointer) -> None:
    """LLVM IR does not hold the size of dynamic LDS, so leaving it out is the launch's mistake, not the kernel's."""
    if (
        _DYNAMIC_LDS in build.globals
        and pointer.buffer is build.globals[_DYNAMIC_LDS].buffer
        and not build.shared_bytes
    ):
        raise InputError("the kernel uses dynamic LDS: give its size with shared_bytes (--shared-bytes)")


def _as_array(type: Type) -> tuple[tuple[int, ...], Type]:
    """A shape and an element, for naming the type's bytes."""
    counts, leaf = dimensions(type)
    shape, element, size = (*counts, *shape_of(leaf)) or (1,), element_of(leaf), layout_of(type).size
    dense = isinstance(element, IntegerType | FloatType) and element.width in (8, 16, 32, 64)
    return (shape, element) if dense and prod(shape) * width_of(element) == 8 * size else ((size,), I8)


def _initial_bytes(build: Translator, definition: Op, type: Type) -> Array:
    image = np.zeros(layout_of(type).size, np.uint8)
    attributes, blocks = definition.attributes, definition.regions[0].blocks if definition.regions else []
    if "value" in attributes and isinstance(type, ArrayType) and not isinstance(attributes["value"], tuple):
        leaf = dimensions(type)[1]
        values = flat_constant(build, attributes["value"], type).constant.reshape(1, 1, -1, *shape_of(leaf))  # type: ignore[union-attr]
        octets = to_bytes(values, width_of(leaf))[0, 0]
        image.reshape(len(octets), -1)[:, : octets.shape[1]] = octets
    elif "value" in attributes:
        _write(build, image, constant_of(build, attributes["value"], type), type)
    elif attributes["sym_name"] == "__oclc_ABI_version" and not blocks:
        image.view(dtype_of(type))[:] = code_object_version(build)
    elif not blocks:
        raise InputError(f"@{attributes['sym_name']} is declared here but defined elsewhere")
    elif len(blocks[0].ops) != 2 or blocks[0].ops[0].name not in _BLANK:
        _write(build, image, build.inline(definition.regions[0])[0], type)
    return image


def _write(build: Translator, image: Array, value: Datum, type: Type) -> None:
    if isinstance(type, StructType | ArrayType):
        for part, (offset, own) in zip(value, members(type), strict=True):
            _write(build, image[offset:], part, own)
        return
    if is_pointer(type):
        value = address_of(build, value, address_space(type))
    if value.constant is not None:  # else it is undef
        octets = to_bytes(value.constant, width_of(value.type)).ravel()
        image[: octets.size] = octets
