"""Tells the clocks and the histories what each step does, and reports what they find."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from simgpu.checks.races.clocks import Channel, Clocks
from simgpu.checks.races.loops import LANE_BITS
from simgpu.checks.races.sites import channel_of, watched_extents
from simgpu.checks.races.surplus import Surplus, in_place_updates
from simgpu.checks.races.uses import Uses
from simgpu.checks.races.waves import Watch
from simgpu.checks.races.workgroups import Ownership
from simgpu.engine.batch import Batch, Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import access_finder
from simgpu.engine.observer import Action, Observer
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Discard, Space
from simgpu.program.ordering import CounterWait, Fence
from simgpu.program.packing import byte_size
from simgpu.program.program import Program
from simgpu.program.ssa import Step
from simgpu.program.steps import Arrive, Atomic, Exit, MemoryStep, Notice, Wait
from simgpu.program.values import UNIFORM

_INSTRUCTION_BYTES = 16  # the most that one machine instruction moves for a lane
_MAX_ACCESSES = (1 << 32 - LANE_BITS) - 1  # in one batch: what a stamp can hold


class Races(Observer):
    def __init__(self, *spaces: Space) -> None:
        self._spaces = spaces

    def start(self, launch: Launch) -> None:
        program = launch.program
        events = [step.event for step in program.steps if isinstance(step, Notice)]
        self._reached = launch.reached
        extents = watched_extents(launch, self._reached, self._spaces)
        self._sites = {(site.step, site.buffer): site for extent in extents for site in extent.sites}
        self._updates = in_place_updates(program, list(self._sites.values()))
        has_agent_fences = any(isinstance(event, Fence) and event.agent for event in events)
        self.ownerships = [Ownership(each, launch, has_agent_fences) for each in extents if each.space is Space.GLOBAL]
        self._counted = {event.counter for event in events if isinstance(event, CounterWait) and event.count}
        self._copies = {step.copy for step in self._reached if step.copy}

        spaces = _unfenced_spaces(program) | ({Space.LDS} if self._copies else set())
        reads = {site.step: site.buffer.space for site in self._sites.values() if site.step.result}
        reads = {step: space for step, space in reads.items() if space in spaces and not step.copy}
        self._use_channels = {step: len(Channel) + position for position, step in enumerate(reads)}
        self._read_kinds = [channel_of(step, space) for step, space in reads.items()]
        self._uses = Uses(program, self._use_channels)

    def begin(self, batch: Batch) -> None:
        if not self._sites:
            return
        clocks = Clocks(batch.launch.program.target, batch.shape, self._read_kinds, self._counted)
        batch.state[self] = Watch(batch, clocks, Surplus(batch, self._updates))

    def before(self, step: Step) -> Action | None:
        if not self._sites:
            return None
        actions = [action for action in (self._follow_reads(step), self._event(step)) if action]
        if len(actions) < 2:
            return actions[0] if actions else None

        def both(group: Group) -> None:
            actions[0](group)
            actions[1](group)

        return both

    def after(self, step: Step) -> Action | None:
        if self._sites and isinstance(step, Wait):
            return lambda group: self._clocks(group).pass_barrier(group.waves, step.location.line)
        return None

    def end(self, batch: Batch) -> None:
        if not self._sites:
            return
        watch: Watch = batch.state.pop(self)
        watch.surplus.report()
        for ownership in self.ownerships:
            if history := watch.histories.get(ownership.extent):
                ownership.merge(batch, history, watch.clocks.milestones)

    def finish(self) -> None:
        for ownership in self.ownerships:
            ownership.report()

    def _clocks(self, group: Group) -> Clocks:
        return group.batch.state[self].clocks

    def _event(self, step: Step) -> Action | None:
        if isinstance(step, MemoryStep):
            return self._access(step)
        if isinstance(step, Notice) and not isinstance(step.event, Discard):
            return lambda group: self._clocks(group).notice(group.waves, step.event)
        if isinstance(step, Arrive):
            return lambda group: self._clocks(group).arrive(group.waves)
        if isinstance(step, Exit):
            return self._exit
        return None

    def _exit(self, group: Group) -> None:
        if not group.whole:
            watch: Watch = group.batch.state[self]
            watch.running = watch.running & ~group.mask
            watch.clocks.end(np.logical_not(watch.running.any(axis=2)))

    def _follow_reads(self, step: Step) -> Action | None:
        carried = self._uses.carried_by(step)
        used = self._uses.used_by(step)

        def follow(group: Group) -> None:
            shadow = group.shadows[self]
            for slot, channels in used:
                if slot in shadow:
                    self._clocks(group).use((shadow[slot] * group.mask).max(axis=2), channels)
            newest = None
            for slot in carried:
                if (reads := shadow.get(slot)) is not None:
                    newest = reads if newest is None else np.maximum(newest, reads)
            if newest is not None and step.result:
                shadow[step.result.slot] = newest

        return follow if carried or used else None

    def _access(self, step: MemoryStep) -> Action | None:
        buffers = [buffer for buffer in self._reached[step] if buffer.space is not Space.PRIVATE and not buffer.scratch]
        sites = {buffer: self._sites[step, buffer] for buffer in buffers if (step, buffer) in self._sites}
        if not buffers or not (sites or self._counted):
            return None
        accesses, channels = access_finder(step), {channel_of(step, buffer.space) for buffer in buffers}
        meets_copies = any(buffer.space is Space.LDS for buffer in sites) and self._copies
        aftermath = self._aftermath(step, channels)

        def run(group: Group) -> None:
            watch: Watch = group.batch.state[self]
            clocks, issued = watch.clocks, watch.clocks.now
            if issued >= _MAX_ACCESSES - len(sites):
                raise step.location.error(
                    f"a wave that makes over {_MAX_ACCESSES:,} accesses cannot be checked for races"
                )
            if meets_copies:
                clocks.expose_copies(copying=step.copy is not None)
            for access in accesses(group) if sites else ():
                if site := sites.get(access.storage.buffer):
                    watch.record(site, access, group, self._use_channels.get(step, site.channel))
            if clocks.now == issued:  # no race is possible, but a counter may count it
                clocks.issue(min(channels))
            for action in aftermath:
                action(group, clocks)

        return run

    def _aftermath(self, step: MemoryStep, channels: set[Channel]) -> list[Callable[[Group, Clocks], object]]:
        actions: list[Callable[[Group, Clocks], object]] = []
        if self._counted and not (step.copy and step.writes):
            channel, instructions = min(channels), -(-byte_size(step.type) // _INSTRUCTION_BYTES)
            actions.append(lambda group, clocks: clocks.count(group.waves, channel, instructions))
        if "plain" in self._copies and Channel.LDS in channels:
            actions.append(lambda group, clocks: clocks.touch_lds(group.waves))
        if isinstance(step, Atomic):
            actions.append(lambda group, clocks: clocks.atomic(group.waves))
        if step in self._use_channels and step.result:
            slot = step.result.slot
            actions.append(lambda group, clocks: group.shadows[self].update({slot: _number(clocks)}))
        return actions


def _number(clocks: Clocks) -> Array:
    return np.full(UNIFORM, clocks.now, np.uint32)


def _unfenced_spaces(program: Program) -> set[Space]:
    """Those whose reads may be pending at some barrier, so that it matters whether they were used."""
    spaces = set()
    for block in program.blocks:
        pending = {Space.LDS, Space.GLOBAL}
        for step in block.steps:
            if isinstance(step, MemoryStep):
                pending = {Space.LDS, Space.GLOBAL}
            elif isinstance(step, Notice) and isinstance(fence := step.event, Fence) and fence.release:
                pending -= {Space.LDS} if fence.lds else set()
                pending -= {Space.GLOBAL} if fence.global_memory else set()
            elif isinstance(step, Arrive):
                spaces |= pending
    return spaces
