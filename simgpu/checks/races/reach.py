"""Does a value that was read in a race reach anything: a store, a branch, a result, or an address that may stray?

A rerun tags what such reads give. The tags pass through computations as those of undefined values do, bit by bit.
A load is one more computation: its result takes the tags of all that decides whether it reads, and where.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from simgpu.checks.races.detours import Detour, detours
from simgpu.checks.races.ledger import Ledger, RacedBytes, RaceKey
from simgpu.checks.races.sites import AccessSite, Extent, Sites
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
from simgpu.program.steps import (
    Arrive,
    Atomic,
    Branch,
    Exit,
    Load,
    Lookup,
    MemoryStep,
    Move,
    Print,
    Pure,
    Repack,
    Require,
)
from simgpu.program.types import INDEX, width_of
from simgpu.program.values import DESCRIPTOR_SPAN, THREAD_AXES, UNIFORM, per_element, values_in

# In a tag: the value is computed from raced bits. Without it, those only chose among values that owe them nothing.
_COMPUTED = np.uint64(1 << 63)
_NO_TAGS = np.zeros(UNIFORM, np.uint64)


class _Source(NamedTuple):
    """The bytes of an extent whose reads get a tag."""

    origin: int  # see `bits`
    raced: RacedBytes
    workgroups: Array | None  # that are asked about, if not all


class Reach(Observer):
    def __init__(
        self,
        program: Program,
        sites: Sites,
        ledger: Ledger,
        keys: Collection[RaceKey],
        apart: Container[AccessSite] = (),
    ) -> None:
        """The reads of an extent share one origin. If some are to be told `apart`, only those get tags."""
        self._origins: dict[Extent | AccessSite, int] = {}
        self._reached: defaultdict[int, set[int]] = defaultdict(set)  # by origin: in which workgroups
        self._sites = sites
        self._sources: dict[Step, dict[Extent, _Source]] = {}
        asked = {key.extent for key in keys}
        for extent in filter(asked.__contains__, sites.extents):
            own, raced = [key for key in keys if key.extent is extent], ledger.raced[extent]
            everywhere = any(key.is_between_workgroups for key in own)
            workgroups = None if everywhere else np.array([key.workgroup for key in own])
            for read in suspect_reads(program, extent, raced):
                if (read in apart or not apart) and (everywhere or _may_last_until(read.step, raced.reads)):
                    origin = self._origins.setdefault(read if apart else extent, 2 * len(self._origins) + 2)
                    self._sources.setdefault(read.step, {})[extent] = _Source(origin, raced, workgroups)
        self._detours = program.analysis(detours)
        self._joins: dict[Step, list[Detour]] = {}  # by the first step after them
        for detour in self._detours.values():
            if detour.join:
                self._joins.setdefault((*detour.join.steps, detour.join.end)[0], []).append(detour)

    @property
    def origins(self) -> int:
        return len(self._origins)

    def workgroups_reached(self, reads: Extent | AccessSite) -> set[int]:
        return self._reached[self._origins.get(reads, 0)]

    def has_reached(self, key: RaceKey) -> bool:
        workgroups = self.workgroups_reached(key.extent)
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
        if isinstance(step, Load):
            return in_turn(rejoin, partial(self._give_tags_of, step, list(values_in(step.predicate))))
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
        moved = step.moved if isinstance(step, Move) and step.opcode is Opcode.SELECT else 0
        places = _places(step)

        def propagate(group: Group) -> None:
            shadow = group.shadows[self]
            if shadow and not shadow.keys().isdisjoint(slots):
                given = [shadow.get(slot) for slot in slots]
                tags = given[0] if is_freeze else rule(step, given, group)
                if moved and tags is not None and given[moved] is not None:
                    chosen = rule(step, [*given[:moved], None], group)
                    tags = tags & ~_COMPUTED | (bits.CLEAN if chosen is None else chosen & _COMPUTED)
                if places and tags is not None and sum(each is not None for each in given) == 1:
                    tags = _as_far_as_carried(step, given, tags, group)
                if tags is not None and tags.any():
                    shadow[step.result.slot] = tags

        return propagate

    def _part(self, branch: Branch, group: Group) -> None:
        if (tags := group.shadows[self].get(branch.operands[0].slot)) is not None:
            state, detour = group.batch.state[self], self._detours[branch]
            counts_trips = detour.join and detour.join.loops != branch.block.loops
            tags = (tags if counts_trips else tags & ~_COMPUTED) * group.mask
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
                    _spoil(value, tags, shadow)

    def _access(self, step: MemoryStep, group: Group) -> None:
        shadow, memories = group.shadows[self], group.batch.state[self]
        is_own = any(map(_is_own, self._buffers[step]))
        if not (step in self._sources or (is_own and memories) or any(each.slot in shadow for each in step.operands)):
            return
        if isinstance(step, Load):
            self._note_strays(step, group)
        else:
            self._sink(list(values_in(step.mask)), group)
            for part in values_in(step.pointer):
                if (tags := shadow.get(part.slot)) is not None:
                    self._note(_per_run(tags) * _unmasked(step, group), group)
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
        if isinstance(step, Load):
            self._give_tags_of(step, step.operands, group)

    def _give_tags_of(self, load: Load, values: Iterable[Value], group: Group) -> None:
        """Each element of the result takes those of its own address and mask."""
        shadow = group.shadows[self]
        for value in values:
            if (tags := shadow.get(value.slot)) is not None:
                tags = _per_run(tags) * (value is load.mask or value is load.predicate or _unmasked(load, group))
                is_by_element = load.result.shape[:1] == tags.shape[-1:]
                _spoil(load.result, tags if is_by_element else tags.max(axis=-1), shadow)

    def _note_strays(self, load: Load, group: Group) -> None:
        """Other values of the tagged bits may take it outside its buffer, whatever becomes of its result."""
        shadow, (buffer, offset, descriptor) = group.shadows[self], load.pointer

        def tags_of(value: Value | None) -> Array:
            return _per_run(shadow.get(value.slot, _NO_TAGS) if value else _NO_TAGS)

        # Machine code turns a load off by EXEC, which then also chooses what the address's registers hold.
        is_steered, masking = tags_of(load.predicate) != 0, tags_of(load.mask)
        may_run = _unmasked(load, group) | (masking != 0)
        for part in values_in((buffer, descriptor)):
            self._note(_computed_where(is_steered, tags_of(part)) * may_run, group)
        # An offset that a descriptor drops is one more way to turn it off.
        placing = _computed_where(is_steered | (descriptor is not None), tags_of(offset))
        if (tags := np.maximum(placing, masking) * may_run).any():
            self._note(tags * _may_stray(load, bits.mask_of(placing, width_of(offset.type)), group), group)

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
            if (others := shadow.get(step.result.slot)) is not None:
                tags = np.where(others, bits.smeared(np.maximum(tags, others), width_of(step.type)), tags)
            shadow[step.result.slot] = tags

    def _sink(self, values: Iterable[Value], group: Group) -> None:
        for value in values:
            if (tags := group.shadows[self].get(value.slot)) is not None:
                self._note(tags, group)

    def _note(self, tags: Array, group: Group) -> None:
        """They have reached something, in the active lanes."""
        origins = bits.origin_of(tags & ~_COMPUTED) * per_element(group.mask, tags)
        for origin in np.unique(origins[origins != 0]).tolist():
            rows = np.broadcast_to((origins == origin).reshape(len(origins), -1).any(axis=1), group.batch.shape[:1])
            self._reached[origin].update(group.batch.workgroups[rows].tolist())


def suspect_reads(program: Program, extent: Extent, raced: RacedBytes) -> list[AccessSite]:
    """Shadow memory keeps only a wave's last read of a cell, so reads that can come before a raced one count too."""
    positions = {step: position for position, step in enumerate(program.steps)}
    last = max(map(positions.__getitem__, raced.reads), default=len(positions))
    loops = {read.block.loops[0] for read in raced.reads if read.block.loops}
    reads = (site for site in extent.sites if site.step.result)
    return [read for read in reads if positions[read.step] <= last or not loops.isdisjoint(read.step.block.loops)]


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
    return raced * np.uint64(source.origin | int(_COMPUTED) >> bits.HALF)


def _spoil(value: Value, tags: Array, shadow: dict[int, Array]) -> None:
    """All bits of the value depend on what has those tags, which lack its last axes."""
    if tags.any():
        tags = tags.reshape(tags.shape + (1,) * (THREAD_AXES + len(value.shape) - tags.ndim))
        own = shadow.get(value.slot, bits.CLEAN)
        spoiled = np.where(tags, bits.smeared(np.maximum(tags, own), width_of(value.type)), own)
        shadow[value.slot] = np.broadcast_to(spoiled, spoiled.shape[:THREAD_AXES] + value.shape)


def _places(step: Step) -> bool:
    """Whether it scales or shifts an index, by an amount that the launch has settled, or into an address."""
    if not isinstance(step, Pure) or step.opcode not in (Opcode.ADD, Opcode.MUL) or width_of(step.result.type) > 64:
        return False
    return any(each.invariant for each in step.operands) or (step.opcode is Opcode.ADD and step.result.type == INDEX)


def _as_far_as_carried(step: Pure | Lookup, given: list[Array | None], tags: Array, group: Group) -> Array:
    """A bounded index stays so: the top bits that its extremes share are clean, as are those below its stride."""
    width, is_sum = width_of(step.result.type), isinstance(step, Pure) and step.opcode is Opcode.ADD
    value, by = (each.astype(np.uint64) for each in group.operands(step)[:: -1 if given[0] is None else 1])
    (free,) = (bits.mask_of(each, width) for each in given if each is not None)
    combine = np.add if is_sum else np.multiply
    differing = combine(value & ~free, by) ^ combine(value | free, by)
    for shift in (1, 2, 4, 8, 16, 32):
        differing |= differing >> np.uint64(shift)
    masks = bits.mask_of(tags, width) & (differing if is_sum else differing & (by | np.negative(by)))
    may_wrap = combine(value | free, by, dtype=np.float64) >= 2.0**width
    return np.where(may_wrap, tags, bits.tagged(bits.origin_of(tags), masks, width))


def _computed_where(wanted: Array, tags: Array) -> Array:
    """In the lanes that are `wanted`, it leaves only the tags of what is computed from raced bits."""
    return tags * (~wanted | (tags >= _COMPUTED))


def _may_stray(load: Load, free: Array, group: Group) -> Array:
    """By run: whether the load can end outside its buffer, if the `free` bits of its offset take any values."""
    ids, offsets = (_per_run(group.values[value.slot]) for value in load.pointer[:2])
    sizes, size = group.batch.launch.memory.sizes.take(ids, mode="clip"), np.uint64(load.size)
    if load.pointer.descriptor is None:
        return ((offsets | free) > sizes - size) | (sizes < size)
    start, records = (_per_run(group.values[value.slot]) for value in load.pointer.descriptor)
    lowest, highest = (each % np.uint64(DESCRIPTOR_SPAN) for each in (offsets & ~free, offsets | free))
    return (lowest < records) & ((start > sizes) | (np.minimum(highest + size, records) > sizes - start))


def _unmasked(step: MemoryStep, group: Group) -> Array:
    return _per_run(group.values[step.mask.slot]) if step.mask else np.ones((*UNIFORM, 1), bool)


def _per_run(values: Array) -> Array:
    return values.reshape(*values.shape[:THREAD_AXES], -1)


def _is_own(buffer: Buffer) -> bool:
    return not buffer.can_race
