"""The rocdl dialect. It also stands for LLVM IR's `llvm.amdgcn.*` intrinsics, under the same names."""
