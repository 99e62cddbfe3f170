"""The page that `simgpu exec --traces DIR` leaves in its folder, and the pages of the traces that it links."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import count, groupby
from pathlib import Path
from typing import Any

from simgpu.drivers.records import Failure
from simgpu.drivers.summary import Summary
from simgpu.drivers.wording import finding_lines, heading, launch_name
from simgpu.errors import InputError
from simgpu.files import replacing
from simgpu.trace.page.index import SIGNATURE, Failed, Launches, Report, index_page

MAX_PAGES = 20  # each takes about as long as its trace did
_HEAD = 256  # bytes, among which an index has its signature


def leave_index(folder: str, command: Sequence[str], summary: Summary) -> str:
    """Gives a sentence for the user. The verdict stands, whatever comes of this."""
    try:
        return f"The launches and findings are listed in {write_index(Path(folder), command, summary)}"
    except (OSError, InputError) as error:
        return f"The index page could not be written: {error}"


def write_index(folder: Path, command: Sequence[str], summary: Summary) -> Path:
    """Of launches with the same findings, only the first gets a page."""
    firsts: dict[object, str] = {}
    for failure in summary.failures:
        if failure.trace:
            firsts.setdefault(_faults_of(failure), failure.trace)
    paged = list(firsts.values())[:MAX_PAGES]
    failures = [_failed(each, folder, has_page=each.trace in paged) for each in summary.failures]
    notes = [_report(note, kernel, note=True) for (kernel, *_), note in summary.notes.items()]
    lines = [summary.totals(), *summary.caveats(), summary.conclusion()]
    path = next(filter(_is_free, (folder / f"index{f'-{number}' * (number > 1)}.html" for number in count(1))))
    with replacing(path) as file:
        page = index_page(shlex.join(command), lines, failures, notes, list(_launches(summary)))
        file.write(page.encode(errors="replace"))
    return path


def _is_free(path: Path) -> bool:
    """An earlier run's index may be replaced, but not a page of the user's."""
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        return SIGNATURE in file.read(_HEAD)


def _faults_of(failure: Failure) -> tuple[object, ...]:
    return failure.kernel, *((each["place"], each["kind"]) for each in failure.findings)


def _failed(failure: Failure, folder: Path, *, has_page: bool) -> Failed:
    title = ", in ".join(filter(None, [launch_name(failure) or failure.caller or "the program", failure.test]))
    reports = [_report(each, None) for each in failure.findings]
    if failure.error:
        reports.append(Report(f"error: {failure.error}"))
    commands = [("To run it alone:", failure.replay)] if failure.replay else []
    if not failure.trace:
        return Failed(title, reports, None, commands)
    page = Path(failure.trace).with_suffix(".html")
    if not has_page:
        command = shlex.join(["simgpu", "trace", "html", failure.trace, "-o", str(page)])
        return Failed(title, reports, None, [("To make the page of its trace:", command), *commands])
    try:
        _write_page(failure.trace, page)
    except (OSError, InputError) as error:  # such as if the program has removed it
        return Failed(title, [*reports, Report(f"Its trace has no page: {error}")], None, commands)
    return Failed(title, reports, page.relative_to(folder).as_posix(), commands)


def _write_page(trace: str, path: Path) -> None:
    from simgpu.trace.page.viewer import page_of  # a run with no finding needs none of the simulator here
    from simgpu.trace.trace import Opened

    opened = Opened.at(trace)
    with opened.intact(), replacing(path) as file:
        file.write(page_of(opened).encode())


def _report(finding: dict[str, Any], kernel: str | None, *, note: bool = False) -> Report:
    return Report(heading(finding, note=note), "\n".join(finding_lines(finding, kernel, note=note)[1:]))


def _launches(summary: Summary) -> Iterator[Launches]:
    failed = {(each.process, each.launch): position for position, each in enumerate(summary.failures)}

    def likeness(key: tuple[int, int]) -> tuple[int, str, str, int | None]:
        outcome = "unfinished" if key in summary.unfinished else "no findings"
        if key in failed:
            kinds = dict.fromkeys(each["kind"] for each in summary.failures[failed[key]].findings)
            outcome = ", ".join(kinds) or "could not be run"
        return key[0], summary.each_launch[key][0], outcome, failed.get(key)

    for (process, kernel, outcome, failure), alike in groupby(sorted(summary.each_launch), likeness):
        keys = list(alike)
        seconds = sum(summary.each_launch[key][1] for key in keys)
        yield Launches(process, range(keys[0][1], keys[-1][1] + 1), kernel, seconds, outcome, failure)
