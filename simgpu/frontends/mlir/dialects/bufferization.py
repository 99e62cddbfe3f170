"""The bufferization dialect."""

from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.tensors import bindings, storage
from simgpu.frontends.mlir.tensors.shapes import in_workgroup_memory
from simgpu.frontends.mlir.tensors.storage import tensor_type
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.buffers import Space
from simgpu.program.values import Datum

operation("bufferization.to_tensor")(bindings.load)


@operation("bufferization.to_buffer", "bufferization.to_memref")
def to_buffer(op: Op, build: Translator, view: View) -> View:
    return view if "read_only" in op.attributes else storage.duplicate(build, view, packed=True)


@operation("bufferization.alloc_tensor")
def allocate(op: Op, build: Translator, *operands: Datum) -> View:
    type, original = tensor_type(op.result), next((each for each in operands if isinstance(each, View)), None)
    sizes = original.sizes if original else storage.sizes_of(build, type, operands)
    if views.space_of(op.attributes.get("memory_space")) is not Space.LDS:
        return original or storage.empty(build, type.element, sizes)
    view = in_workgroup_memory(build, type, sizes)
    if original:
        storage.assign(build, original, view)
    return view


@operation("bufferization.materialize_in_destination")
def materialize(op: Op, build: Translator, source: View, destination: View) -> View | None:
    result = storage.updatable(op, build, 1, overwritten=True) if op.results else destination
    storage.assign(build, source, result)
    return result if op.results else None


@operation("bufferization.dealloc_tensor")
def deallocate(op: Op, build: Translator, _: View) -> None:
    """Changes nothing that a kernel can see."""
