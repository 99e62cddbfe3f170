"""IREE's tiles of matrix instructions: `iree_codegen.inner_tiled`, which older releases call `iree_gpu.multi_mma`."""
