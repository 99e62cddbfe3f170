"""IREE's iree_linalg_ext dialect."""

from simgpu.frontends.mlir.structured import bodies
from simgpu.frontends.mlir.tensors import destinations
from simgpu.ops.registry import operation

operation("iree_linalg_ext.index")(bodies.loop_index)
operation("iree_linalg_ext.*", on_tensors=True)(destinations.update)
