"""A launch: its arguments and sizes, the cache of programs, and replay."""
