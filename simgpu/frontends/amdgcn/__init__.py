"""AMDGCN machine code, as text or as a binary, translated to steps."""
