"""Findings as a compiler would print them."""

from typing import Any

from simgpu.cli.console import say
from simgpu.errors import Finding, Site
from simgpu.frontends.source import Source
from simgpu.positions import Frames, SourceFiles, own_position

_SOURCE_WIDTH = 110
_CALLERS = 4


def print_finding(finding: Finding, source: Source, *, note: bool = False) -> None:
    more = f" (and {finding.count - 1} more)" if finding.count > 1 else ""
    heading = f"{source.name or 'line'}:{finding.line}: {'note: ' * note}{finding.kind}: {finding.message}{more}"
    say(heading, color="yellow" if note else "red")
    sites = finding.sites or (Site(finding.line, "", finding.frames),)
    files = SourceFiles(source.name)
    margin = max(len(str(site.line)) for site in sites) + 2
    for site in sites:
        for text in _compiled_from(site.frames, files):
            say(f"{'':>{margin}} | {text}")
        say(f"{site.line:>{margin}} | {_shortened(source.line(site.line))}")
        if site.who:
            say(f"{'':>{margin}} |   ^ {site.who}")
    if finding.advice:
        say(f"  {finding.advice}")


def finding_json(finding: Finding) -> dict[str, Any]:
    record = {name: getattr(finding, name) for name in ("kind", "line", "message", "count", "advice")}
    sites = [{"line": site.line, "who": site.who, **_source_json(site)} for site in finding.sites]
    return record | _source_json(finding) | {"sites": sites}


def _compiled_from(frames: Frames, files: SourceFiles) -> list[str]:
    """The user's own line first, and then what it calls and what calls it."""
    own = own_position(frames)
    if own is None:
        return []
    at, text = frames.index(own), files.text_at(own)
    chain = [f"inside {frames[0]}"] * bool(at) + [f"called from {caller}" for caller in frames[at + 1 :][:_CALLERS]]
    return [f"{own}: {_shortened(text)}" if text else str(own), *([f"  ({', '.join(chain)})"] if chain else [])]


def _shortened(text: str) -> str:
    return text[:_SOURCE_WIDTH] + "..." * (len(text) > _SOURCE_WIDTH)


def _source_json(place: Finding | Site) -> dict[str, Any]:
    return {"source": place.source, "frames": [frame._asdict() for frame in place.frames]}
