"""Help for testing compilers and kernels with simgpu."""
