"""Finds the sites of a finding in the recording."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simgpu.trace.origins import Origins
from simgpu.trace.records import Operation, Remark, Site, Step


class Landing(NamedTuple):
    workgroup: int  # a position among the recorded ones
    operation: int
    wave: int
    lane: int | None = None
    id: int | None = None  # of the byte that the lane accessed


class Finder:
    def __init__(self, traced: list[Origins]) -> None:
        self._traced = traced
        self._by_line: dict[tuple[int, int], list[int]] = defaultdict(list)  # operations, by workgroup and line
        for which, origins in enumerate(traced):
            for position, operation in enumerate(origins.workgroup.operations):
                self._by_line[which, operation.line].append(position)

    def landings(self, remark: Remark) -> list[Landing | None]:
        """A site that names nobody, such as the load of a missing wait, is the latest before the first that does."""
        found = [None if site.workgroup is None else self._own(site) for site in remark.sites]
        if all(site.workgroup is None for site in remark.sites):
            first = next((each for site in remark.sites[:1] for each in self._executions(site)), None)
            found = [first, *found[1:]][: len(found)]
        anchor = next(filter(None, found), None)
        return [
            own or (self._before(site, anchor) if anchor and site.workgroup is None else None)
            for site, own in zip(remark.sites, found)
        ]

    def _own(self, site: Site) -> Landing | None:
        """Several operations may share a line. An access tells them apart, and else the last one counts."""
        fitting = list(self._executions(site))
        if site.byte is not None:
            accesses = (self._access(each, site.byte) for each in fitting)
            return next(filter(None, accesses), fitting[0] if fitting else None)
        if site.trips is None:
            return fitting[-1] if fitting else None  # a wave that is stuck there
        return max(fitting, key=lambda each: bool(self._steps(each)), default=None)

    def _before(self, site: Site, anchor: Landing) -> Landing | None:
        site = replace(site, workgroup=self._traced[anchor.workgroup].workgroup.id)
        own = list(self._executions(replace(site, wave=anchor.wave))) or list(self._executions(site))
        found = next((each for each in reversed(own) if each.operation <= anchor.operation), own[0] if own else None)
        return found and found._replace(lane=anchor.lane if found.wave == anchor.wave else None)

    def _executions(self, site: Site) -> Iterator[Landing]:
        for which, origins in enumerate(self._traced):
            for position in self._by_line[which, site.line] if site.workgroup in (None, origins.workgroup.id) else ():
                operation = origins.workgroup.operations[position]
                wave = int(operation.waves.argmax()) if site.wave is None else site.wave
                if _fits(operation, site, wave):
                    yield Landing(which, position, wave, site.lane)

    def _steps(self, landing: Landing) -> list[Step]:
        return self._traced[landing.workgroup].steps_by_operation[landing.operation]

    def _access(self, landing: Landing, byte: int) -> Landing | None:
        thread = landing.wave, landing.lane or 0
        for step in self._steps(landing):
            if memory := step.memory:
                within = byte - memory.offsets[thread]
                runs = np.flatnonzero(memory.attempted[thread] & (within >= 0) & (within < memory.size))
                if len(runs):
                    start = (thread[0] * memory.active.shape[1] + thread[1]) * step.width
                    return landing._replace(id=step.first + start + int(runs[0] * memory.size + within[runs[0]]))
        return None


def _fits(operation: Operation, site: Site, wave: int) -> bool:
    if not operation.waves[wave]:
        return False
    if site.lane is None or site.lane >= operation.mask.shape[1]:
        return True
    knows_trips = site.trips is not None and len(site.trips) == len(operation.trips)
    is_there = operation.instruction is not None or operation.mask[wave, site.lane]
    return bool(is_there) and (not knows_trips or site.trips == operation.trips_of((wave, site.lane)))
