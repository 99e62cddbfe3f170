"""Atomic updates."""

from simgpu.fidelity import Level
from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.combiners import atomic_update, kind_named
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.core import Op
from simgpu.ir.mlir import atomic_kinds
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import FloatType, element_of


@operation("memref.atomic_rmw")
def atomic(op: Op, build: Translator, value: Value, view: View, *position: Value) -> Value:
    if isinstance(op.attributes["kind"], atomic_kinds.Assumed):
        build.inexact(Level.ASSUMED)
    pointer, subscripts = views.pointer_to(build, view, position), views.subscripts(build, view, position, value.type)
    return atomic_update(build, pointer, kind_named(op.attributes["kind"]), value, subscripts=subscripts)


@operation("memref.generic_atomic_rmw")
def generic_atomic(op: Op, build: Translator, view: View, *position: Value) -> Value:
    *body, result = op.body.ops
    defined = {*op.body.arguments, *(value for inner in body for value in inner.results)}
    captured = list({value: None for inner in op.body.ops for value in inner.operands if value not in defined})
    outside = build.each(captured)

    def update(old: Value, _: Value, *inputs: Value) -> Value:
        build.bind([*op.body.arguments, *captured], [old, *inputs])
        build.translate(body)
        return build[result.operands[0]]

    type = op.result.type
    combine = build.function(update, type, type, *(value.type for value in captured))
    build.bind(captured, outside)
    if isinstance(element_of(type), FloatType):
        build.inexact(Level.ORDER_DEPENDENT)
    return build.atomic(views.pointer_to(build, view, position), combine, build.zeros(type), *outside)
