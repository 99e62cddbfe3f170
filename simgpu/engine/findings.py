"""Gathers findings from all batches, so that the outcome does not depend on how the work was divided."""

from collections.abc import Sequence
from dataclasses import replace
from threading import Lock

from simgpu.errors import Finding, Moment, Site
from simgpu.program.geometry import Geometry
from simgpu.program.ssa import Loop


def site_of(
    line: int, moment: Moment, geometry: Geometry, loops: Sequence[Loop] = (), callers: tuple[int, ...] = ()
) -> Site:
    """With the moment in words. `loops` are those around the line."""
    who = f"{geometry.workgroup_name(moment.workgroup)}, wave {moment.wave}"
    who += f", lane {moment.lane}" * (moment.lane is not None)
    trips = zip(loops, moment.trips or ())
    who += "".join(f", trip {trip} of line {loop.line}" for loop, trip in trips if not loop.is_of_calls)
    return Site(line, who, moment=moment, callers=callers)


class Findings:
    """One per line, kind and chain of calls."""

    def __init__(self) -> None:
        self._by_site: dict[tuple[int, str, tuple[int, ...]], Finding] = {}
        self._lock = Lock()

    def add(self, finding: Finding) -> None:
        site = finding.line, finding.kind, finding.callers
        with self._lock:
            self._by_site[site] = merged(known, finding) if (known := self._by_site.get(site)) else finding

    def remove(self, finding: Finding) -> None:
        del self._by_site[finding.line, finding.kind, finding.callers]

    def sorted(self) -> list[Finding]:
        return [finding for _, finding in sorted(self._by_site.items())]


def merged(known: Finding, other: Finding) -> Finding:
    """The counts add up, and the lowest workgroup's first occurrence speaks for all."""
    return replace(known if known.workgroup <= other.workgroup else other, count=known.count + other.count)
