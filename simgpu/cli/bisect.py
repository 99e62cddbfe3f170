"""`simgpu bisect`."""

from functools import partial
from typing import Annotated

import typer

from simgpu.cli.console import Json, errors_as_json, say_json
from simgpu.cli.options import Arguments, Entry, TargetName, sizes
from simgpu.cli.progress import explaining_compilation, progress_bar
from simgpu.cli.verify import Jobs, Seed, exit_for, print_report


def bisect(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="A log of --mlir-print-ir-after-all (- is stdin), a dump folder, or the stages of a kernel in order.",
        ),
    ],
    target: TargetName = None,
    entry: Entry = None,
    arg: Arguments = None,
    grid: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="Workgroups, if the file does not say.")] = None,
    block: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="Threads in a workgroup, likewise.")] = None,
    wave: Annotated[int | None, typer.Option(help="Lanes in a wave, likewise.")] = None,
    shared_bytes: Annotated[int, typer.Option(help="Dynamic LDS for each workgroup, likewise.")] = 0,
    seed: Seed = 0,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Name the first pass or stage that breaks a kernel."""
    from simgpu.cli.arrays import arguments_from
    from simgpu.runtime.executable import Settings
    from simgpu.verify.files import bisect_paths
    from simgpu.verify.report import Report

    with errors_as_json(json), explaining_compilation(), progress_bar("stages") as advance:
        launch = sizes(grid, "--grid"), sizes(block, "--block"), wave, shared_bytes
        settings = Settings(*launch, threads=jobs, progress=advance)
        arguments = partial(arguments_from, arg) if arg else None
        report = Report(" ".join(files), *bisect_paths(files, target, entry, arguments, seed, settings, len(arg or ())))
    if json:
        say_json(report.as_json())
    else:
        print_report(report)
    exit_for([report])
