"""Machine instructions inside a program that another front end builds: inline assembly, and intrinsics."""
