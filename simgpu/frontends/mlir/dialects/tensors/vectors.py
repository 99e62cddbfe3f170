"""IREE's operations on vectors that are short for one on tensors."""

from simgpu.frontends.mlir.dialects.linalg import ordering, tiles
from simgpu.frontends.mlir.dialects.tensors import storage
from simgpu.frontends.mlir.dialects.views import View
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import VectorType


@operation("iree_vector_ext.arg_compare")
def arg_compare(op: Op, build: Translator, *operands: Value) -> list[Value]:
    vectors = [
        _in_memory(build, each) for each, value in zip(operands, op.operands) if isinstance(value.type, VectorType)
    ]
    ordering.arg_compare(op, build, *vectors, *operands[len(vectors) :])
    return [tiles.read_whole(build, view) for view in vectors[-2:]]


def _in_memory(build: Translator, vector: Value) -> View:
    view = storage.new(build, vector.element, vector.shape)
    tiles.write_whole(build, view, vector)
    return view
