"""This process's part in the run. A program that launches nothing never imports the simulator."""

import os
import sys
from functools import cache
from typing import TYPE_CHECKING

from simgpu.drivers import records
from simgpu.drivers.options import Options
from simgpu.errors import InputError
from simgpu.machine.targets import Target, find_target

if TYPE_CHECKING:
    from simgpu.drivers.launcher import Launcher

TIMES_MEAN_NOTHING = (
    "Times from do_bench and events mean nothing here. Autotuning checks every configuration, and takes the first."
)
_LIBRARIES = "simgpu", "triton", "torch", "contextlib"


@cache
def options() -> Options:
    return Options.inherited()


@cache
def target() -> Target:
    return find_target(options().target)


@cache
def launcher() -> "Launcher":
    from simgpu.drivers.launcher import Launcher

    return Launcher(options(), caller=_caller)


@cache
def remark(text: str) -> None:
    records.append(options().folder, "remark", process=os.getpid(), text=text)


def report_misfit(text: str) -> None:
    """At once, since the program will now find no GPU, and may skip its work or do it on the host."""
    records.append(options().folder, "misfit", process=os.getpid(), text=text)
    print(text, file=sys.stderr, flush=True)


def refusal(cause: str) -> InputError:
    """For the caller to raise. The run fails even if the program catches it."""
    error = InputError(cause)
    launcher().refuse(error)
    return error


def _caller() -> str | None:
    frame = sys._getframe()
    while frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        if frame.f_back is None:
            return None
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
