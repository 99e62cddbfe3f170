"""Loads, stores and atomics. `accesses` says what each moves, and the other files where."""
