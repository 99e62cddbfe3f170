"""Findings as a compiler would print them."""

from typing import Any

from simgpu.cli.console import say
from simgpu.errors import Finding, Site
from simgpu.frontends.source import Source

_SOURCE_WIDTH = 110


def print_finding(finding: Finding, source: Source, *, note: bool = False) -> None:
    more = f" (and {finding.count - 1} more)" if finding.count > 1 else ""
    heading = f"{source.name or 'line'}:{finding.line}: {'note: ' * note}{finding.kind}: {finding.message}{more}"
    say(heading, color="yellow" if note else "red")
    sites = finding.sites or (Site(finding.line, ""),)
    margin = max(len(str(site.line)) for site in sites) + 2
    for site in sites:
        text = source.line(site.line)
        say(f"{site.line:>{margin}} | {text[:_SOURCE_WIDTH]}{'...' * (len(text) > _SOURCE_WIDTH)}")
        if site.who:
            say(f"{'':>{margin}} |   ^ {site.who}")
    if finding.advice:
        say(f"  {finding.advice}")


def finding_json(finding: Finding) -> dict[str, Any]:
    record = {name: getattr(finding, name) for name in ("kind", "line", "message", "count", "advice")}
    return record | {"sites": [{"line": site.line, "who": site.who} for site in finding.sites]}
