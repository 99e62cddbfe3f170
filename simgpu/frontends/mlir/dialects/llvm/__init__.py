"""The llvm dialect.

A struct or an array becomes a tuple, so it costs nothing at run time. A pointer is a `Pointer`; in a vector of
pointers, every one of its values is a vector.
"""
