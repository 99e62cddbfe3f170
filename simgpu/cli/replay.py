"""`simgpu replay`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from simgpu.cli.console import WRONG, say
from simgpu.cli.interrupts import prompt_interrupts
from simgpu.cli.options import id_list
from simgpu.files import check_writable


@prompt_interrupts()
def replay(
    folder: Annotated[Path, typer.Argument(help="A launch that `simgpu exec --traces` has kept.")],
    only_workgroups: Annotated[str | None, typer.Option(metavar="IDS", help="Flat ids, such as 0,5,8-11.")] = None,
    trace: Annotated[str | None, typer.Option(metavar="PATH", help="Record a trace there.")] = None,
) -> None:
    """Run a program's failing launch again, alone."""
    from simgpu.drivers.snapshots import restore
    from simgpu.drivers.wording import finding_lines, finding_record

    if trace is not None:
        check_writable(trace)
    snapshot, workgroups = restore(folder), id_list(only_workgroups, "--only-workgroups")
    settings = replace(snapshot.settings, only_workgroups=workgroups, replayable=trace is not None)
    outcome = snapshot.executable.execute(snapshot.arguments, settings)
    if outcome.replay and trace is not None:
        replace(outcome.replay, name=snapshot.name).record(trace, command=["simgpu", "replay", str(folder)])
    if printed := str(outcome.launch.printed):
        say(printed.removesuffix("\n"))
    for finding in outcome.notes + outcome.findings:
        record = finding_record(finding, snapshot.executable.source)
        say("\n".join(finding_lines(record, snapshot.title, note=finding in outcome.notes)))
    if outcome.findings:
        raise typer.Exit(WRONG)
    say("No faults found.", color="green")
