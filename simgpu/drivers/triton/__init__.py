"""The driver for Python programs: Triton's launcher, and the device "cuda" in a CPU build of torch."""
