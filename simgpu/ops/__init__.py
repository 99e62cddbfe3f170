"""Where a program registers the meaning of an MLIR operation. simgpu's own are in `frontends.mlir.dialects`."""
