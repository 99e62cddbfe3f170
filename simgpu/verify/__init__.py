"""Judging results: the NumPy reference, comparison and bisection."""
