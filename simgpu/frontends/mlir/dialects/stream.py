"""IREE's stream dialect."""

from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.dialects.gpu import ids
from simgpu.frontends.mlir.tensors.bindings import memref_of
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.values import Pointer

operation("stream.dispatch.workgroup.id")(ids.block_id)
operation("stream.dispatch.workgroup.count")(ids.grid_size)


@operation("stream.binding.subspan")
def subspan(op: Op, build: Translator, binding: Pointer, offset: Value, *sizes: Value) -> View:
    type = memref_of(op.result.type)
    if type is None:
        raise op.error(f"{op.result.type} is not modelled")
    return views.view_of(build, binding._replace(offset=offset), type, sizes)
