"""What a kernel's IR says about its arguments."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

from simgpu.errors import InputError
from simgpu.frontends.mlir.dialects.llvm import layout as llvm_layout
from simgpu.frontends.mlir.memref_layouts import layout_of, least_elements, stored_bits
from simgpu.frontends.mlir.memrefs import MemRefParameter
from simgpu.frontends.mlir.structs import StructParameter
from simgpu.frontends.mlir.tensors import functions
from simgpu.frontends.mlir.tensors.bindings import is_read_only, is_writable, memref_of
from simgpu.frontends.mlir.translator import MAX_VECTOR_ELEMENTS
from simgpu.frontends.protocol import Parameter
from simgpu.ir import core as ir
from simgpu.ir.attributes import Opaque
from simgpu.ir.core import Op
from simgpu.ir.mlir import fields
from simgpu.ir.types import ArrayType, MemRefType, PointerType, StridedLayout, StructType
from simgpu.program.types import I32, FloatType, IndexType, IntegerType, Type, VectorType, element_of

_READ_ONLY_FLAG = 1  # of a binding's descriptor_flags
_MAX_ARGUMENTS = 1024
_NO_LIMIT = 2**31 - 16  # bytes: what compilers give a buffer descriptor for an array whose size they do not know
_RESHAPES = ("memref.reinterpret_cast", "memref.extract_aligned_pointer_as_index")


def parameters_of(entry: Op) -> list[Parameter]:
    inputs = entry.attributes["function_type"].inputs
    results = [type for type in functions.result_types(entry) if type]
    if not inputs and not results:
        return _pipeline_layout(entry)
    for op in entry.walk():
        if op.name in ("hal.interface.binding.subspan", "hal.interface.constant.load"):
            raise op.error("it is modelled only in a dispatch, which has no arguments or tensor results of its own")
    attributes = entry.attributes.get("arg_attrs") or [{}] * len(inputs)
    declared = zip(entry.body.arguments[: len(inputs)], attributes)
    return [_declared(f"arg{at}", value, own, entry) for at, (value, own) in enumerate(declared)] + [
        replace(_buffer(f"arg{at}", [(type, None)], False, entry.line), is_result=True)
        for at, type in enumerate(results, len(inputs))
    ]


def parameter_of(name: str, type: Type, line: int | None = None) -> Parameter:
    """Of a memref or a scalar."""
    if isinstance(type, MemRefType):
        return _buffer(name, [(type, None)], False, line, sized_by_array=True)
    return Parameter(name, False, type, line=line)


def _declared(name: str, value: ir.Value, attributes: dict[str, Any], entry: Op) -> Parameter:
    type = value.type
    if "simgpu.type" in attributes:
        return _before_conversion(name, type, attributes["simgpu.type"], entry)
    if tensor := functions.argument_type(entry, value):
        return _buffer(name, [(tensor, None)], not is_writable(type), entry.line, sized_by_array=True)
    if str(type) in ("!stream.binding", "!hal.buffer_view"):
        return _binding(name, [op for op in _users_of(value, entry) if op.name.endswith(".subspan")], entry)
    if struct := type if isinstance(type, StructType | ArrayType) else attributes.get("llvm.byref"):
        return StructParameter(name, True, read_only=True, size=_size_of(struct, entry), line=entry.line)
    if str(type) == "!hal.fence":  # like a binding that is never used, it may be null
        return _binding(name, [], entry)
    if isinstance(type, PointerType):
        return Parameter(name, True, read_only="llvm.readonly" in attributes, line=entry.line)
    if isinstance(type, MemRefType):
        read_only = "llvm.readonly" in attributes
        return _base_address(name, [value], read_only, entry) or _buffer(
            name, [(type, None)], read_only, entry.line, sized_by_array=True
        )
    if isinstance(type, VectorType) and prod(type.shape) > MAX_VECTOR_ELEMENTS:
        raise entry.error(f"{name}, a {type}, has more than {MAX_VECTOR_ELEMENTS:,} elements")
    if isinstance(type, IntegerType | IndexType | FloatType | VectorType):
        return Parameter(name, False, type, line=entry.line)
    raise entry.error(f"{name} has the type {type}, which cannot be given at launch")


def _before_conversion(name: str, type: Type, stated: object, entry: Op) -> Parameter:
    """In the LLVM dialect, the included compiler says what each pointer and each integer stands for."""
    is_memref = isinstance(stated, MemRefType) and isinstance(type, PointerType) and stated.layout is None
    is_scalar = isinstance(stated, IndexType | FloatType) and type == IntegerType(stated.width)
    if not isinstance(stated, Type) or not (is_memref or is_scalar):
        raise entry.error(f"{name}, a {type}, cannot stand for its simgpu.type")
    return parameter_of(name, stated, entry.line)


def _pipeline_layout(entry: Op) -> list[Parameter]:
    """IREE's bindings, then its push constants. The layout counts those that the kernel does not use."""
    subspans: dict[int, list[Op]] = defaultdict(list)
    bindings = constants = 0
    for op in entry.walk():
        if "simgpu.unread" in op.attributes and op.name.startswith("hal.interface."):
            raise op.error("this spelling of it cannot be read")
        if op.name == "hal.interface.binding.subspan":
            subspans[op.attributes["binding"]].append(op)
            bindings = max(bindings, op.attributes["binding"] + 1)
        elif op.name == "hal.interface.constant.load":
            constants = max(constants, op.attributes["ordinal"] + 1)
        else:
            continue
        if isinstance(layout := op.attributes.get("layout"), Opaque):
            stated = fields(layout)
            bindings = max(bindings, len(stated.get("bindings", ())))
            constants = max(constants, int(stated.get("constants") or stated.get("push_constants", 0)))
        if bindings + constants > _MAX_ARGUMENTS:
            raise op.error(f"a dispatch with more than {_MAX_ARGUMENTS} arguments is not modelled")
    buffers = [_binding(f"arg{binding}", subspans[binding], entry) for binding in range(bindings)]
    return buffers + [Parameter(f"arg{bindings + ordinal}", False, I32) for ordinal in range(constants)]


def _binding(name: str, subspans: list[Op], entry: Op) -> Parameter:
    if not subspans:
        return Parameter(name, True, read_only=True)
    read_only = all(map(_is_read_only, subspans))
    uses = [(type, _byte_offset(op)) for op in subspans if (type := memref_of(op.result.type))]
    results = [op.result for op in subspans]
    return _base_address(name, results, read_only, entry) or _buffer(name, uses, read_only, subspans[0].line)


def _base_address(name: str, memrefs: list[ir.Value], read_only: bool, entry: Op) -> Parameter | None:
    """A memref of one element that the kernel reshapes, or takes the address of, says nothing of the array's size.

    Nor does the new shape, which may stand for "as far as a buffer descriptor reaches". It only suggests one.
    """
    if not all(_is_one_element(value.type) for value in memrefs):
        return None
    pending, reshaped = list(memrefs), []
    for value in pending:  # which grows
        for op in _users_of(value, entry):
            pending += [result for result in op.results if _is_one_element(result.type)]
            reshaped += [result.type for result in op.results if op.name in _RESHAPES and result not in pending]
    if not reshaped:
        return None
    type = MemRefType((None,), element_of(memrefs[0].type))
    if not any(value.op and _byte_offset(value.op) for value in memrefs) and all(map(_is_plain_shape, reshaped)):
        type = max((each for each in reshaped if isinstance(each, MemRefType)), key=lambda each: _span(each, 0))
    line = memrefs[0].op.line if memrefs[0].op else entry.line
    also = tuple(element_of(value.type) for value in memrefs)
    return MemRefParameter(name, True, type=type, read_only=read_only, line=line, also=also)


def _is_plain_shape(type: Type) -> bool:
    return isinstance(type, MemRefType) and None not in type.shape and _is_dense(type) and _span(type, 0) < _NO_LIMIT


def _is_one_element(type: Type) -> bool:
    return isinstance(type, MemRefType) and set(type.shape) <= {1}


def _users_of(value: ir.Value, entry: Op) -> list[Op]:
    return [op for op in entry.walk() if value in op.operands]


def _size_of(struct: Type, entry: Op) -> int:
    try:
        return llvm_layout.layout_of(struct).size
    except InputError as error:
        raise entry.error(error.cause) from None


def _is_read_only(subspan: Op) -> bool:
    layout, binding = subspan.attributes.get("layout"), subspan.attributes.get("binding", 0)
    listed = fields(layout).get("bindings", ())[binding : binding + 1] if isinstance(layout, Opaque) else ()
    flagged = subspan.attributes.get("descriptor_flags", 0) & _READ_ONLY_FLAG
    return bool(flagged) or is_read_only(subspan.result.type) or any("ReadOnly" in str(each) for each in listed)


def _byte_offset(subspan: Op) -> int:
    """-1 if it is known only at run time."""
    given = subspan.operands[1:2] if subspan.name == "stream.binding.subspan" else subspan.segments()[0]
    source = given[0].op if given else None
    return 0 if not given else int(source.attributes["value"]) if source and source.name == "arith.constant" else -1


def _buffer(
    name: str,
    uses: Sequence[tuple[MemRefType, int | None]],
    read_only: bool,
    line: int | None,
    sized_by_array: bool = False,
) -> Parameter:
    """Each use is a type and its byte offset, or None where only the type gives that."""
    if not uses:
        return Parameter(name, True, read_only=read_only, line=line)
    sizes = [_span(type, offset) for type, offset in uses]
    whole = all(not offset and None not in type.shape and _is_dense(type) for type, offset in uses)
    widest, _ = uses[sizes.index(max(sizes))]
    also = tuple(type.element for type, _ in uses if type.element != widest.element)
    return MemRefParameter(
        name,
        True,
        type=widest,
        read_only=read_only,
        size=max(sizes) if whole else None,
        least_size=max(sizes),
        line=line,
        also=also,
        sized_by_array=sized_by_array,
    )


def _is_dense(type: MemRefType) -> bool:
    """Whether its type leaves no room for gaps."""
    shape = [size or 1 for size in type.shape]
    dense = StridedLayout(tuple(prod(shape[axis + 1 :]) for axis in range(len(shape))))
    return type.layout is None or layout_of(type) == dense


def _span(type: MemRefType, byte_offset: int | None) -> int:
    """The least bytes that the use needs."""
    elements = least_elements(type, [size or 0 for size in type.shape])
    if elements and byte_offset is None:
        elements += layout_of(type).offset or 0
    return max(byte_offset or 0, 0) + -(-elements * stored_bits(type.element) // 8)
