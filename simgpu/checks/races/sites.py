"""Which memory needs watching for races, and the steps that touch it."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np

from simgpu.checks.races.influence import Influence
from simgpu.engine.launch import Launch
from simgpu.engine.storage import extents_of
from simgpu.program.buffers import Buffer, Space
from simgpu.program.ordering import Scope
from simgpu.program.steps import Atomic, MemoryStep


class Kind(IntEnum):
    WRITE = 0
    READ = 1
    ATOMIC_WRITE = 2
    ATOMIC_READ = 3


WRITE, READ, ATOMIC_WRITE, ATOMIC_READ = map(int, Kind)  # as compiled loops take them
READS = np.array([kind in (READ, ATOMIC_READ) for kind in Kind])  # by kind: whether it only reads
# By two kinds: whether they need an order. They do if one writes, unless both are atomic.
CONFLICTS = np.array([[not (READS[a] and READS[b]) and min(a, b) < ATOMIC_WRITE for a in Kind] for b in Kind])


@dataclass(eq=False)
class Extent:
    """One buffer, or several that overlap."""

    space: Space
    size: int = 0
    starts: dict[Buffer, int] = field(default_factory=dict)
    sites: list[AccessSite] = field(default_factory=list)

    @cached_property
    def is_read(self) -> bool:
        """Whether what it holds at the start can matter."""
        return any(site.step.result for site in self.sites)


@dataclass(eq=False)
class AccessSite:
    """A step, as it touches one buffer."""

    step: MemoryStep
    buffer: Buffer
    extent: Extent
    kind: Kind
    is_heeded: bool  # an atomic whose result steers the kernel, so that the wave can rely on what it read

    def __post_init__(self) -> None:
        self.start = self.extent.starts[self.buffer]
        self.line = self.step.location.line
        self.space = self.buffer.space
        self.only_reads = not self.step.writes
        self.is_instruction = bool(self.step.counting and self.step.counting.is_exact)  # of machine code
        self.count_as(self.kind)

    def count_as(self, kind: Kind) -> None:
        self.kind, self.is_atomic = kind, kind >= ATOMIC_WRITE
        self.bypasses_caches = self.is_atomic or (self.step.volatile and self.only_reads)  # those within a workgroup
        is_wide = self.step.scope is Scope.AGENT or isinstance(self.step, Atomic)
        self.bypasses_all_caches = self.bypasses_caches and is_wide


class Sites:
    """Of one launch, and of its reruns, whose buffers have the same ids."""

    def __init__(self, launch: Launch) -> None:
        reached = launch.reached
        written = {each for step, buffers in reached.items() if step.writes for each in buffers if not each.read_only}
        lds = [each for each in launch.memory.buffers if each.space is Space.LDS and each.size and each.can_race]
        self.global_extents = global_extents(launch)
        extents = [*(Extent(Space.LDS, each.size, {each: 0}) for each in lds), *self.global_extents]
        self.extents = [extent for extent in extents if not written.isdisjoint(extent.starts)]  # the others cannot race
        self.of: dict[MemoryStep, dict[int, AccessSite]] = {}  # by buffer id

        extent_of = {buffer: extent for extent in self.extents for buffer in extent.starts}
        influence = launch.program.analysis(Influence)
        as_atomics = {*influence.volatile_polls, *influence.guesses}
        for step, buffers in reached.items():
            for buffer in buffers:
                if (extent := extent_of.get(buffer)) and not (step.writes and buffer.read_only):
                    is_atomic = isinstance(step, Atomic) or step.is_atomic or step in as_atomics
                    site = AccessSite(step, buffer, extent, kind_of(step, is_atomic), step in influence.heeded)
                    extent.sites.append(site)
                    self.of.setdefault(step, {})[buffer.id] = site

    def within(self, space: Space) -> list[Extent]:
        return [extent for extent in self.extents if extent.space is space]

    @cached_property
    def flags(self) -> list[Extent]:
        """The extents through which atomics can order other accesses."""
        return [extent for extent in self.extents if any(site.is_heeded for site in extent.sites)]


def kind_of(step: MemoryStep, is_atomic: bool) -> Kind:
    if is_atomic:
        return Kind.ATOMIC_WRITE if step.writes else Kind.ATOMIC_READ
    return Kind.WRITE if step.writes else Kind.READ


def global_extents(launch: Launch) -> list[Extent]:
    extents = []
    for storages in extents_of(launch.memory.storages.values()):
        starts = {storage.buffer: storage.address - storages[0].address for storage in storages}
        extents.append(Extent(Space.GLOBAL, max(start + buffer.size for buffer, start in starts.items()), starts))
    return sorted(extents, key=lambda extent: min(buffer.id for buffer in extent.starts))
