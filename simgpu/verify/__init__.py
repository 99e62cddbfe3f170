"""Judges every stage of a compilation against a NumPy evaluation of its source, and names the first wrong pass."""
