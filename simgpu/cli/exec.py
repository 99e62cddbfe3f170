"""`simgpu exec`."""

import json
import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simgpu.cli.console import CANNOT_RUN, WRONG, say
from simgpu.errors import InputError
from simgpu.files import check_writable, replacing

if TYPE_CHECKING:
    from simgpu.drivers.summary import Summary

STOPS_AT_THE_COMMAND = {"allow_interspersed_args": False}  # what follows its name is the command's own
_VERDICTS = {"right": (0, "green"), "wrong": (WRONG, "red"), "not run": (CANNOT_RUN, "red")}


class Level(StrEnum):
    MACHINE = "machine"
    LLVM = "llvm"


def exec(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The program, with its arguments.")],
    target: Annotated[str, typer.Option(help="A chip or product, such as gfx942 or MI300X.")],
    no_check: Annotated[bool, typer.Option("--no-check", help="Check only the bounds of accesses.")] = False,
    threads: Annotated[int | None, typer.Option(min=1, help="Host threads; by default one per core.")] = None,
    traces: Annotated[str | None, typer.Option(metavar="DIR", help="Keep each failing launch there.")] = None,
    json_path: Annotated[str | None, typer.Option("--json", metavar="PATH", help="Write the summary there.")] = None,
    suppress: Annotated[str | None, typer.Option(metavar="FILE", help="Waive the findings that it lists.")] = None,
    level: Annotated[Level, typer.Option(help="What to run of Triton's kernels.")] = Level.MACHINE,
) -> None:
    """Run a program with simgpu as its GPU, and check every launch."""
    from simgpu.drivers.command import run_command
    from simgpu.drivers.options import read_rules
    from simgpu.machine.targets import find_target

    chip = find_target(target)
    if json_path is not None:
        check_writable(json_path)
    status, summary = run_command(
        command,
        target=chip.sku.name if chip.sku else chip.name,
        check=not no_check,
        threads=threads,
        traces=None if traces is None else _folder(traces),
        suppress="" if suppress is None else read_rules(suppress),
        level=level.value,
    )
    own_status, color = _VERDICTS[summary.verdict]
    *lines, conclusion = summary.lines()
    say("\n".join(lines), err=True)
    if summary.options.traces:
        _write_index(summary.options.traces, command, summary)
    say(conclusion, color=color, err=True)
    if json_path is not None:
        with replacing(json_path) as file:
            file.write(json.dumps({"command": command, "status": status} | summary.as_json(), indent=2).encode())
    raise typer.Exit(status or own_status)


def _write_index(folder: str, command: list[str], summary: "Summary") -> None:
    """The verdict stands, whatever comes of this."""
    from simgpu.drivers.index import write_index

    try:
        say(f"The launches and findings are listed in {write_index(Path(folder), command, summary)}", err=True)
    except (OSError, InputError) as error:
        say(f"The index page could not be written: {error}", color="yellow", err=True)


def _folder(path: str) -> str:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot keep traces there: {error.strerror}", file=path) from None
    return os.path.abspath(path)
