"""The driver for Python programs: Triton's launcher, and the device "cuda" in torch."""
