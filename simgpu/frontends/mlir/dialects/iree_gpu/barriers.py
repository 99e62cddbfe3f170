"""Barriers, of which some give the values that they guard."""

from simgpu.frontends.mlir.tensors import shapes, storage
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.barriers import meet
from simgpu.ir.core import Op
from simgpu.ir.types import TensorType
from simgpu.ops.registry import operation
from simgpu.program.values import Datum


@operation("iree_gpu.global_subgroup_barrier")
def global_subgroup_barrier(op: Op, build: Translator) -> None:
    meet(build)


@operation("iree_gpu.barrier_region")
def barrier_region(op: Op, build: Translator, *operands: Datum) -> list[Datum]:
    """Its tensors are the workgroup's, and all threads have filled them by its end."""
    shared = list(operands)
    for at, (value, view) in enumerate(zip(op.operands, operands)):
        if isinstance(value.type, TensorType) and storage.buffer_of(view) not in storage.ledger(build).workgroup:
            shared[at] = shapes.in_workgroup_memory(build, value.type, view.sizes)
            storage.assign(build, view, shared[at])
    build.emit("gpu.barrier", type=[])
    results = build.inline(op.regions[0], shared)
    build.emit("gpu.barrier", type=[])
    return results


@operation("iree_gpu.value_barrier")
def value_barrier(op: Op, build: Translator, *values: Datum) -> list[Datum]:
    build.emit("gpu.barrier", type=[])
    return list(values)
