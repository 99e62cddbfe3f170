"""What a wave computes together."""

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.dialects import iree_codegen
from simgpu.frontends.mlir.dialects.gpu.subgroups import cluster_of
from simgpu.frontends.mlir.tensors import destinations
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import lanes
from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import FloatType

operation("iree_gpu.multi_mma")(iree_codegen.inner_tiled)
operation("iree_gpu.multi_mma", on_tensors=True)(destinations.update)


@operation("iree_gpu.subgroup_scan")
def scan(op: Op, build: Translator, value: Value, identity: Value | None = None) -> list[Value]:
    """Each lane takes in those 1, 2, 4, ... places before it. The second result is the cluster's total."""
    size, stride = cluster_of(op, build)
    lane = np.arange(build.wave)
    place = lane // stride % size

    def from_place(value: Value, wanted: Array | int) -> Value:
        return lanes.read_lanes(build, value, lanes.pattern(build, lane + (np.maximum(wanted, 0) - place) * stride))

    if isinstance(value.type, FloatType):
        build.inexact(Level.ORDER_DEPENDENT)
    for distance in (1 << level for level in range(size.bit_length() - 1)):
        (combined,) = build.inline(op.regions[0], [from_place(value, place - distance), value])
        value = lanes.only_in(build, place >= distance, combined, value)
    total = from_place(value, size - 1)
    if "inclusive" in op.attributes:
        return [value, total]
    if identity is None:
        raise op.error("an exclusive scan needs an identity")
    return [lanes.only_in(build, place > 0, from_place(value, place - 1), identity), total]
