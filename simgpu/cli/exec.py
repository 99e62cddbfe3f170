"""`simgpu exec`."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from simgpu.cli.console import CANNOT_RUN, WRONG, say
from simgpu.files import check_writable, replacing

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
    from simgpu.drivers.options import read_rules, traces_folder
    from simgpu.machine.targets import find_target

    chip = find_target(target)
    if json_path is not None:
        check_writable(json_path)
    status, summary = run_command(
        command,
        target=chip.sku.name if chip.sku else chip.name,
        check=not no_check,
        threads=threads,
        traces=None if traces is None else traces_folder(traces),
        suppress="" if suppress is None else read_rules(suppress),
        level=level.value,
    )
    own_status, color = _VERDICTS[summary.verdict]
    *lines, conclusion = summary.lines()
    say("\n".join(lines), err=True)
    if summary.options.traces:
        from simgpu.drivers.index import leave_index

        say(leave_index(summary.options.traces, command, summary), err=True)
    say(conclusion, color=color, err=True)
    if json_path is not None:
        with replacing(json_path) as file:
            file.write(json.dumps({"command": command, "status": status} | summary.as_json(), indent=2).encode())
    raise typer.Exit(status or own_status)
