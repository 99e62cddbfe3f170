"""Gathers findings from all batches, so that the outcome does not depend on how the work was divided."""

from collections.abc import Sequence
from dataclasses import replace
from threading import Lock

from simgpu.errors import Finding, Moment, Site
from simgpu.program.geometry import Geometry
from simgpu.program.ssa import Loop


def site_of(line: int, moment: Moment, geometry: Geometry, loops: Sequence[Loop] = ()) -> Site:
    """With the moment in words. `loops` are those around the line."""
    who = f"{geometry.workgroup_name(moment.workgroup)}, wave {moment.wave}"
    who += f", lane {moment.lane}" * (moment.lane is not None)
    trips = zip(loops, moment.trips or ())
    who += "".join(f", trip {trip} of line {loop.line}" for loop, trip in trips if not loop.is_of_calls)
    return Site(line, who, moment=moment)


class Findings:
    """One per kind and line: the counts add up, and the lowest workgroup's first occurrence speaks for all."""

    def __init__(self) -> None:
        self._by_site: dict[tuple[int, str], Finding] = {}
        self._lock = Lock()

    def add(self, finding: Finding) -> None:
        site = (finding.line, finding.kind)
        with self._lock:
            if known := self._by_site.get(site):
                first = known if known.workgroup <= finding.workgroup else finding
                finding = replace(first, count=known.count + finding.count)
            self._by_site[site] = finding

    def remove(self, finding: Finding) -> None:
        del self._by_site[finding.line, finding.kind]

    def sorted(self) -> list[Finding]:
        return [finding for _, finding in sorted(self._by_site.items())]
