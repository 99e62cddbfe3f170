"""From ROCDL among other dialects to the LLVM dialect, to LLVM IR, and to machine code."""
