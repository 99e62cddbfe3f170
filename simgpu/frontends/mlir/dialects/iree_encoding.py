"""IREE's encodings. They change no element of a tensor until they are given a layout."""

from simgpu.frontends.mlir.hints import unchanged
from simgpu.ops.registry import operation

operation("iree_encoding.set_encoding", "iree_encoding.unset_encoding")(unchanged)
