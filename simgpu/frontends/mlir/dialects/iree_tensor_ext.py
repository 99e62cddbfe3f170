"""IREE's iree_tensor_ext dialect."""

from simgpu.frontends.mlir.dialects import tensor
from simgpu.frontends.mlir.hints import unchanged
from simgpu.frontends.mlir.tensors import bindings
from simgpu.ops.registry import operation

operation("iree_tensor_ext.dispatch.tensor.load")(bindings.load_slice)
operation("iree_tensor_ext.dispatch.tensor.store")(bindings.store)
operation("iree_tensor_ext.dispatch.workload.ordinal", "iree_tensor_ext.compute_barrier.*")(unchanged)
operation("iree_tensor_ext.bitcast")(tensor.bitcast)
