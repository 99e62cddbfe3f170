"""A stand-in for HIP's runtime library. The library in the program only forwards each call to a server in Python."""
