"""The checks that a launch runs by default. The engine itself checks bounds."""

from collections.abc import Iterator
from contextlib import contextmanager

from simgpu.checks.addresses.observer import Addresses
from simgpu.checks.addresses.rows import Rows
from simgpu.checks.assumptions import Assumptions
from simgpu.checks.convergence import Convergence
from simgpu.checks.hazards import note_hazards
from simgpu.checks.races.check import RaceCheck
from simgpu.checks.traps import excuse_aftermath
from simgpu.checks.undefined.observer import UndefinedValues
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Observer
from simgpu.errors import InputError


@contextmanager
def checked(launch: Launch) -> Iterator[list[Observer]]:
    """Gives the observers to run the launch with. Races are judged even if it ends early, as they may be why it did."""
    races = RaceCheck(launch)
    try:
        yield [*races.observers, Assumptions(), Addresses(), Rows(), Convergence(), UndefinedValues()]
    except InputError:
        races.finish()
        raise
    races.finish()
    conclude(launch)


def conclude(launch: Launch) -> None:
    """What follows from the blocks that have run, in either tier."""
    excuse_aftermath(launch)
    note_hazards(launch)
