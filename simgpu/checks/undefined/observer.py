"""An undefined value is a fault only when it reaches a global store, a print, an address or a branch."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from simgpu.checks.reporting import Culprits
from simgpu.checks.undefined import allocations, bits
from simgpu.checks.undefined.bits import CLEAN
from simgpu.checks.undefined.memory import Definedness
from simgpu.checks.undefined.origins import FIRST_OF_HEAP, Origin, Origins, may_read_past_end
from simgpu.checks.undefined.packets import Packets
from simgpu.checks.undefined.rules import greatest, rule_for
from simgpu.engine.access import Access
from simgpu.engine.batch import Batch, Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import access_finder
from simgpu.engine.observer import Action, Observer
from simgpu.engine.tags import active_bytes
from simgpu.errors import Site
from simgpu.fidelity import Inexact, Level
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer, Discard, Space
from simgpu.program.host import HostBuffer, HostcallBuffer
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import from_bytes, to_bytes
from simgpu.program.ssa import Step
from simgpu.program.steps import (
    Atomic,
    Branch,
    Defined,
    Elementwise,
    Exit,
    Indeterminate,
    Lookup,
    MemoryStep,
    Notice,
    Print,
    Pure,
)
from simgpu.program.types import width_of
from simgpu.program.values import THREAD_AXES, UNIFORM, per_element, values_in

_ADVICE = {
    "uninitialized": "write every element that is read, padding too: a leftover NaN survives a multiplication by zero",
    "inactive-lanes": "move the cross-lane operation out of the divergent code, or keep its sources active",
}
_PRINTED = "what is printed"
# Bytes that, repeated, make the least and greatest integers, a NaN, and large floats of both signs.
_PROBES = (0x00, 0xFF, 0x7B, 0xFB)
_SPARING = (Opcode.AND, Opcode.OR, Opcode.COMPARE_EXCHANGE)  # atomics that may be meant for a part of their word


class UndefinedValues(Observer):
    def start(self, launch: Launch) -> None:
        self._reached = launch.reached
        self._origins = launch.program.analysis(Origins)
        self._launch = launch
        self._records = allocations.Records(launch)

    def begin(self, batch: Batch) -> None:
        batch.state[self] = {}

    def before(self, step: Step) -> Action | None:
        if isinstance(step, Indeterminate):
            slot, tag = step.result.slot, bits.whole(self._origins.of(step), width_of(step.result.type))
            tags = np.broadcast_to(tag, UNIFORM + step.result.shape)
            return lambda group: group.shadows[self].update({slot: tags})
        if isinstance(step, Pure) and step.opcode is Opcode.FREEZE:
            return partial(self._freeze, step)
        if isinstance(step, Defined):
            return partial(self._check_defined, step)
        if isinstance(step, Pure | Lookup):
            return self._computation(step)
        if isinstance(step, MemoryStep):
            return self._memory_step(step)
        if isinstance(step, Branch):
            return lambda group: self._report(step, group, group.shadows[self].get(step.operands[0].slot), "a branch")
        if isinstance(step, Print):
            return partial(self._print, step)
        if isinstance(step, Exit) and step.operands:
            return partial(self._return, step)
        if isinstance(step, Notice) and isinstance(step.event, Discard):
            return partial(self._discard, step.event.buffer)
        return None

    def before_predicate(self, step: Step) -> Action | None:
        if step.predicate is None or not isinstance(step, MemoryStep):
            return None
        slot = step.predicate.slot
        return lambda group: self._report(step, group, group.shadows[self].get(slot), "the mask of an access")

    def finish(self) -> None:
        """A read that outruns another wave's write is a race, and no more."""
        findings = self._launch.findings
        raced = {site.line for each in findings.sorted() if each.kind == "race" for site in each.sites}
        for finding in findings.sorted():
            if finding.kind == "uninitialized" and finding.sites[-1].line in raced:
                findings.remove(finding)

    def _return(self, step: Exit, group: Group) -> None:
        """The caller may never look at it, so it is only a note."""
        for position, value in enumerate(step.operands):
            self._report(step, group, group.shadows[self].get(value.slot), f"result {position}")

    def _print(self, step: Print, group: Group) -> None:
        for value in step.operands:
            self._report(step, group, group.shadows[self].get(value.slot), _PRINTED)

    def _freeze(self, step: Pure, group: Group) -> None:
        """Its bits are no fault any more, but a GPU may have others."""
        shadow = group.shadows[self]
        if (tags := shadow.get(step.operands[0].slot)) is not None:
            shadow[step.result.slot] = bits.renamed(tags, self._origins.of(step))

    def _check_defined(self, step: Defined, group: Group) -> None:
        """LLVM knows nothing of unwritten LDS or inactive lanes. Libraries pass on the filler of unused lanes."""
        shadow = group.shadows[self]
        for tags in (shadow[value.slot] for value in step.operands if value.slot in shadow):
            numbers = bits.origin_of(tags)
            for number in map(int, np.unique(numbers[numbers > self._origins.last_frozen])):
                origin = self._origin(number)
                is_broken = isinstance(origin.step, Elementwise) or origin.step.location is step.location
                is_fault = origin.is_variable or (origin.kind == "poison" and is_broken)
                if (is_fault or origin.kind == "poison") and (culprits := Culprits.among(group, numbers == number)):
                    self._accuse(step, group, culprits, number, "a value that is marked `noundef`", not is_fault)

    def _discard(self, buffer: Buffer, group: Group) -> None:
        if buffer.size and (memory := group.batch.state[self].get(buffer)):
            start = np.zeros((*UNIFORM, 1), np.int64)
            memory.discard(Access(group.batch.storage(buffer.id), start, buffer.size, group.mask[..., None]))

    def _computation(self, step: Pure | Lookup) -> Action | None:
        slots = [operand.slot for operand in step.operands]
        varying = {operand.slot for operand in step.operands if not operand.invariant}
        out, rule, width = step.result.slot, rule_for(step), width_of(step.result.type)
        undefined = step.undefined if isinstance(step, Pure) else ()
        cases = [(case.where, bits.whole(self._origins.of(step, n), width)) for n, case in enumerate(undefined)]
        computes = self._records.may_be_copied and not allocations.only_moves_bits(step)

        def propagate(group: Group) -> None:
            shadow = group.shadows[self]
            if shadow and not shadow.keys().isdisjoint(varying):
                tags = rule(step, [shadow.get(slot) for slot in slots], group)
                if tags is not None and tags.any():
                    shadow[out] = self._records.computed(tags) if computes else tags

        def originate(group: Group) -> None:
            propagate(group)
            operands = group.operands(step)
            for where, tag in cases:
                undefined = where(*operands)
                if undefined.any():
                    self._originate(step, group, undefined, tag)

        return originate if cases else propagate

    def _originate(self, step: Pure | Lookup, group: Group, undefined: Array, tag: np.uint64) -> None:
        shadow, shape = group.shadows[self], step.result.shape
        undefined = undefined.reshape(undefined.shape + (1,) * (THREAD_AXES + len(shape) - undefined.ndim))
        undefined = undefined & per_element(group.mask, undefined)
        if undefined.any():
            # An operand that was undefined already is the better explanation.
            earlier = shadow.get(step.result.slot, CLEAN)
            fresh = np.where(earlier, earlier & ~bits.ones(bits.HALF) | tag & bits.ones(bits.HALF), tag)
            tags = np.where(undefined, fresh, earlier)
            shadow[step.result.slot] = np.broadcast_to(tags, tags.shape[:THREAD_AXES] + shape)

    def _memory_step(self, step: MemoryStep) -> Action:
        operands, accesses = {operand.slot for operand in step.operands}, access_finder(step)
        local = any(buffer.space is not Space.GLOBAL for buffer in self._reached[step])
        recorded = self._records.concern(self._reached[step])
        may_ring = isinstance(step, Atomic) and any(isinstance(each, HostcallBuffer) for each in self._reached[step])
        overhangs = may_read_past_end(step) and any(buffer.size % step.size for buffer in self._reached[step])

        def run(group: Group) -> None:
            shadow = group.shadows[self]
            stored = None
            if overhangs:
                self._mark_overhang(step, group, accesses(group))
            if shadow and not shadow.keys().isdisjoint(operands):
                self._check_address(step, group)
                stored = self._stored(step, shadow)
            if not (local or recorded or self._records.has_made_gaps or may_ring) and stored is None:
                return
            for access in accesses(group):
                if isinstance(access.storage.buffer, HostBuffer):
                    self._touch_host(step, group, access, stored)
                elif access.storage.buffer.space is not Space.GLOBAL:
                    self._touch(step, group, access, stored)
                else:
                    self._touch_global(step, group, access, stored)

        return run

    def _mark_overhang(self, step: MemoryStep, group: Group, accesses: list[Access]) -> None:
        """The engine cuts such a load into bytes. Those that it drops hold whatever follows the buffer."""
        assert step.result
        shadow, origin = group.shadows[self], np.uint64(self._origins.of(step))
        for access in accesses:
            if access.size == 1:
                past = access.active[..., :1] & ~access.active
                tags = bits.from_memory(past * origin, past * np.uint8(0xFF), step.type)
                shadow[step.result.slot] = np.maximum(tags, shadow.get(step.result.slot, CLEAN))

    def _stored(self, step: MemoryStep, shadow: dict[int, Array]) -> tuple[Array, Array] | None:
        """The origin and undefined bits of each byte that the step writes, if there are any."""
        tags = greatest(*(shadow.get(value.slot) for value in step.values if value.shape == step.values[0].shape))
        if tags is None:
            return None
        return bits.to_memory(bits.smeared(tags, width_of(step.type)) if isinstance(step, Atomic) else tags, step.type)

    def _touch(self, step: MemoryStep, group: Group, access: Access, stored: tuple[Array, Array] | None) -> None:
        """An access to LDS or private memory."""
        buffer, memories, shadow = access.storage.buffer, group.batch.state[self], group.shadows[self]
        if buffer not in memories:
            memories[buffer] = Definedness(buffer, group.batch.shape)
        memory: Definedness = memories[buffer]
        if step.result is None:
            return memory.define(access) if stored is None else memory.store(access, *stored)
        if loaded := memory.load(step, access, partial(self._origins.unwritten, step, buffer)):
            tags = bits.from_memory(*loaded, step.type)
            shadow[step.result.slot] = np.maximum(tags, shadow.get(step.result.slot, CLEAN))
        if isinstance(step, Atomic):
            if loaded:
                memory.overwrite(access, _bits_replaced(step, group))
            if stored:
                # A packed element is stored by an atomic on its byte, which spares its neighbours.
                packed = buffer.element_bits < 8 and step.size == 1
                memory.spoil(access, stored[0], stored[1] & _bits_replaced(step, group) if packed else stored[1])

    def _touch_host(self, step: MemoryStep, group: Group, access: Access, stored: tuple[Array, Array] | None) -> None:
        """A record of the printf buffer is all printed. A packet is judged when it is sent."""
        buffer, batch = access.storage.buffer, group.batch
        if access.stray is None:  # as the host's buffers have no bytes, only an access with no lanes is not
            return
        access = replace(access, active=access.stray)
        if not isinstance(buffer, HostcallBuffer):
            if stored is not None:
                self._check_store(step, group, access, *stored)
        elif isinstance(step, Atomic):
            sent = batch.state[Packets].sent(buffer, access) if Packets in batch.state else np.zeros(UNIFORM)
            if culprits := Culprits.of(sent > self._origins.last_frozen, batch.shape):
                self._accuse(step, group, culprits, int(culprits.pick(sent)), _PRINTED)
        elif stored is not None:
            (batch.state.get(Packets) or batch.state.setdefault(Packets, Packets(batch))).store(access, *stored)

    def _touch_global(self, step: MemoryStep, group: Group, access: Access, stored: tuple[Array, Array] | None) -> None:
        threads, copied = group.batch.shape, None
        if stored is not None:
            origins, masks = stored
            if self._records.may_be_copied and step.result is None:
                copied = self._records.copied(origins, masks)
                masks, copied = masks & ~copied, copied if (copied * active_bytes(access)).any() else None
            self._check_store(step, group, access, origins, masks)
        if step.result is None:
            self._records.store(access, threads, copied)
        elif loaded := self._records.load(step, access, threads):
            shadow, tags = group.shadows[self], bits.from_memory(*loaded, step.type)
            shadow[step.result.slot] = np.maximum(tags, shadow.get(step.result.slot, CLEAN))
            if isinstance(step, Atomic):
                replaced = _bits_replaced(step, group)
                if step.opcode not in _SPARING:
                    self._check_store(step, group, access, loaded[0], loaded[1] & ~replaced)
                self._records.overwrite(access, replaced)

    def _origin(self, number: int) -> Origin:
        return self._origins[number] if number < FIRST_OF_HEAP else self._records.origin(number)

    def _check_address(self, step: MemoryStep, group: Group) -> None:
        def per_run(values: Array) -> Array:
            return values.reshape(*values.shape[:THREAD_AXES], -1)

        shadow = group.shadows[self]
        tags = greatest(*(per_run(shadow[part.slot]) for part in values_in(step.pointer) if part.slot in shadow))
        if step.mask is not None:
            self._report(step, group, shadow.get(step.mask.slot), "the mask of an access")
            if tags is not None:
                tags = np.where(per_run(group.values[step.mask.slot]), tags, CLEAN)
        self._report(step, group, tags, "an address")

    def _check_store(self, step: MemoryStep, group: Group, access: Access, origins: Array, masks: Array) -> None:
        wrong = self._unless_frozen(group, origins, (masks != 0) & active_bytes(access))
        if culprits := Culprits.among(group, wrong):
            byte = int(culprits.pick(wrong).argmax())
            offset = int(culprits.pick(access.offsets)[byte // access.size]) + byte % access.size
            buffer = access.storage.buffer
            element = _PRINTED if isinstance(buffer, HostBuffer) else buffer.element_at(offset)
            self._accuse(step, group, culprits, int(culprits.pick(origins)[byte]), element)

    def _report(self, step: Step, group: Group, tags: Array | None, use: str) -> None:
        if tags is None:
            return
        origins = bits.origin_of(tags)
        if culprits := Culprits.among(group, self._unless_frozen(group, origins, tags != 0)):
            self._accuse(step, group, culprits, int(culprits.pick(origins).max()), use, isinstance(step, Exit))

    def _unless_frozen(self, group: Group, origins: Array, matters: Array) -> Array:
        """Where a frozen value matters, the result only rests on the zeros that stand for it."""
        if not self._origins.last_frozen:
            return matters
        frozen = matters & (origins <= self._origins.last_frozen)
        used = frozen & per_element(group.mask, frozen)
        for number in np.unique(np.broadcast_to(origins, used.shape)[used]):
            location = self._origins[int(number)].step.location
            self._launch.doubts.add(Inexact(location.line, location.name, Level.ASSUMED))
        return matters & ~frozen

    def _accuse(
        self, step: Step, group: Group, culprits: Culprits, number: int, use: str, is_note: bool = False
    ) -> None:
        origin = self._origin(number)
        line, what = origin.step.location.line, "poison" if origin.kind == "poison" else "an undefined value"
        message = (
            f"{what} from line {line} reaches {use}, in {culprits.lanes} of wave {culprits.first[1]}: {origin.reason}"
        )
        source = Site(line, "it comes from here", callers=origin.step.callers)
        finding = culprits.finding(group, step, origin.kind, message, _ADVICE.get(origin.kind, ""), [source])
        (self._launch.notes if is_note else self._launch.findings).add(finding)


def _bits_replaced(step: Atomic, group: Group) -> Array:
    """By byte, the bits that come out alike whatever was there: all for an exchange, some for a packed element."""
    unpack, values = from_bytes(step.type), [group.values[value.slot] for value in step.values]
    olds = (unpack(np.full((*UNIFORM, step.size), byte, np.uint8)) for byte in _PROBES)
    first, *others = (to_bytes(step.combine(old, *values), width_of(step.type)) for old in olds)
    return ~reduce(np.bitwise_or, (first ^ other for other in others))
