"""Notes on accesses that are within their buffers, or that the hardware drops, and that still look mistaken."""
