"""IREE's iree_codegen dialect."""

from simgpu.frontends.mlir.dialects.memref import shapes
from simgpu.frontends.mlir.hints import unchanged
from simgpu.frontends.mlir.inner_tiled import undistributed
from simgpu.frontends.mlir.inner_tiled.distributed import on_lanes
from simgpu.frontends.mlir.row_swizzles import swizzled
from simgpu.frontends.mlir.structured.tiles import read_whole, write_whole
from simgpu.frontends.mlir.tensors import bindings, destinations
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.values import Datum

operation("iree_codegen.load_from_buffer", "iree_codegen.load_from_memref")(bindings.load)
operation("iree_codegen.store_to_buffer", "iree_codegen.store_to_memref")(bindings.store)
operation("iree_codegen.extract_strided_metadata")(shapes.metadata)
operation("iree_codegen.index_hint", "iree_codegen.fusion_barrier")(unchanged)
operation("iree_codegen.swizzle_hint", on_tensors=True)(unchanged)
operation("iree_codegen.inner_tiled", on_tensors=True)(destinations.update)


@operation("iree_codegen.inner_tiled")
def inner_tiled(op: Op, build: Translator, *operands: Datum) -> Value | None:
    """On vectors it gives the new accumulator. On memrefs, and so on tensors, it updates it."""
    distributed = undistributed.is_distributed(op)
    if isinstance(operands[-1], Value):
        return (on_lanes if distributed else undistributed.on_tiles)(op, build, *operands)
    if distributed:
        write_whole(build, operands[-1], on_lanes(op, build, *(read_whole(build, view) for view in operands)))
    else:
        undistributed.on_views(op, build, *operands)
    return None


@operation("iree_codegen.swizzle_hint")
def swizzle_hint(op: Op, build: Translator, view: View) -> View:
    """Not ignorable: a load straight into LDS bypasses it, having been given swizzled source indices instead."""
    return swizzled(op, view, op.attributes["swizzle"])


@operation("iree_codegen.workgroup_count_hint")
def workgroup_count_hint(op: Op, build: Translator, *_: Value) -> None:
    """The launch has read it already."""


@operation("iree_codegen.ukernel.generic", "iree_codegen.null_pointer")
def microkernel(op: Op, build: Translator, *_: Datum) -> None:
    raise op.error("this kernel calls a microkernel in bitcode, which IREE links in later: run its optimized .ll")
