"""IREE's hal dialect: how a dispatch reaches its arguments and its place in the grid."""

from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.dialects.gpu import ids
from simgpu.frontends.mlir.hints import unchanged
from simgpu.frontends.mlir.tensors import shapes
from simgpu.frontends.mlir.tensors.bindings import memref_of
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.hardware.pointers import moved
from simgpu.ir.core import Op
from simgpu.ir.types import StridedLayout
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.values import Datum, Pointer

operation("hal.interface.workgroup.id")(ids.block_id)
operation("hal.interface.workgroup.size")(ids.block_size)
operation("hal.interface.workgroup.count")(ids.grid_size)
operation("hal.tensor.export")(unchanged)


@operation("hal.interface.binding.subspan")
def subspan(op: Op, build: Translator, *_: Value) -> View:
    """A type with an offset keeps the byte offset there, in elements, where later casts look for it."""
    given, sizes = map(build.each, op.segments())
    base, offset, type = (
        build.arguments[op.attributes["binding"]],
        given[0] if given else build[0],
        memref_of(op.result.type),
    )
    if type is None:
        raise op.error(f"{op.result.type} is not modelled")
    if isinstance(type.layout, StridedLayout) and type.layout.offset != 0:
        bits = indices.multiply(build, offset, 8)
        elements = indices.combine(build, Opcode.FLOOR_DIV, bits, views.stored_bits(type.element))
        return views.view_of(build, base, type, sizes)._replace(offset=elements)
    return views.view_of(build, moved(build, base, offset), type, sizes)


@operation("hal.interface.constant.load")
def push_constant(op: Op, build: Translator) -> Value:
    constants = [argument for argument in build.arguments if not isinstance(argument, Pointer)]
    word, type = constants[op.attributes["ordinal"]], op.result.type
    return indices.to_index(build, word, is_signed=False) if str(type) == "index" else build.repack(word, type)


@operation("hal.tensor.import")
def import_tensor(op: Op, build: Translator, view: View, *_: Datum) -> View:
    if any(op.segments()[2:3]) or op.attributes["target_encoding"] != op.result.type:
        raise op.error("an offset, or a change of type, is not modelled")
    return shapes.cast(op, build, view)


@operation("hal.tensor.barrier")
def tensor_barrier(op: Op, build: Translator, *values: Datum) -> list[Datum]:
    """The fence, which comes last, orders work on the host and changes no value."""
    return list(values[:-1])


@operation("hal.buffer_view.dim")
def buffer_view_dimension(op: Op, build: Translator, view: View) -> Value:
    if not 0 <= op.attributes["index"] < len(view.sizes):
        raise op.error(f"its buffer view has no dimension {op.attributes['index']}")
    return view.sizes[op.attributes["index"]]
