"""Does a value that was read in a race reach anything: a store, an address, a branch or a result?

A rerun tags what such reads give. The tags pass through computations as those of undefined values do, bit by bit.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from simgpu.checks.races.detours import Detour, detours
from simgpu.checks.races.influence import Influence
from simgpu.checks.races.ledger import IF_IT_MATTERS, Ledger, RacedBytes, RaceKey
from simgpu.checks.races.rerun import Rerun
from simgpu.checks.races.sites import Extent, Sites
from simgpu.checks.undefined import bits
from simgpu.checks.undefined.rules import greatest, rule_for
from simgpu.engine.access import Access
from simgpu.engine.batch import Batch, Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer, in_turn
from simgpu.engine.tags import TaggedMemory, active_bytes
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer
from simgpu.program.opcodes import Opcode
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock, Step, Value
from simgpu.program.steps import Arrive, Atomic, Branch, Exit, Lookup, MemoryStep, Move, Print, Pure, Repack, Require
from simgpu.program.types import width_of
from simgpu.program.values import THREAD_AXES, UNIFORM, per_element, values_in


def harmless(ledger: Ledger, rerun: Rerun) -> set[RaceKey]:
    """The races with a read in which what is read reaches nothing. Those on one extent are judged together."""
    used = rerun.launch.program.analysis(Influence).used
    pending = {key: race.other for key, race in ledger.races.items() if key.verdict == IF_IT_MATTERS}
    # A compiler would have removed a load that nothing takes. One that is still there is meant, so it is judged.
    guilty = {
        key.extent for key, other in pending.items() if other.site.only_reads and other.site.step.result not in used
    }
    undecided = [key for key in pending if key.extent not in guilty]

    # Most races matter, and one workgroup for each extent shows it.
    examples = {key.extent: key for key in sorted(undecided, key=lambda key: -key.workgroup)}.values()
    trial = rerun.only([pending[key].workgroup for key in examples])
    if len(trial.workgroups) < len(rerun.workgroups):
        guilty = {key.extent for key in set(examples) - _harmless_among(examples, ledger, trial)}
        undecided = [key for key in undecided if key.extent not in guilty]
    if not any(key.is_between_workgroups for key in undecided):
        rerun = rerun.only([key.workgroup for key in undecided])
    return _harmless_among(undecided, ledger, rerun)


def _harmless_among(keys: Iterable[RaceKey], ledger: Ledger, rerun: Rerun) -> set[RaceKey]:
    """Where the tags of two extents meet, one hides the other. So it asks again, without those that it has found."""
    undecided = set(keys)
    while undecided:
        reach = _Reach(rerun.launch.program, rerun.sites, ledger, undecided)
        if not rerun([reach]):
            return set()
        guilty = {key for key in undecided if reach.has_reached(key)}
        undecided -= guilty
        if not guilty or len(reach.reached) == 1:
            break
    return undecided


class _Source(NamedTuple):
    """The bytes of an extent whose reads get a tag."""

    origin: int  # see `bits`
    raced: RacedBytes
    workgroups: Array | None  # that are asked about, if not all


class _Reach(Observer):
    def __init__(self, program: Program, sites: Sites, ledger: Ledger, keys: Collection[RaceKey]) -> None:
        asked = {key.extent for key in keys}
        self._origins = {extent: 2 * n for n, extent in enumerate(sites.extents, 1) if extent in asked}
        self.reached: dict[int, set[int]] = {origin: set() for origin in self._origins.values()}  # in which workgroups
        self._sites = sites
        self._sources: dict[Step, dict[Extent, _Source]] = {}
        for extent, origin in self._origins.items():
            own = [key for key in keys if key.extent is extent]
            everywhere = any(key.is_between_workgroups for key in own)
            source = _Source(
                origin, ledger.raced[extent], None if everywhere else np.array([key.workgroup for key in own])
            )
            for read in _suspect_reads(program, extent, source.raced):
                if everywhere or _may_last_until(read, source.raced.reads):
                    self._sources.setdefault(read, {})[extent] = source
        self._detours = program.analysis(detours)
        self._joins: dict[Step, list[Detour]] = {}  # by the first step after them
        for detour in self._detours.values():
            if detour.join:
                self._joins.setdefault((*detour.join.steps, detour.join.end)[0], []).append(detour)

    def has_reached(self, key: RaceKey) -> bool:
        workgroups = self.reached[self._origins[key.extent]]
        return bool(workgroups) if key.is_between_workgroups else key.workgroup in workgroups

    def start(self, launch: Launch) -> None:
        self._buffers = launch.reached

    def begin(self, batch: Batch) -> None:
        batch.state[self] = {}  # by buffer, the tags in a wave's own memory; by detour, those of its condition

    def before(self, step: Step) -> Action | None:
        rejoin = partial(self._rejoin, step) if step in self._joins and step.predicate is None else None
        return in_turn(rejoin, self._follow(step))

    def before_predicate(self, step: Step) -> Action | None:
        rejoin = partial(self._rejoin, step) if step in self._joins else None
        has_effect = isinstance(step, MemoryStep | Print)
        return in_turn(rejoin, partial(self._sink, list(values_in(step.predicate))) if has_effect else None)

    def _follow(self, step: Step) -> Action | None:
        if isinstance(step, Pure | Lookup):
            return self._computation(step)
        if isinstance(step, MemoryStep):
            return partial(self._access, step)
        if isinstance(step, Branch) and step in self._detours:
            return partial(self._part, step)
        return partial(self._sink, step.operands) if isinstance(step, Branch | Exit | Print | Require) else None

    def _computation(self, step: Pure | Lookup) -> Action:
        slots, rule = [operand.slot for operand in step.operands], rule_for(step)
        is_freeze = isinstance(step, Pure) and step.opcode is Opcode.FREEZE

        def propagate(group: Group) -> None:
            shadow = group.shadows[self]
            if shadow and not shadow.keys().isdisjoint(slots):
                tags = shadow[slots[0]] if is_freeze else rule(step, [shadow.get(slot) for slot in slots], group)
                if tags is not None and tags.any():
                    shadow[step.result.slot] = tags

        return propagate

    def _part(self, branch: Branch, group: Group) -> None:
        if (tags := group.shadows[self].get(branch.operands[0].slot)) is not None:
            state, detour = group.batch.state[self], self._detours[branch]
            tags = tags * group.mask
            if detour.crosses_lanes:
                tags = tags.max(axis=2, keepdims=True) * group.mask
            state[detour] = greatest(state.get(detour), tags)

    def _rejoin(self, step: Step, group: Group) -> None:
        """What the two ways give depends on the condition."""
        state, shadow = group.batch.state[self], group.shadows[self]
        for detour in self._joins[step]:
            if (waiting := state.get(detour)) is not None and (tags := waiting * group.mask).any():
                state[detour] = waiting * ~group.mask
                for value in detour.results:
                    own = bits.smeared(tags.reshape(tags.shape + (1,) * len(value.shape)), width_of(value.type))
                    own = np.broadcast_to(own, tags.shape + value.shape)
                    shadow[value.slot] = np.maximum(own, shadow.get(value.slot, bits.CLEAN))

    def _access(self, step: MemoryStep, group: Group) -> None:
        shadow, memories = group.shadows[self], group.batch.state[self]
        is_own = any(map(_is_own, self._buffers[step]))
        if not (step in self._sources or (is_own and memories) or any(each.slot in shadow for each in step.operands)):
            return
        self._sink(list(values_in(step.mask)), group)
        for part in values_in(step.pointer):
            if (tags := shadow.get(part.slot)) is not None:
                self._note(
                    tags if step.mask is None else _per_run(tags) * _per_run(group.values[step.mask.slot]), group
                )
        tags = greatest(*(shadow.get(value.slot) for value in step.values if value.shape == step.values[0].shape))
        written = None if tags is None else bits.to_memory(tags, step.type)
        stored = None if written is None else written[0] * (written[1] != 0)
        for access in accesses(step, group):
            if _is_own(access.storage.buffer):
                self._in_own_memory(step, access, stored, group)
                continue
            if stored is not None:
                self._note(stored * active_bytes(access) << np.uint64(bits.HALF), group)
            site = self._sites.of.get(step, {}).get(access.storage.buffer.id)
            if site and (source := self._sources.get(step, {}).get(site.extent)):
                self._give(step, _raced_bytes(source, access, site.start, group.batch), group)

    def _in_own_memory(self, step: MemoryStep, access: Access, stored: Array | None, group: Group) -> None:
        memories, buffer = group.batch.state[self], access.storage.buffer
        if buffer not in memories and stored is None:
            return
        if buffer not in memories:
            memories[buffer] = TaggedMemory(buffer, group.batch.shape, np.uint32)
        if step.result:
            self._give(step, memories[buffer].load(access).astype(np.uint64) * active_bytes(access), group)
        if isinstance(step, Atomic) and stored is not None:
            memories[buffer].update(access, np.maximum, stored.astype(np.uint32))
        elif not step.result:
            clean = np.zeros((*UNIFORM, access.offsets.shape[-1] * access.size), np.uint32)
            memories[buffer].store(access, clean if stored is None else stored)

    def _give(self, step: MemoryStep, origins: Array, group: Group) -> None:
        """Tags the result, by byte."""
        if step.result and origins.any():
            shadow, tags = group.shadows[self], bits.from_memory(origins, (origins != 0) * np.uint8(0xFF), step.type)
            shadow[step.result.slot] = np.maximum(tags, shadow.get(step.result.slot, bits.CLEAN))

    def _sink(self, values: Iterable[Value], group: Group) -> None:
        for value in values:
            if (tags := group.shadows[self].get(value.slot)) is not None:
                self._note(tags, group)

    def _note(self, tags: Array, group: Group) -> None:
        """They have reached something, in the active lanes."""
        origins = bits.origin_of(tags) * per_element(group.mask, tags)
        for origin in np.unique(origins[origins != 0]).tolist():
            rows = np.broadcast_to((origins == origin).reshape(len(origins), -1).any(axis=1), group.batch.shape[:1])
            self.reached[origin].update(group.batch.workgroups[rows].tolist())


def _suspect_reads(program: Program, extent: Extent, raced: RacedBytes) -> list[Step]:
    """Shadow memory keeps only a wave's last read of a cell, so reads that can come before a raced one count too."""
    positions = {step: position for position, step in enumerate(program.steps)}
    last = max(map(positions.__getitem__, raced.reads), default=len(positions))
    loops = {read.block.loops[0] for read in raced.reads if read.block.loops}
    reads = (site.step for site in extent.sites if site.step.result)
    return [read for read in reads if positions[read] <= last or not loops.isdisjoint(read.block.loops)]


def _may_last_until(read: Step, others: Collection[Step]) -> bool:
    """Whether a wave can get from a read to one of the others, and not use it and then reach a barrier on the way."""
    # `unused` holds what was read and its copies, until a step has computed with one.
    pending = [(read.block, read.block.steps.index(read), frozenset([read.result]))]
    seen: set[tuple[BasicBlock, bool]] = set()
    while pending:
        block, start, unused = pending.pop()
        for step in block.steps[start:]:
            if step in others:
                return True
            if isinstance(step, Arrive) and step.predicate is None and not unused:
                break
            if not unused.isdisjoint(step.operands):
                is_copy = isinstance(step, Move | Repack) or step.location is read.location
                unused = unused | {step.result} if is_copy else frozenset()
        else:
            pending += [(each, 0, unused) for each in block.successors if (each, bool(unused)) not in seen]
            seen.update((each, bool(unused)) for each in block.successors)
    return False


def _raced_bytes(source: _Source, access: Access, start: int, batch: Batch) -> Array:
    """`[workgroup, wave, lane, byte]`: the origin that each byte of a read gets."""
    offsets = _per_run(np.maximum(access.offsets, 0)[..., None] + np.arange(start, start + access.size))
    workgroups, waves = (
        batch.workgroups.reshape(-1, 1, 1, 1),
        np.arange(batch.shape[1], dtype=np.uint32).reshape(1, -1, 1, 1),
    )
    raced = source.raced.are_raced(offsets, workgroups, waves) & active_bytes(access)
    if source.workgroups is not None:
        raced &= np.isin(workgroups, source.workgroups)
    return raced * np.uint64(source.origin)


def _per_run(values: Array) -> Array:
    return values.reshape(*values.shape[:THREAD_AXES], -1)


def _is_own(buffer: Buffer) -> bool:
    return not buffer.can_race
