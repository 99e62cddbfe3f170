"""Reads LLVM IR as operations of the llvm and rocdl dialects."""

from simgpu.ir.llvm.module import looks_like_llvm, read_llvm

__all__ = ["looks_like_llvm", "read_llvm"]
