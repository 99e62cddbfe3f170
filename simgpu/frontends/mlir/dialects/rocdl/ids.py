"""Where a thread is in its launch."""

from simgpu.frontends.mlir.assumptions import ranges_of
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import INDEX

AXES = "xyz"
_AS_GPU = {
    "workitem.id": "gpu.thread_id",
    "workgroup.id": "gpu.block_id",
    "workgroup.dim": "gpu.block_dim",
    "grid.dim": "gpu.grid_dim",
}


@operation(*(f"rocdl.{stem}.{axis}" for stem in _AS_GPU for axis in AXES))
def position(op: Op, build: Translator) -> Value:
    stem, _, axis = op.name.removeprefix("rocdl.").rpartition(".")
    ends = [end for _, end in ranges_of(op.attributes)] if stem.endswith("id") else []
    promise = {"upper_bound": max(ends)} if ends and min(ends) > 0 else {}
    index = build.emit(_AS_GPU[stem], type=INDEX, dimension=AXES.index(axis), **promise)
    return indices.resize(build, index, op.result.type)


@operation("rocdl.wavefrontsize")
def wave_size(op: Op, build: Translator) -> Value:
    return build.constant(build.wave, op.result.type)


@operation("rocdl.wave.id")
def wave_id(op: Op, build: Translator) -> Value:
    build.target.require("wave_id")
    return indices.resize(build, build.emit("gpu.subgroup_id", type=INDEX), op.result.type)
