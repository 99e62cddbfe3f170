"""What lets whole programs use simgpu as their GPU: `simgpu exec`, and a driver for each kind of program."""
