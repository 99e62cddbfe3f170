"""`simgpu verify`."""

import os
import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from simgpu.cli.console import CANNOT_RUN, WRONG, Json, errors_as_json, say, say_json
from simgpu.cli.options import Entry
from simgpu.cli.pipeline_options import with_pipeline_options
from simgpu.cli.progress import explaining_compilation, progress_bar
from simgpu.errors import InputError
from simgpu.files import replacing

if TYPE_CHECKING:
    from simgpu.lowering.pipeline import Options
    from simgpu.verify.cases import Case
    from simgpu.verify.report import Report

Seed = Annotated[int, typer.Option(min=0, help="Of the inputs.")]
Jobs = Annotated[int | None, typer.Option("--jobs", "-j", min=1, help="Processes; by default one per core.")]
PASSES_FLAGS_THROUGH = {"ignore_unknown_options": True}

_COLORS = {"right": "green", "wrong": "red", "not run": "yellow", "internal error": "red"}
_TARGET_FLAG = re.compile(r"--iree-(?:rocm|hip)-target=(.*)")


class Compiler(StrEnum):
    SIMGPU = "simgpu"
    IREE = "iree"


@with_pipeline_options
def verify(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SRC...", help="Linalg on tensors. Other --flags=like-this go to iree-compile."),
    ],
    target: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A chip or product. Repeat it, or use commas, for several.")
    ] = None,
    compiler: Annotated[Compiler, typer.Option(help="The included one, or iree-compile.")] = Compiler.SIMGPU,
    entry: Entry = None,
    *,
    options: "Options",
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    junit: Annotated[
        str | None, typer.Option("--junit", "--junit-xml", metavar="PATH", help="Write JUnit XML.")
    ] = None,
    json: Json = False,
) -> None:
    """Compile, simulate every stage, and compare each with NumPy."""
    from simgpu.lowering.pipeline import Options
    from simgpu.machine.targets import find_target
    from simgpu.verify.cases import Case
    from simgpu.verify.report import Report

    with errors_as_json(json):
        files, flags = _files_and_flags(sources)
        if flags and compiler is not Compiler.IREE:
            raise InputError(f"there is no option {flags[0]}; flags are passed through only with --compiler iree")
        if options != Options() and compiler is Compiler.IREE:
            raise InputError("the included compiler's options do not apply to IREE: give iree-compile's own flags")
        named = target or [found[1] for flag in flags if (found := _TARGET_FLAG.fullmatch(flag))]
        targets = list(dict.fromkeys(name.strip() for names in named for name in names.split(",")))
        if not files or not targets:
            raise InputError("give a source and a target: simgpu verify SRC --target NAME")
        for name in targets:
            find_target(name)

    reports: list[Report] = []
    cases: dict[int, Case] = {}
    for file in files:
        text = _read(file)
        for name in targets:
            if isinstance(text, str):
                cases[len(reports)] = Case(file, text, name, compiler.value, options, flags, entry, seed)
            reports.append(Report(file, name, error=str(text)))
    places, done = list(cases), 0
    with errors_as_json(json), progress_bar("cases") as advance:
        for at, report in _run(list(cases.values()), jobs, scheduler):
            reports[places[at]], done = report, done + 1
            advance(1, len(cases))
            if len(reports) > 1:
                say(f"[{done}/{len(cases)}] {report.file} on {report.target}: {report.verdict}", err=True)
    _present(reports, json)
    if junit:
        _write_junit(reports, junit)
    exit_for(reports)


def _files_and_flags(words: list[str]) -> tuple[list[str], tuple[str, ...]]:
    """What follows a flag is its value, unless it is a file."""
    files: list[str] = []
    flags: list[str] = []
    for before, word in zip(["", *words], words):
        if word.startswith("-") and word != "-":
            flags.append(word)
        elif flags[-1:] == [before] and "=" not in before and word != "-" and not os.path.exists(word):
            flags[-1] += f"={word}"
        else:
            files.append(word)
    return files, tuple(flags)


def _read(file: str) -> str | InputError:
    from simgpu.ir.source import read_text

    try:
        return read_text(file)
    except InputError as error:
        return error


def _run(cases: list["Case"], jobs: int | None, scheduler: str | None) -> Iterator[tuple[int, "Report"]]:
    from dataclasses import replace

    from simgpu.runtime.counts import host_threads
    from simgpu.verify.cases import dask_executor, in_processes, on_executor, verify_case

    cores = host_threads(None)
    if scheduler:
        with dask_executor(scheduler) as executor:
            yield from on_executor([replace(case, threads=1) for case in cases], executor)
    elif len(cases) == 1:
        with explaining_compilation():
            yield 0, verify_case(replace(cases[0], threads=jobs))
    elif cases:
        jobs = min(jobs or cores, len(cases))
        yield from in_processes([replace(case, threads=max(cores // jobs, 1)) for case in cases], jobs)


def _present(reports: list["Report"], json: bool) -> None:
    if json:
        wrong = next((report for report in reports if report.first_bad_pass is not None), reports[0])
        overall = {"verdict": _worst(reports), "first_bad_pass": wrong.first_bad_pass}
        say_json((reports[0].as_json() if len(reports) == 1 else overall) | {"cases": [r.as_json() for r in reports]})
    elif len(reports) == 1:
        print_report(reports[0])
    else:
        for report in reports:
            if report.verdict != "right" and not report.error:
                print_report(report)
                say()
        for report in reports:
            say(
                f"{report.verdict:7}  {report.file} on {report.target}: {report.summary}", color=_COLORS[report.verdict]
            )


def _write_junit(reports: Sequence["Report"], path: str) -> None:
    from simgpu.verify.junit import junit
    from simgpu.verify.wording import report_lines

    with replacing(path) as file:
        file.write(junit(reports, lambda report: "\n".join(report_lines(report))))


def print_report(report: "Report") -> None:
    from simgpu.verify.wording import report_lines

    if report.error:
        say(f"error: {report.error}", color="red", err=True)
        return
    *lines, last = report_lines(report)
    say("\n".join(lines))
    say(last, color=_COLORS[report.verdict])


def _worst(reports: Sequence["Report"]) -> str:
    return min((report.verdict.value for report in reports), key=("wrong", "internal error", "not run", "right").index)


def exit_for(reports: Sequence["Report"]) -> None:
    raise typer.Exit({"right": 0, "wrong": WRONG}.get(_worst(reports), CANNOT_RUN))
