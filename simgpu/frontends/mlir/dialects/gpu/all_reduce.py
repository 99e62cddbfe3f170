"""`gpu.all_reduce`, across a whole workgroup."""

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.combiners import combiner
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import ids
from simgpu.ir.core import Op
from simgpu.ir.types import MemRefType
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation
from simgpu.program.buffers import Space
from simgpu.program.opcodes import Compute
from simgpu.program.ssa import Value
from simgpu.program.types import FloatType, vector_of


@operation("gpu.all_reduce")
def all_reduce(op: Op, build: Translator, value: Value) -> Value:
    """As it is lowered: a balanced tree, nearest threads first, with barriers on both sides."""
    threads = build.workgroup.threads
    gathered = views.allocate(build, op.name, Space.LDS, MemRefType((threads,), value.type), scratch=True)
    views.write(build, gathered, [ids.flat_thread_id(build)], value)
    build.emit("gpu.barrier", type=[])
    everyone = views.read(build, gathered, [0], vector_of((threads,), value.type))
    build.emit("gpu.barrier", type=[])
    join = _join_of(op, build, value)

    def tree(values: Array) -> Array:
        while (size := values.shape[-1]) > 1:
            pairs = join(values[..., : size - 1 : 2], values[..., 1::2])
            values = np.concatenate([pairs, values[..., size - size % 2 :]], axis=-1)
        return values[..., 0]

    return build.reduce(tree, everyone, type=value.type)


def _join_of(op: Op, build: Translator, value: Value) -> Compute:
    if kinds := op.flags("op"):
        return combiner(build, kinds[0], value.type).on(value.type)
    if isinstance(value.type, FloatType):
        build.inexact(Level.ORDER_DEPENDENT)
    join = build.function(lambda *pair: build.inline(op.regions[0], pair)[0], value.type, value.type)
    # The body is written for scalars, so the pairs take the place of the lanes.
    return lambda left, right: join(left.reshape(-1, 1, 1), right.reshape(-1, 1, 1)).reshape(left.shape)
