"""Gathers the commands, and turns errors into messages and exit statuses."""

import atexit
import gc
import io
import sys
import traceback
from typing import Annotated

import typer

from simgpu.cli import trace
from simgpu.cli.bisect import bisect
from simgpu.cli.compile import compile
from simgpu.cli.console import CANNOT_RUN, say
from simgpu.cli.disassemble import disassemble
from simgpu.cli.exec import STOPS_AT_THE_COMMAND, exec
from simgpu.cli.layout import layout
from simgpu.cli.opt import opt
from simgpu.cli.replay import replay
from simgpu.cli.run import run
from simgpu.cli.targets import targets
from simgpu.cli.verify import PASSES_FLAGS_THROUGH, verify
from simgpu.errors import InputError, InternalError

app = typer.Typer(
    help="A bit-exact AMD GPU instruction simulator. Exit status: 0 right, 1 the kernel is wrong, 2 could not run.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run)
app.command(context_settings=STOPS_AT_THE_COMMAND)(exec)
app.command()(replay)
app.command(context_settings=PASSES_FLAGS_THROUGH)(verify)
app.command()(bisect)
app.add_typer(trace.app, name="trace")
app.command()(compile)
app.command()(opt)
app.command()(disassemble)
app.command()(layout)
app.command()(targets)


def _say_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"simgpu {version('simgpu')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_say_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    # Imports and decoding make many objects and little garbage; searching them was a fifth of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may be in a script that the terminal lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="simgpu")
    except InputError as error:
        say(f"error: {error}", color="red", err=True)
        sys.exit(CANNOT_RUN)
    except MemoryError:
        say("error: there is not enough memory", color="red", err=True)
        sys.exit(CANNOT_RUN)
    except Exception as error:  # Python's own exit status, 1, would accuse the kernel
        bug = error if isinstance(error, InternalError) else InternalError(repr(error))
        say(f"{traceback.format_exc()}error: {bug}", err=True)
        raise SystemExit(CANNOT_RUN) from error
