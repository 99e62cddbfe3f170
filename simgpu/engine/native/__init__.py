"""The native tier: runs a program as host machine code, without the GIL.

`blocks` and `steps` lower a program to instructions on `planes`. `assembly` gives the planes their places, and strings
the instructions into threaded code. Each instruction calls one of the `routines`, which LLVM compiles once for all
programs. `runner` runs that code. It explains nothing: at any fault it leaves the launch to the interpreter.
"""
