"""The llvm dialect, and the parts of rocdl that deal in pointers and ids.

A struct or an array is decoded into a tuple, so it costs nothing at run time. A pointer is a `Pointer`; in a vector of
pointers, every one of its registers is a vector.
"""
