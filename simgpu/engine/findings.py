"""Gathers findings from all batches, so that the outcome does not depend on how the work was divided."""

from dataclasses import replace
from threading import Lock

from simgpu.errors import Finding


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
