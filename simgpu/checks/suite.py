"""The checks that a launch runs by default."""

from simgpu.engine.observer import Observer


def observers() -> list[Observer]:
    """Fresh ones, for one launch."""
    return []
