"""Findings as a run records and prints them. Each leads with the program's own source, where that is known."""

import re
from typing import Any

from simgpu.drivers.records import Failure
from simgpu.errors import Finding, Site
from simgpu.frontends.source import Source
from simgpu.positions import SourceFiles, own_position, source_of

_SOURCE_WIDTH = 110
_CALLERS = 4


def finding_record(finding: Finding, code: Source | None) -> dict[str, Any]:
    """All that is said of a finding, so that it can be printed once its kernel is gone."""
    record = {name: getattr(finding, name) for name in ("kind", "message", "count", "advice", "source")}
    if code is None:
        return record | {"place": finding.source, "sites": []}
    record |= {name: _in_source_lines(record[name], finding, code) for name in ("message", "advice")}
    files = SourceFiles(code.name)
    sites = [_site_record(site, code, files) for site in finding.sites or (Site(finding.line, "", finding.frames),)]
    return record | {"place": finding.source or f"{code.name or 'line'}:{finding.line}", "sites": sites}


def _in_source_lines(text: str, finding: Finding, code: Source) -> str:
    """A check speaks of lines of the compiled code, which the program's author has never seen."""
    known = {site.line: site.source for site in finding.sites}

    def place(found: re.Match[str]) -> str:
        return known.get(line := int(found[1])) or source_of(code.frames_at(line)) or found[0]

    return re.sub(r"\bline (\d{1,9})\b", place, text)


def _site_record(site: Site, code: Source, files: SourceFiles) -> dict[str, Any]:
    own = own_position(site.frames)
    return {
        "who": site.who,
        "source": site.source,
        "source_text": files.text_at(own) if own else "",
        "callers": list(map(str, site.frames[site.frames.index(own) + 1 :])) if own else [],
        "line": site.line,
        "text": code.line(site.line),
    }


def heading(finding: dict[str, Any], *, note: bool = False) -> str:
    more = f" (and {finding['count'] - 1} more)" if finding["count"] > 1 else ""
    return f"{finding['place'] or 'simgpu'}: {'note: ' * note}{finding['kind']}: {finding['message']}{more}"


def finding_lines(finding: dict[str, Any], launch: str | None, *, note: bool = False) -> list[str]:
    rows = [row for site in finding["sites"] for row in _site_rows(site)]
    margin = max((len(label) for label, _ in rows), default=0)
    return [
        heading(finding, note=note),
        *[f"  in {launch}"] * bool(launch),
        *(f"  {label:>{margin}} | {text}" for label, text in rows),
        *[f"  {finding['advice']}"] * bool(finding["advice"]),
    ]


def _site_rows(site: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [(site["source"], _shortened(site["source_text"]))] if site["source"] else []
    rows += [("", f"  called from {caller}") for caller in site["callers"][:_CALLERS]]
    rows.append((f"line {site['line']}", _shortened(site["text"])))
    return rows + [("", f"  ^ {site['who']}")] * bool(site["who"])


def _shortened(text: str) -> str:
    return text[:_SOURCE_WIDTH] + "..." * (len(text) > _SOURCE_WIDTH)


def kernel_name(name: str | None, configuration: str) -> str:
    return f"{name} ({configuration})" if configuration else str(name)


def launch_name(failure: Failure) -> str | None:
    if failure.launch is None:
        return None
    grid = f", grid {'x'.join(map(str, failure.grid))}" if failure.grid else ""
    caller = f", from {failure.caller}" * bool(failure.caller)
    return f"{kernel_name(failure.kernel, failure.configuration)}, launch {failure.launch}{grid}{caller}"


def failure_lines(failure: Failure) -> list[str]:
    launch = launch_name(failure)
    lines = [line for finding in failure.findings for line in finding_lines(finding, launch)]
    if failure.error:
        lines += [f"simgpu: error: {failure.error}", *[f"  in {launch}"] * bool(launch)]
    lines += [f"  its trace is {failure.trace}"] * bool(failure.trace)
    return lines + [f"  to run it alone: {failure.replay}"] * bool(failure.replay)
