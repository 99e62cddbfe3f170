"""IREE's operations on vectors that are short for one on tensors."""

from simgpu.engine.decoder import Code
from simgpu.engine.values import Register
from simgpu.ir.core import Op
from simgpu.ir.types import VectorType
from simgpu.ops.linalg import ordering, tiles
from simgpu.ops.registry import operation
from simgpu.ops.tensors import storage
from simgpu.ops.views import View


@operation("iree_vector_ext.arg_compare")
def arg_compare(op: Op, code: Code, *operands: Register) -> list[Register]:
    vectors = [
        _in_memory(code, each) for each, value in zip(operands, op.operands) if isinstance(value.type, VectorType)
    ]
    ordering.arg_compare(op, code, *vectors, *operands[len(vectors) :])
    return [tiles.read_whole(code, view) for view in vectors[-2:]]


def _in_memory(code: Code, vector: Register) -> View:
    view = storage.new(code, vector.element, vector.shape)
    tiles.write_whole(code, view, vector)
    return view
