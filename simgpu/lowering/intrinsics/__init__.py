"""The passes that choose the chip's own instructions, and that write out what LLVM has no operation for."""
