"""Observers that find the faults that hardware hides."""
