"""Loads, stores and copies."""

from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.flags import alignment_of
from simgpu.frontends.mlir.structured import tiles
from simgpu.frontends.mlir.structured.copies import is_onto_itself
from simgpu.frontends.mlir.structured.nests import loop_sizes
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value


@operation("memref.load")
def load(op: Op, build: Translator, view: View, *position: Value) -> Value:
    return views.read(build, view, position, op.result.type, alignment=alignment_of(op))


@operation("memref.store")
def store(op: Op, build: Translator, value: Value, view: View, *position: Value) -> None:
    views.write(build, view, position, value, alignment=alignment_of(op))


@operation("memref.copy")
def copy(op: Op, build: Translator, source: View, destination: View) -> None:
    loop_sizes(op, [source, destination], [tiles.identity(len(source.sizes))] * 2)
    if not is_onto_itself(op, build):
        tiles.copy(build, source, destination)
