"""Findings as a run records and prints them."""

from typing import Any

from simgpu.drivers.records import Failure
from simgpu.errors import Finding, Site
from simgpu.frontends.source import Source

_SOURCE_WIDTH = 110


def finding_record(finding: Finding, code: Source | None) -> dict[str, Any]:
    """All that is said of a finding, so that it can be printed once its kernel is gone."""
    sites = (finding.sites or (Site(finding.line, ""),)) if code else ()
    return {
        "kind": finding.kind,
        "message": finding.message,
        "count": finding.count,
        "advice": finding.advice,
        "place": f"{code.name or 'line'}:{finding.line}" if code else None,
        "sites": [{"line": site.line, "text": code.line(site.line), "who": site.who} for site in sites if code],
    }


def heading(finding: dict[str, Any], *, note: bool = False) -> str:
    more = f" (and {finding['count'] - 1} more)" if finding["count"] > 1 else ""
    return f"{finding['place'] or 'simgpu'}: {'note: ' * note}{finding['kind']}: {finding['message']}{more}"


def finding_lines(finding: dict[str, Any], *, note: bool = False) -> list[str]:
    lines = [heading(finding, note=note)]
    margin = max((len(str(site["line"])) for site in finding["sites"]), default=0) + 2
    for site in finding["sites"]:
        text = site["text"]
        lines.append(f"{site['line']:>{margin}} | {text[:_SOURCE_WIDTH]}{'...' * (len(text) > _SOURCE_WIDTH)}")
        if site["who"]:
            lines.append(f"{'':>{margin}} |   ^ {site['who']}")
    return lines + [f"  {finding['advice']}"] * bool(finding["advice"])


def launch_name(failure: Failure) -> str:
    configuration = f" ({failure.configuration})" * bool(failure.configuration)
    grid = f", grid {'x'.join(map(str, failure.grid))}" if failure.grid else ""
    return f"{failure.kernel}{configuration}, launch {failure.launch}{grid}"


def failure_lines(failure: Failure) -> list[str]:
    lines = [line for finding in failure.findings for line in finding_lines(finding)]
    lines += [f"simgpu: error: {failure.error}"] * bool(failure.error)
    lines += [f"  in {launch_name(failure)}"] * bool(failure.launch)
    lines += [f"  its trace is {failure.trace}"] * bool(failure.trace)
    return lines + [f"  to run it alone: {failure.replay}"] * bool(failure.replay)
