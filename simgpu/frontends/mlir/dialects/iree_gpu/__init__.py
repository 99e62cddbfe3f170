"""IREE's iree_gpu dialect."""
