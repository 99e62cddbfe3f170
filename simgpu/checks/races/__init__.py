"""Finds conflicting accesses that nothing orders, whichever order the waves happened to run in."""
