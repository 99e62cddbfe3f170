"""The index page of a whole program's run. It has no script, and users' text reaches it only through `_tag`."""

from collections.abc import Sequence
from html import escape
from string import Template
from typing import NamedTuple
from urllib.parse import quote

from simgpu.trace.page import resource

SIGNATURE = b'<meta name="generator" content="simgpu">'  # tells an index from a page of the user's own


class Report(NamedTuple):
    """A finding, a note or an error."""

    heading: str
    details: str = ""


class Failed(NamedTuple):
    title: str
    reports: Sequence[Report]
    page: str | None  # its trace's, relative to the index. The reports are that trace's findings, in order
    commands: Sequence[tuple[str, str]]  # each after what it does


class Launches(NamedTuple):
    """One, or several in a row that are alike."""

    process: int
    numbers: range
    kernel: str
    seconds: float
    outcome: str
    failure: int | None  # a position among the failures


class _Markup(str):
    pass


def index_page(
    command: str,
    summary: Sequence[str],
    failures: Sequence[Failed],
    notes: Sequence[Report],
    launches: Sequence[Launches],
) -> str:
    headings = (_tag("th", name, scope="col") for name in ("process", "launch", "kernel", "seconds", "outcome"))
    table = _tag("table", _tag("thead", _tag("tr", *headings)), _tag("tbody", *map(_row, launches)))
    sections = {
        "Findings": [_failure(position, each) for position, each in enumerate(failures)],
        "Notes": [_tag("article", *_report(each, "")) for each in notes],
        "Launches": [table] * bool(launches),
    }
    body = _tag(
        "main",
        _tag("h1", command),
        *(_tag("p", line) for line in summary),
        *(_tag("section", _tag("h2", name), *parts) for name, parts in sections.items() if parts),
    )
    style = resource("theme.css") + resource("index.css")
    return Template(resource("index.html")).substitute(title=escape(command), style=style, body=body)


def _failure(position: int, failed: Failed) -> _Markup:
    parts = [_tag("h3", failed.title)]
    for number, report in enumerate(failed.reports):
        parts += _report(report, "wrong")
        if failed.page:
            parts.append(_tag("p", _tag("a", "Open it in the trace", href=f"{quote(failed.page)}#finding={number}")))
    parts += [part for purpose, command in failed.commands for part in (_tag("p", purpose), _tag("pre", command))]
    return _tag("article", *parts, id=f"failure-{position}")


def _report(report: Report, kind: str) -> list[_Markup]:
    return [
        _tag("p", _tag("b", report.heading, **{"class": kind})),
        *[_tag("pre", report.details)] * bool(report.details),
    ]


def _row(launches: Launches) -> _Markup:
    numbers, outcome = launches.numbers, launches.outcome
    if launches.failure is not None:
        outcome = _tag("a", outcome, href=f"#failure-{launches.failure}", **{"class": "wrong"})
    span = f"{numbers[0]} to {numbers[-1]}" if len(numbers) > 1 else str(numbers[0])
    cells = str(launches.process), span, launches.kernel, f"{launches.seconds:.2f}", outcome
    return _tag("tr", *(_tag("td", cell) for cell in cells))


def _tag(name: str, *children: str, **attributes: str) -> _Markup:
    listed = "".join(f' {key}="{escape(value)}"' for key, value in attributes.items())
    inside = "".join(each if isinstance(each, _Markup) else escape(each) for each in children)
    return _Markup(f"<{name}{listed}>{inside}</{name}>")
