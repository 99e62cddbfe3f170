"""Loads straight into LDS, transposing loads and prefetches."""

from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.hardware.lds import load_to_lds, transpose_from_global, transpose_from_lds
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.packing import byte_size
from simgpu.program.ssa import Value
from simgpu.program.values import Datum


@operation("amdgpu.gather_to_lds")
def gather_to_lds(op: Op, build: Translator, *_: Datum) -> None:
    (source,), source_position, (destination,), position = map(build.each, op.segments())
    load_to_lds(
        build,
        views.pointer_to(build, source, source_position),
        views.pointer_to(build, destination._replace(swizzle=None), position),
        byte_size(op.attributes["transferType"]),
        asynchronous=bool(op.attributes.get("async")),
    )


@operation("amdgpu.transpose_load")
def transpose_load(op: Op, build: Translator, view: View, *position: Value) -> Value:
    return transpose_from_lds(build, views.pointer_to(build, view, position), op.result.type)


@operation("amdgpu.global_transpose_load")
def global_transpose_load(op: Op, build: Translator, view: View, *position: Value) -> Value:
    return transpose_from_global(build, views.pointer_to(build, view, position), op.result.type)


@operation("amdgpu.global_prefetch")
def prefetch(op: Op, build: Translator, *_: Datum) -> None:
    """Changes nothing that a kernel can see."""
