"""The routines that instructions call, written in `numerics.simd`."""
