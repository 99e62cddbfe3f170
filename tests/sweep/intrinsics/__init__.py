"""Runs each of LLVM's amdgcn intrinsics in IR, and as the machine code that the backend makes of it."""
