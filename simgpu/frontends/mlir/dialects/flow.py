"""IREE's flow dialect."""

from simgpu.frontends.mlir.dialects import tensor
from simgpu.frontends.mlir.hints import unchanged
from simgpu.frontends.mlir.tensors import bindings, shapes, storage
from simgpu.frontends.mlir.tensors.storage import tensor_type
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.values import Datum

operation("flow.dispatch.tensor.load")(bindings.load_slice)
operation("flow.dispatch.tensor.store")(bindings.store)
operation("flow.tensor.empty", "flow.tensor.alloca")(tensor.empty)
operation("flow.tensor.tie_shape")(shapes.cast)
operation("flow.tensor.bitcast", "flow.tensor.reshape")(tensor.bitcast)
operation("flow.tensor.splat")(tensor.splat)
operation("flow.dispatch.tie_shape", "flow.tensor.clone")(unchanged)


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
