"""MLIR, and LLVM IR as its llvm and rocdl dialects."""
