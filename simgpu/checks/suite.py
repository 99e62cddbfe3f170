"""The checks that a launch runs by default. The engine itself checks bounds."""

from simgpu.checks.convergence import Convergence
from simgpu.checks.promises import Promises
from simgpu.checks.races.observer import Races
from simgpu.checks.undefined.observer import UndefinedValues
from simgpu.engine.observer import Observer


def observers() -> list[Observer]:
    """Fresh ones, for one launch."""
    return [Promises(), Convergence(), UndefinedValues(), Races()]
