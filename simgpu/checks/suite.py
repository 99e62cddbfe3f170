"""The checks that a launch runs by default. The engine itself checks bounds."""

from collections.abc import Callable
from typing import TypeVar

from simgpu.checks.addresses.observer import Addresses
from simgpu.checks.addresses.rows import Rows
from simgpu.checks.assumptions import Assumptions
from simgpu.checks.convergence import Convergence
from simgpu.checks.races.observer import Races
from simgpu.checks.races.screen import Contested, Screen
from simgpu.checks.undefined.observer import UndefinedValues
from simgpu.engine.observer import Observer
from simgpu.program.buffers import Space

Result = TypeVar("Result")


def checked(launch: Callable[[list[Observer]], Result]) -> Result:
    """Calls `launch` with the checks; and once more, from the start, if waves turn out to share global memory."""
    screen = Screen()
    try:
        return launch([screen, Assumptions(), Addresses(), Rows(), Convergence(), UndefinedValues(), Races(Space.LDS)])
    except Contested:
        screen.undo()
    del screen
    return launch(
        [Assumptions(), Addresses(), Rows(), Convergence(), UndefinedValues(), Races(Space.LDS, Space.GLOBAL)]
    )
