"""`simgpu trace`."""

from dataclasses import asdict
from enum import StrEnum
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simgpu.cli.console import Json, say, say_json
from simgpu.cli.options import id_list
from simgpu.errors import InputError
from simgpu.files import replacing

if TYPE_CHECKING:
    from simgpu.trace.trace import Opened

app = typer.Typer(help="Inspect a trace that `simgpu run --trace` recorded.", no_args_is_help=True)

Path = Annotated[str, typer.Argument(help="The trace.")]


class Form(StrEnum):
    NUMBERS = "numbers"
    HEX = "hex"
    ORIGINS = "origins"
    F64 = "f64"
    F32 = "f32"
    F16 = "f16"
    BF16 = "bf16"


def _ids(help: str) -> Any:
    return typer.Option(metavar="IDS", help=f"{help}, such as 3 or 0,4-7.")


@app.command()
def show(
    path: Path,
    line: Annotated[str | None, _ids("Only these lines")] = None,
    value: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this value, such as %acc.")] = None,
    wave: Annotated[str | None, _ids("Only these waves")] = None,
    lane: Annotated[str | None, _ids("Only these lanes")] = None,
    iteration: Annotated[str | None, _ids("Only these trips of the innermost loop")] = None,
    workgroup: Annotated[str | None, _ids("Only these workgroups")] = None,
    form: Annotated[Form | None, typer.Option("--as", help="How to show values. A type is for registers.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="The most executions to show; 0 for all.")] = 50,
    json: Json = False,
) -> None:
    """List what ran or, with any filter, each lane's values."""
    from simgpu.trace import listing
    from simgpu.trace.trace import Opened

    given = {"line": line, "wave": wave, "lane": lane, "iteration": iteration, "workgroup": workgroup}
    ids = {f"{name}s": id_list(text, f"--{name}") or () for name, text in given.items()}
    selection = listing.Selection(values=value or (), form=form or Form.NUMBERS, **ids)
    opened = Opened.at(path)
    with opened.intact():
        if selection.is_everything and form is None:
            _print_overview(opened, listing.overview(opened, selection), json)
            return
        executions = listing.executions(opened, selection)
        records = list(islice(executions, limit or None))
        more = next(executions, None) is not None
        if not records:
            raise InputError("nothing in the trace matches; with no filter, this command lists what it holds")
        if json:
            say_json({"executions": records, "more": more})
            return
        say("\n".join(text for record in records for text in listing.execution_lines(record)))
        if more:
            say(f"... and more: narrow the filters, or raise --limit from {limit}")


@app.command()
def why(path: Path, element: Annotated[str, typer.Argument(help="Such as 'arg2[17,3]'.")], json: Json = False) -> None:
    """Follow an element back from its store to the input elements that went into it."""
    from simgpu.trace.trace import Opened

    report = why_report(Opened.at(path), element)
    if json:
        say_json(report)
    else:
        say(report["text"])


@app.command()
def html(path: Path, output: Annotated[str, typer.Option("--output", "-o", help="The page to write.")]) -> None:
    """Write one offline page for stepping through the trace."""
    from simgpu.trace.page.viewer import page_of
    from simgpu.trace.trace import Opened

    opened = Opened.at(path)
    with opened.intact():
        page = page_of(opened)
    with replacing(output) as file:
        file.write(page.encode())


def why_report(opened: "Opened", element: str) -> dict[str, Any]:
    """The chain, with any diagnosis of the layouts."""
    from simgpu.trace.why import explain

    with opened.intact():
        explanation = explain(opened.recording, opened.workgroups, element)
        text = "\n".join([str(explanation), *map(str, opened.diagnoses)])
        return asdict(explanation) | {"diagnoses": [each._asdict() for each in opened.diagnoses], "text": text}


def _print_overview(opened: "Opened", rows: list[dict[str, Any]], json: bool) -> None:
    recording = opened.recording
    if json:
        summary = {name: getattr(recording, name) for name in ("entry", "target", "file", "grid", "block", "wave")}
        remarks, diagnoses = [*map(asdict, recording.remarks)], [each._asdict() for each in opened.diagnoses]
        say_json(summary | {"operations": rows, "findings": remarks, "diagnoses": diagnoses})
        return
    for workgroup in recording.workgroups:
        cut = "" if workgroup.complete else ", recorded only in part"
        say(f"{recording.entry} on {recording.target}, {workgroup.name}{cut}")
        for row in (row for row in rows if row["workgroup"] == workgroup.id):
            names = ", ".join(row["values"][:2]) + ", ..." * (len(row["values"]) > 2)
            times = f"x{row['times']}" * (row["times"] > 1)
            say(f"{row['line']:6}  {names:18} {row['operation']:30} {times:5} {'; '.join(row['traffic'])}".rstrip())
    sources = {line: f"{quote.file}:{quote.line}: " for quote in recording.quotes for line in quote.compiled}
    for remark in recording.remarks:
        place = f"{sources.get(remark.line, '')}line {remark.line}"
        rank = "suppressed: " if remark.is_suppressed else "note: " * remark.note
        say(f"{place}: {rank}{remark.kind}: {remark.message}", color="red")
    for diagnosis in opened.diagnoses:
        say(str(diagnosis), color="yellow")
