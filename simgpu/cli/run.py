"""`simgpu run`."""

from typing import Annotated

import typer

from simgpu.cli.console import WRONG, Json, errors_as_json, say, say_json
from simgpu.cli.interrupts import prompt_interrupts
from simgpu.cli.options import Arguments, Entry, TargetName, id_list, sizes
from simgpu.cli.progress import explaining_compilation, progress_bar
from simgpu.files import check_writable


@prompt_interrupts()
def run(
    file: Annotated[str, typer.Argument(help="MLIR, LLVM IR, a pass log or machine code; - for standard input.")],
    target: TargetName = None,
    entry: Entry = None,
    stage: Annotated[str | None, typer.Option(help="The dump of a log to run, by pass name or number.")] = None,
    arg: Arguments = None,
    grid: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="Workgroups, if not as the file says.")] = None,
    block: Annotated[str | None, typer.Option(metavar="X,Y,Z", help="Threads in a workgroup, likewise.")] = None,
    wave: Annotated[int | None, typer.Option(help="Lanes in a wave, likewise.")] = None,
    shared_bytes: Annotated[int, typer.Option(help="Dynamic LDS for each workgroup.")] = 0,
    only_workgroups: Annotated[
        list[str] | None, typer.Option(metavar="IDS", help="Flat ids, such as 0,5,8-11.")
    ] = None,
    threads: Annotated[int | None, typer.Option(help="Host threads; by default one per core.")] = None,
    no_check: Annotated[bool, typer.Option("--no-check", help="Check only the bounds of accesses.")] = False,
    suppress: Annotated[str | None, typer.Option(metavar="FILE", help="Waive the findings that it lists.")] = None,
    trace: Annotated[str | None, typer.Option(metavar="PATH", help="Record a trace there.")] = None,
    save: Annotated[list[str] | None, typer.Option(metavar="I=FILE", help="Save argument I as .npy or .bin.")] = None,
    expect: Annotated[list[str] | None, typer.Option(metavar="I=FILE", help="Compare argument I with it.")] = None,
    rtol: Annotated[float, typer.Option(min=0, help="Relative tolerance of --expect.")] = 0,
    atol: Annotated[float, typer.Option(min=0, help="Absolute tolerance of --expect.")] = 0,
    json: Json = False,
) -> None:
    """Launch a kernel, and check what it does."""
    from simgpu.cli.arrays import arguments_from
    from simgpu.cli.footprint import Footprint
    from simgpu.cli.outputs import Outputs
    from simgpu.cli.run_report import RunReport
    from simgpu.ir.source import read_text
    from simgpu.runtime.executable import Settings
    from simgpu.runtime.loading import executable_at
    from simgpu.runtime.suppression import rules_in

    with errors_as_json(json), explaining_compilation():
        workgroups = id_list(",".join(only_workgroups) if only_workgroups else None, "--only-workgroups")
        if trace is not None:
            check_writable(trace)
        rules = [] if suppress is None else rules_in(read_text(suppress), suppress)
        launch_sizes = sizes(grid, "--grid"), sizes(block, "--block"), wave, shared_bytes, workgroups
        executable = executable_at(file, target, entry, stage)
        with executable.source.named_in_errors():
            arguments = arguments_from(arg or [], executable.parameters)
        outputs = Outputs(executable, arguments, save or [], expect or [])
        with progress_bar("workgroups") as advance:
            footprint = Footprint() if expect and workgroups else None
            observers = [footprint] if footprint else []
            settings = Settings(
                *launch_sizes,
                threads,
                not no_check,
                bool(trace),
                suppress=rules,
                note_unwritten=True,
                progress=advance,
                observers=observers,
            )
            diagnoser = None
            if expect and not workgroups:
                from simgpu.cli.mismatch import Diagnoser

                diagnoser = Diagnoser(executable, arguments, settings)
            outcome = executable.execute(arguments, settings)
        outputs.add_results(outcome.results)
        outputs.save()
        expectations = outputs.compare(rtol, atol, footprint)
        report = RunReport(executable, outcome, outputs.written(outcome), expectations, not no_check, made_up=not arg)
        if diagnoser:
            report.patterns, report.judgement = diagnoser.diagnose(outcome, report.expectations, bool(rtol or atol))
        if outcome.replay and trace:
            from simgpu.cli.tracing import record_and_explain, run_command

            again = {"target": target, "entry": entry, "stage": stage, "arg": arg, "grid": grid, "block": block}
            more = {"wave": wave, "shared-bytes": shared_bytes, "suppress": suppress, "rtol": rtol, "atol": atol}
            command = run_command(file, again | more | {"no-check": no_check})  # without --save, which would overwrite
            report.trace = record_and_explain(outcome.replay, trace, report.expectations, command)
    if json:
        say_json(report.as_json())
    else:
        report.print()
        if report.trace:
            say(report.trace["text"])
    if not report.right:
        raise typer.Exit(WRONG)
