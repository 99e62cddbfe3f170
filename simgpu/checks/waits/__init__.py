"""The wait model: which of a wave's memory accesses are complete, and which may still be in flight."""
