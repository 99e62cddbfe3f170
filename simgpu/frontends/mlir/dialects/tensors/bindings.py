"""How tensors enter and leave a dispatch, and the hints that change no value on the way."""

import re

from simgpu.errors import InputError
from simgpu.frontends.mlir.dialects import views
from simgpu.frontends.mlir.dialects.tensors import storage, tensor
from simgpu.frontends.mlir.dialects.tensors.storage import tensor_type
from simgpu.frontends.mlir.dialects.views import View
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.ir.mlir import read_type
from simgpu.ir.types import MemRefType, TensorType
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import Type
from simgpu.program.values import Datum, Pointer

LOADS = ("iree_codegen.load_from_buffer", "iree_codegen.load_from_memref", "bufferization.to_tensor")
STORES = ("iree_codegen.store_to_buffer", "iree_codegen.store_to_memref")
SLICE_LOADS = ("iree_tensor_ext.dispatch.tensor.load", "flow.dispatch.tensor.load")
SLICE_STORES = ("iree_tensor_ext.dispatch.tensor.store", "flow.dispatch.tensor.store")

_DISPATCH_TENSOR = re.compile(r"!iree_tensor_ext\.dispatch\.tensor<(\w+):(.*)>", re.DOTALL)


def memref_of(type: Type) -> MemRefType | None:
    """The memory behind a memref, a tensor or a dispatch's tensor binding."""
    if match := _DISPATCH_TENSOR.fullmatch(str(type)):
        type = read_type(match[2])
    if not isinstance(type, TensorType):
        return type if isinstance(type, MemRefType) else None
    if "iree_encoding" in str(type.encoding):
        raise InputError("a buffer of tensors whose encoding is yet to be given a layout is not modelled")
    return MemRefType(type.shape, type.element)


def is_read_only(type: Type) -> bool:
    match = _DISPATCH_TENSOR.fullmatch(str(type))
    return match is not None and match[1] == "readonly"


def is_writable(type: Type) -> bool:
    return _DISPATCH_TENSOR.fullmatch(str(type)) is not None and not is_read_only(type)


@operation("stream.binding.subspan")
def subspan(op: Op, build: Translator, binding: Pointer, offset: Value, *sizes: Value) -> View:
    type = memref_of(op.result.type)
    if type is None:
        raise op.error(f"{op.result.type} is not modelled")
    return views.view_of(build, binding._replace(offset=offset), type, sizes)


@operation(*LOADS)
def load(op: Op, build: Translator, buffer: View) -> View:
    """The tensor is the buffer itself, as it will be once bufferized."""
    return tensor.cast(op, build, buffer)


@operation(*SLICE_LOADS)
def load_slice(op: Op, build: Translator, binding: View, *_: Value) -> View:
    return tensor.slice_in(op, build, binding, tensor_type(op.result), 2)


@operation(*STORES, *SLICE_STORES)
def store(op: Op, build: Translator, value: View, *_: Datum) -> None:
    storage.assign(build, value, _stored_to(op, build))


def _stored_to(store: Op, build: Translator) -> View:
    buffer = build[store.operands[1]]
    return buffer if store.name in STORES else tensor.slice_in(store, build, buffer, tensor_type(store.operands[0]), 3)


def store_of(function: Op, value: ir.Value) -> Op | None:
    """The store that is the value's only use."""
    users = [op for op in function.walk() if value in op.operands and op.name != "tensor.dim"]
    return users[0] if len(users) == 1 and users[0].name in (*STORES, *SLICE_STORES) else None


def destination_of(op: Op, build: Translator, result: ir.Value) -> View:
    """Where a result will be stored, so that each workgroup can put its part straight there."""
    store = store_of(build.entry, result)
    if store is None:
        raise op.error("its result is not simply stored, so it is modelled only in a grid of one workgroup")

    def ensure(value: ir.Value) -> None:
        if value.op is op:  # only its sizes can be asked for, and they are its destination's
            build[value] = build[op.operands[op.results.index(value) - len(op.results)]]
        elif build.get(value) is None and value.op is not None:
            for operand in value.op.operands:
                ensure(operand)
            build.translate([value.op])

    for operand in store.operands[1:]:
        ensure(operand)
    return _stored_to(store, build)


@operation("bufferization.to_buffer", "bufferization.to_memref")
def to_buffer(op: Op, build: Translator, view: View) -> View:
    return view if "read_only" in op.attributes else storage.duplicate(build, view, packed=True)


@operation(
    "flow.dispatch.tie_shape",
    "flow.tensor.clone",
    "hal.tensor.export",
    "iree_encoding.set_encoding",
    "iree_encoding.unset_encoding",
    "iree_gpu.buffer_resource_cast",
    "iree_tensor_ext.compute_barrier.*",
    "iree_vector_ext.to_layout",
)
def unchanged(op: Op, build: Translator, value: Datum, *_: Value) -> Datum:
    return value


operation("iree_codegen.swizzle_hint", on_tensors=True)(unchanged)


@operation("bufferization.dealloc_tensor")
def deallocate(op: Op, build: Translator, _: View) -> None:
    """Changes nothing that a kernel can see."""


@operation("hal.tensor.import")
def import_tensor(op: Op, build: Translator, view: View, *_: Datum) -> View:
    if any(op.segments()[2:3]) or op.attributes["target_encoding"] != op.result.type:
        raise op.error("an offset, or a change of type, is not modelled")
    return tensor.cast(op, build, view)


@operation("hal.buffer_view.dim")
def buffer_view_dimension(op: Op, build: Translator, view: View) -> Value:
    return view.sizes[op.attributes["index"]]


@operation("flow.dispatch.region")
def dispatch_region(op: Op, build: Translator, *_: Value) -> list[Datum]:
    return build.inline(op.regions[0])


@operation("flow.dispatch.workgroups")
def dispatch_workgroups(op: Op, build: Translator, *_: Datum) -> list[View]:
    """The body takes the arguments, then each result that is not tied to one."""
    if any(inner.name.startswith("flow.dispatch.workgroup.") for inner in op.walk()):
        raise op.error("a body that is already divided among workgroups is not modelled")
    given, dynamic = map(build.each, op.segments()[1::2])
    ties, results = op.attributes.get("tied_operands") or [-1] * len(op.results), []
    for result, tie in zip(op.results, ties, strict=True):
        type = tensor_type(result)
        sizes, dynamic = storage.sizes_of(build, type, dynamic), dynamic[type.shape.count(None) :]
        if tie < 0:
            given.append(storage.new(build, type.element, sizes, name=result.name))
        else:
            given[tie] = storage.duplicate(build, given[tie])
        results.append(given[tie])
    build.inline(op.regions[0], given)
    return results
