"""Reads LLVM IR as operations of the llvm and rocdl dialects."""

from simgpu.ir.llvm.module import ASSUMED_WAVE, looks_like_llvm, read_llvm

__all__ = ["ASSUMED_WAVE", "looks_like_llvm", "read_llvm"]
