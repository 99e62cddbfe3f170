"""Follows clocks from wave to wave through atomics.

A release takes a copy of the wave's clock. An atomic write leaves that copy at its address, the *flag*. An atomic read
hears what the flag holds, and an acquire makes that part of the reader's own clock. Accesses that go past the
caches need no release: any atomic write leaves those that have ended.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from simgpu.checks.races.clocks import Clocks
from simgpu.checks.races.releases import NO_CLOCK, LaunchClock, Releases
from simgpu.checks.races.sites import AccessSite, Extent
from simgpu.engine.access import Access
from simgpu.engine.batch import Batch, Group
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Space
from simgpu.program.opcodes import Opcode
from simgpu.program.ordering import RELAXED, Fence, Scope
from simgpu.program.packing import to_bytes
from simgpu.program.steps import Atomic, Load, MemoryStep
from simgpu.program.types import width_of

_MEETINGS = 4  # remembered; a split barrier lets a wave get one ahead of the slowest


class Knowledge(NamedTuple):
    """What a wave knows of other workgroups. Each clock includes those above it."""

    acquired: LaunchClock = NO_CLOCK  # by the wave itself, so that its cache holds nothing older
    relayed: LaunchClock = NO_CLOCK  # acquired by some wave of its workgroup, which has since met it at a barrier
    offered: LaunchClock = NO_CLOCK  # heard from its own workgroup, so an acquire of workgroup scope would take it
    heard: LaunchClock = NO_CLOCK  # by any relaxed atomic

    def acquiring(self, clock: LaunchClock) -> Knowledge:
        """An acquire empties the wave's cache, so it may also rely on what was relayed."""
        known = self.relayed | clock
        return Knowledge(known, known, self.offered | known, self.heard | known)

    def meeting(self, others: Knowledge) -> Knowledge:
        relayed = self.relayed | others.relayed
        return Knowledge(self.acquired, relayed, self.offered | relayed, self.heard | others.heard)


@dataclass
class _Flag:
    """What the atomic writes to one address have left there, since the last that did not read it."""

    for_all: LaunchClock = NO_CLOCK
    by_workgroup: dict[int, LaunchClock] = field(default_factory=dict)


class _Address(NamedTuple):
    extent: Extent
    offset: int
    workgroup: int  # whose LDS it is, or -1


class Handoffs:
    """Of one run, whose batches take turns on one thread."""

    def __init__(self, clock_shape: tuple[int, ...]) -> None:
        self.releases = Releases(clock_shape)
        self.flags: defaultdict[_Address, _Flag] = defaultdict(_Flag)
        self.knowledge = [Knowledge()]  # all that any wave has had, so that a number can stand for it


class _Fenced:
    """For each wave of a batch, its clock at its last release fence of some scope."""

    def __init__(self, clocks: Clocks) -> None:
        self.clocks = np.zeros_like(clocks.known)
        self.knowledge = np.zeros(clocks.known.shape[:2], np.int64)
        self.is_new = np.zeros(clocks.known.shape[:2], bool)  # not yet among the `Releases`
        self.has_run = np.zeros_like(self.is_new)
        self.messages: dict[tuple[int, int], LaunchClock] = {}  # by row and wave: what an atomic write carries


class BatchHandoffs:
    """A row is a workgroup of the batch."""

    def __init__(self, handoffs: Handoffs, batch: Batch, clocks: Clocks) -> None:
        clocks.listen()
        self.knowledge = np.zeros(batch.shape[:2], np.int64)  # by row and wave: an index of `Handoffs.knowledge`
        self._all, self._releases, self._clocks = handoffs, handoffs.releases, clocks
        self._workgroups, self._arrived = batch.workgroups.tolist(), batch.arrived
        self._fenced = {scope: _Fenced(clocks) for scope in (Scope.AGENT, Scope.WORKGROUP)}  # the older first
        self._meetings: defaultdict[tuple[int, int], Knowledge] = defaultdict(Knowledge)  # by row and barrier
        # What fences of agent scope had released: by row and barrier, and by the row and wave that have passed it.
        self._released_before: defaultdict[tuple[int, int], LaunchClock] = defaultdict(LaunchClock)
        self._released_by_mates: defaultdict[tuple[int, int], LaunchClock] = defaultdict(LaunchClock)
        self._last_heeded: dict[tuple[int, int], _Address] = {}
        self._unreleased: dict[tuple[int, int], tuple[bytes, LaunchClock]] = {}  # by row and wave: see `_past_caches`
        self._has_several_l2s = batch.launch.program.target.has("several_l2s")

    def release(self, waves: Array, fence: Fence) -> None:
        chosen = np.nonzero(np.broadcast_to(waves, self.knowledge.shape))
        for scope in _scopes_reached(fence):
            fenced = self._fenced[scope]
            if fence.writes_back or scope is Scope.WORKGROUP:
                clocks = self._clocks.to_release(*chosen)
            else:
                clocks = self._clocks.without_write_back(*chosen, has_several_l2s=self._has_several_l2s)
                clocks = np.maximum(clocks, fenced.clocks[chosen])
            fenced.clocks[chosen], fenced.is_new[chosen], fenced.has_run[chosen] = clocks, True, True
            if fence.global_memory:
                fenced.knowledge[chosen] = self.knowledge[chosen]

    def acquire(self, waves: Array, fence: Fence) -> None:
        if not fence.covers(Space.GLOBAL):
            return
        for row, wave, known in self._informed(waves):
            self._change(row, wave, known.acquiring(known.heard if fence.scope is Scope.AGENT else known.offered))

    def arrive(self, waves: Array) -> None:
        """Called before the batch counts the arrival."""
        for row, wave, known in self._informed(waves):
            meeting = row, int(self._arrived[row, wave] + 1) % _MEETINGS
            self._meetings[meeting] = self._meetings[meeting].meeting(known)
        for row, wave in np.argwhere(waves & self._fenced[Scope.AGENT].has_run).tolist():
            meeting = row, int(self._arrived[row, wave] + 1) % _MEETINGS
            self._released_before[meeting] |= self._messages(row, wave)[Scope.AGENT]

    def pass_barrier(self, waves: Array) -> None:
        if not (self._meetings or self._released_before):
            return
        for row, wave in np.argwhere(np.broadcast_to(waves, self.knowledge.shape)).tolist():
            meeting = row, int(self._arrived[row, wave]) % _MEETINGS
            if others := self._meetings.get(meeting):
                self._change(row, wave, self._known(row, wave).meeting(others))
            if released := self._released_before.get(meeting):
                self._released_by_mates[row, wave] |= released

    def atomic(self, site: AccessSite, access: Access, group: Group) -> None:
        """Called once the step has run. Its lanes went in order."""
        step = site.step
        relaxed = replace(RELAXED, scope=step.scope)
        ordering, on_failure = (step.ordering, step.on_failure) if isinstance(step, Atomic) else (relaxed, None)
        if site.buffer.is_barrier:  # as HIP promises, though ROCm 6's library invalidates only before it waits
            ordering = replace(ordering, acquire=True, global_memory=True)
        reads = step.reads if isinstance(step, Atomic) else isinstance(step, Load)
        attached = cache(partial(self._release_now, ordering))  # one for each wave, whatever its lanes touch
        for row, wave, offset, writes in _turns(step, access, group):
            address = _Address(
                site.extent, site.start + offset, self._workgroups[row] if site.space is Space.LDS else -1
            )
            if not reads:  # it ends the release sequence
                self._all.flags.pop(address, None)
            if ordering.scope is Scope.WAVE:
                continue
            is_wide = ordering.scope is Scope.AGENT and site.space is Space.GLOBAL
            flag, workgroup = self._all.flags[address], self._workgroups[row]
            near, far = flag.by_workgroup.get(workgroup, NO_CLOCK), flag.for_all if is_wide else NO_CLOCK
            if writes:
                messages = self._messages(row, wave)
                if ordering.release:
                    messages |= dict.fromkeys(_scopes_reached(ordering), attached(row, wave))
                unreleased = self._past_caches(row, wave)
                flag.by_workgroup[workgroup] = near | messages[Scope.WORKGROUP] | unreleased
                if is_wide:
                    flag.for_all |= (
                        messages[Scope.AGENT] | self._released_by_mates.get((row, wave), NO_CLOCK) | unreleased
                    )
            if site.is_heeded:
                self._last_heeded[row, wave] = address
            # A wave may poll with relaxed reads, and then acquire with one more whose result it ignores.
            if reads and self._last_heeded.get((row, wave)) == address:
                self._hear(row, wave, near, far, ordering if writes or on_failure is None else on_failure)

    def empty_caches(self, waves: Array, acquire: Fence) -> None:
        for row, wave, known in self._informed(waves) if acquire.covers(Space.GLOBAL) else ():
            self._change(row, wave, known.acquiring(NO_CLOCK))

    def _hear(self, row: int, wave: int, near: LaunchClock, far: LaunchClock, ordering: Fence) -> None:
        """`near` is what the wave's own workgroup left at the flag."""
        if not (message := far | near):
            return
        known, workgroup = self._known(row, wave), self._workgroups[row]
        known = known._replace(offered=known.offered | near, heard=known.heard | message)
        of_mates = self._releases.clock_of(workgroup, message)
        self._clocks.hear(row, wave, of_mates, Scope.AGENT)
        if near:
            self._clocks.hear(row, wave, self._releases.clock_of(workgroup, near), Scope.WORKGROUP)
        if ordering.acquire:
            self._clocks.learn(row, wave, of_mates, ordering)
            known = known.acquiring(message) if ordering.covers(Space.GLOBAL) else known
        self._change(row, wave, known)

    def _messages(self, row: int, wave: int) -> dict[Scope, LaunchClock]:
        """By scope: what the wave's fences have released."""
        for fenced in self._fenced.values():
            if fenced.is_new[row, wave]:
                known = self._all.knowledge[fenced.knowledge[row, wave]].relayed
                message = self._releases.add(self._workgroups[row], wave, fenced.clocks[row, wave], known)
                fenced.messages[row, wave] = message
                fenced.is_new[row, wave] = False
        return {scope: fenced.messages.get((row, wave), NO_CLOCK) for scope, fenced in self._fenced.items()}

    def _release_now(self, ordering: Fence, row: int, wave: int) -> LaunchClock:
        (clock,) = self._clocks.to_release(np.array([row]), np.array([wave]))
        known = self._known(row, wave).relayed if ordering.global_memory else NO_CLOCK
        return self._releases.add(self._workgroups[row], wave, clock, known)

    def _past_caches(self, row: int, wave: int) -> LaunchClock:
        if not self._clocks.progress.streams.coherent.any():
            return NO_CLOCK
        clock = self._clocks.past_caches(row, wave)
        last, message = self._unreleased.get((row, wave), (bytes(clock.nbytes), NO_CLOCK))
        if clock.tobytes() != last:
            message = self._releases.add(self._workgroups[row], wave, clock, is_partial=True)
            self._unreleased[row, wave] = clock.tobytes(), message
        return message

    def _known(self, row: int, wave: int) -> Knowledge:
        return self._all.knowledge[self.knowledge[row, wave]]

    def _informed(self, waves: Array) -> Iterator[tuple[int, int, Knowledge]]:
        """Those of the waves that have heard anything."""
        for row, wave in np.argwhere(waves & (self.knowledge != 0)).tolist():
            yield row, wave, self._known(row, wave)

    def _change(self, row: int, wave: int, known: Knowledge) -> None:
        if known != self._known(row, wave):
            self.knowledge[row, wave] = len(self._all.knowledge)
            self._all.knowledge.append(known)


def _scopes_reached(release: Fence) -> list[Scope]:
    return (
        [Scope.WORKGROUP, Scope.AGENT] if release.scope is Scope.AGENT and release.global_memory else [Scope.WORKGROUP]
    )


def _turns(step: MemoryStep, access: Access, group: Group) -> Iterator[tuple[int, int, int, bool]]:
    """The row, wave and offset of each active lane, and whether it wrote. Lanes of a wave that agree count once."""
    shape, wrote = (*group.batch.shape, access.offsets.shape[-1]), np.array(step.writes)
    if isinstance(step, Atomic) and step.opcode is Opcode.COMPARE_EXCHANGE:
        old, expected = (
            to_bytes(group.values[each.slot], width_of(step.type)) for each in (step.result, step.values[1])
        )
        wrote = (old == expected).all(axis=-1, keepdims=True)
    active = np.nonzero(np.broadcast_to(access.active, shape))
    columns = (*active[:2], *(np.broadcast_to(each, shape)[active] for each in (access.offsets, wrote)))
    return iter(dict.fromkeys(zip(*(column.tolist() for column in columns))))
