"""Which memory needs watching for races, and the steps that touch it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from simgpu.checks.races.clocks import Channel
from simgpu.engine.launch import Launch
from simgpu.program.buffers import Buffer, Space
from simgpu.program.steps import Atomic, MemoryStep

WRITE, READ, ATOMIC = 0, 1, 2


@dataclass(eq=False)
class Extent:
    """One buffer, or several arguments that overlap."""

    space: Space
    size: int = 0
    starts: dict[Buffer, int] = field(default_factory=dict)
    sites: list[AccessSite] = field(default_factory=list)


@dataclass(eq=False)
class AccessSite:
    """A step, as it touches one buffer."""

    step: MemoryStep
    buffer: Buffer
    extent: Extent
    number: int  # among the extent's sites
    kind: int

    def __post_init__(self) -> None:
        self.start = self.extent.starts[self.buffer]
        self.channel = channel_of(self.step, self.buffer.space)
        self.line = self.step.location.line


def channel_of(step: MemoryStep, space: Space) -> Channel:
    if step.copy == "async":
        return Channel.ASYNC_TARGET if step.writes else Channel.ASYNC_SOURCE
    if step.copy:
        return Channel.COPY_TARGET if step.writes else Channel.COPY_SOURCE
    return Channel.LDS if space is Space.LDS else Channel.GLOBAL_WRITE if step.writes else Channel.GLOBAL_READ


def watched_extents(
    launch: Launch, reached: Mapping[MemoryStep, list[Buffer]], spaces: Collection[Space]
) -> list[Extent]:
    """Those that lanes share and some step can write."""
    written = {buffer for step, buffers in reached.items() if step.writes for buffer in buffers if not buffer.read_only}
    shared = [each for each in launch.memory.buffers if each.space is Space.LDS and each.size and not each.scratch]
    extents = [*(Extent(Space.LDS, each.size, {each: 0}) for each in shared), *_global_extents(launch)]
    extents = [extent for extent in extents if extent.space in spaces and not written.isdisjoint(extent.starts)]
    extent_of = {buffer: extent for extent in extents for buffer in extent.starts}
    updated = {
        each for step, buffers in reached.items() if isinstance(step, Atomic) and step.writes for each in buffers
    }
    for step, buffers in reached.items():
        for buffer in buffers:
            if (extent := extent_of.get(buffer)) and not (step.writes and buffer.read_only):
                # An atomic load is only a read, unless there are atomic updates that it must be at peace with.
                is_atomic = isinstance(step, Atomic) and not updated.isdisjoint(extent.starts)
                kind = ATOMIC if is_atomic else WRITE if step.writes else READ
                extent.sites.append(AccessSite(step, buffer, extent, len(extent.sites), kind))
    return extents


def _global_extents(launch: Launch) -> list[Extent]:
    extents: list[Extent] = []
    origin = 0
    for storage in sorted(launch.memory.storages.values(), key=lambda storage: storage.address):
        if not storage.buffer.size:
            continue
        if not extents or storage.address >= origin + extents[-1].size:
            origin = storage.address
            extents.append(Extent(Space.GLOBAL))
        extents[-1].starts[storage.buffer] = start = storage.address - origin
        extents[-1].size = max(extents[-1].size, start + storage.buffer.size)
    return sorted(extents, key=lambda extent: min(buffer.id for buffer in extent.starts))
