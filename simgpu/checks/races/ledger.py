"""Gathers the races of one run, until it is known which of them matter."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto
from threading import Lock
from typing import NamedTuple

import numpy as np

from simgpu.checks.races.sites import AccessSite, Extent
from simgpu.engine.calls import CallStacks
from simgpu.engine.pages import SparseArray
from simgpu.numerics.dtypes import Array
from simgpu.program.steps import MemoryStep

# How two accesses stand, from best to worst.
ORDERED = 0
NOTE = 1  # only what the backend happens to emit orders them
IF_IT_MATTERS = 2  # a fault if the value that was read in the race reaches anything
FAULT = 3


class Cause(Enum):
    """What is missing between two accesses."""

    BARRIER = auto()
    WAIT = auto()  # before a barrier
    CACHE_FLUSH = auto()  # an acquire of global memory, after a barrier
    RELEASE = auto()  # or any atomic that would carry one
    ACQUIRE = auto()
    OWN_ACQUIRE = auto()  # another wave of the workgroup acquired, and this one did not
    COPY_WAIT = auto()  # within one wave
    LANE_ORDER = auto()  # lanes of one store give different values
    ROUNDING = auto()  # the same, but they differ only in how a reduction rounded
    ATOMICITY = auto()  # lanes of one store each add to what they read


class Party(NamedTuple):
    site: AccessSite
    workgroup: int  # its flat id
    wave: int
    lane: int
    trips: tuple[int, ...] = ()  # of the loops around it
    callers: tuple[int, ...] = ()


@dataclass
class Race:
    """The first of some races that are alike, and their number."""

    earlier: Party
    later: Party
    offset: int  # in the extent
    verdict: int
    cause: Cause
    barrier_line: int = 0  # the last that the later party passed
    count: int = 1

    @property
    def writer(self) -> Party:
        """A race is filed under the line of its write: the later, if both are."""
        return self.earlier if self.later.site.only_reads else self.later

    @property
    def other(self) -> Party:
        return self.later if self.later.site.only_reads else self.earlier

    @property
    def line(self) -> int:
        return self.writer.site.line

    @property
    def key(self) -> RaceKey:
        writer = self.writer
        is_between = writer.workgroup != self.other.workgroup
        return RaceKey(writer.site.extent, self.line, self.verdict, writer.workgroup, is_between)


class RaceKey(NamedTuple):
    extent: Extent
    line: int
    verdict: int
    workgroup: int
    is_between_workgroups: bool = False


@dataclass
class RacedBytes:
    """The bytes of one extent at which reads race with writes."""

    waves: SparseArray = field(default_factory=lambda: SparseArray(np.uint32))  # a bit for each wave that read it so
    writer: SparseArray = field(default_factory=lambda: SparseArray(np.int64))  # 1 + a workgroup that races all others
    reads: set[MemoryStep] = field(default_factory=set)

    def add_readers(self, offsets: Array, size: int, waves: Array) -> None:
        for alike in np.unique(waves):
            self.waves[offsets[waves == alike, None] + np.arange(size)] |= alike

    def add_writers(self, offsets: Array, size: int, workgroups: Array) -> None:
        self.writer[offsets[:, None] + np.arange(size)] = 1 + workgroups[:, None]

    def are_raced(self, offsets: Array, workgroups: Array, waves: Array) -> Array:
        """For reads of those bytes by those waves."""
        writer = self.writer[offsets]
        return (self.waves[offsets] >> waves & 1 != 0) | (writer != 0) & (writer != 1 + workgroups)


class Ledger:
    """Batches on several threads may share one: hold `lock` to change it."""

    def __init__(self) -> None:
        self.races: dict[RaceKey, Race] = {}
        self.raced: defaultdict[Extent, RacedBytes] = defaultdict(RacedBytes)
        # By line: the workgroups whose accesses were out of order, but met equal values.
        self.excused: dict[int, set[int]] = {}
        self.excuses_strangers = False  # some of those accesses met another workgroup's
        self.lock = Lock()

    def add(self, race: Race) -> None:
        if (first := self.races.setdefault(race.key, race)) is not race:
            first.count += race.count

    def excuse(self, line: int, workgroups: list[int]) -> None:
        if workgroups:
            self.excused.setdefault(line, set()).update(workgroups)


def party_in(
    site: AccessSite, workgroups: Array, thread: tuple[int, int, int], trips: list[Array], calls: CallStacks
) -> Party:
    """`thread` is a workgroup within the batch, a wave and a lane; `trips` are the lanes' counts for each loop."""
    counts = (int(each[tuple(at if size > 1 else 0 for at, size in zip(thread, each.shape))]) for each in trips)
    return Party(
        site, int(workgroups[thread[0]]), thread[1], thread[2], tuple(counts), calls.callers(site.step, *thread[:2])
    )
