"""The routines and formulas of the native checks."""
