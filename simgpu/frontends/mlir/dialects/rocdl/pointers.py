"""Which memory a flat pointer leads to."""

import numpy as np

from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation
from simgpu.program.buffers import Space
from simgpu.program.ssa import Value
from simgpu.program.types import I1
from simgpu.program.values import Pointer


@operation("rocdl.addrspacecast.nonnull")
def cast_space(op: Op, build: Translator, pointer: Pointer) -> Pointer:
    return pointer


@operation("rocdl.is.shared", "rocdl.is.private")
def is_in_space(op: Op, build: Translator, pointer: Pointer) -> Value:
    space, buffers = Space.LDS if op.name == "rocdl.is.shared" else Space.PRIVATE, build.buffers

    def compute(ids: Array) -> Array:
        return np.isin(
            ids, [buffer.id for buffer in buffers if (Space.PRIVATE if buffer.scratch else buffer.space) is space]
        )

    return build.elementwise(compute, pointer.buffer, type=I1)
