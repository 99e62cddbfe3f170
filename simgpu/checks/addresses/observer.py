"""A buffer descriptor turns a wrong address into a quiet zero, and a 32-bit offset may wrap."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from simgpu.checks.addresses.offsets import (
    LARGE,
    MASKED,
    MINUS_ONE,
    NEAR,
    NO_LIMIT,
    WRAPPED,
    all_offsets,
    masked_offsets,
)
from simgpu.checks.reporting import Culprits
from simgpu.engine.access import Access
from simgpu.engine.batch import Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import accesses
from simgpu.engine.observer import Action, Observer
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import greatest, least
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import MemoryStep, Pure
from simgpu.program.values import DESCRIPTOR_SPAN, THREAD_AXES, Descriptor


class Addresses(Observer):
    def start(self, launch: Launch) -> None:
        is_large = any(buffer.size > LARGE for buffer in launch.memory.buffers)
        self._offsets = launch.program.analysis(all_offsets if is_large else masked_offsets)
        entry = launch.program.blocks[0]
        self._first = (*entry.steps[:1], entry.end)[0]
        self._invariant_tags: dict[int, Array] = {}
        with np.errstate(all="ignore"):
            for value in self._offsets.followed:
                if value.invariant and isinstance(value.step, Pure):
                    self._offsets.follow(value.step, self._invariant_tags, launch.values)

    def before_predicate(self, step: Step) -> Action | None:
        return self._seed if step is self._first else None

    def before(self, step: Step) -> Action | None:
        return self._seed if step is self._first and self._invariant_tags else None

    def after(self, step: Step) -> Action | None:
        if isinstance(step, MemoryStep):
            is_watched = step.pointer.descriptor or self._offsets.wraps
            return partial(self._access, step) if is_watched else None
        if isinstance(step, Pure) and step.result in self._offsets.followed:
            return lambda group: self._offsets.follow(step, group.shadows[self], group.values)
        return None

    def _seed(self, group: Group) -> None:
        group.shadows[self].update(self._invariant_tags)

    def _access(self, step: MemoryStep, group: Group) -> None:
        """Nearly every access passes on a look at its greatest offset."""
        values, (_, offset, descriptor) = group.values, step.pointer
        is_cut = descriptor and greatest(values[offset.slot]) + step.size > least(values[descriptor.size.slot])
        if not (is_cut or self._offsets.wraps):
            return
        tags = self._offsets.tags(offset, group.shadows[self], values)
        for access in accesses(step, group):
            runs = _Runs(step, group, access)
            own = np.uint8(0) if tags is None else runs.each(tags)
            _check_wrap(runs, own & WRAPPED != 0)
            if descriptor and not descriptor.size.shape and access.clamped is not None:
                _check_dropped(runs, descriptor, access.clamped & ~_is_masked(runs, descriptor, own))


class _Runs:
    """The runs of one access. A buffer descriptor may have cut each of the step's into several."""

    def __init__(self, step: MemoryStep, group: Group, access: Access) -> None:
        self.step, self.group, self.access, self.buffer = step, group, access, access.storage.buffer
        self._pieces = step.size // access.size

    def each(self, per_address: Array) -> Array:
        """As `[workgroup, wave, lane, run]`."""
        flat = per_address.reshape(*per_address.shape[:THREAD_AXES], -1)
        return flat if flat.shape[-1] == 1 else flat.repeat(self._pieces, axis=-1)

    def of(self, value: Value) -> Array:
        return self.each(self.group.values[value.slot]).view(np.int64)

    @cached_property
    def offsets(self) -> Array:
        """From the descriptor's base, before they are cut to 32 bits."""
        within = np.tile(np.arange(self._pieces) * self.access.size, self.step.runs)
        return self.of(self.step.pointer.offset) + within

    def note(self, wrong: Array, advice: str, what: Callable[..., str], *details: Array) -> None:
        """`what` words the first such run, from its offset in the buffer and its part of each of the details."""
        if culprits := Culprits.among(self.group, wrong):
            run = int(culprits.pick(wrong).argmax())
            first = [int(culprits.pick(each)[run % each.shape[-1]]) for each in (self.access.offsets, *details)]
            message = f"it {self.step.verb} {what(*first)}"
            launch = self.group.batch.launch
            found = launch.findings if launch.inputs.plain_pointers else launch.notes
            found.add(culprits.finding(self.group, self.step, "out-of-bounds", message, advice))


def _check_wrap(runs: _Runs, wrapped: Array) -> None:
    if runs.step.pointer.descriptor:
        wrapped = wrapped | (runs.offsets >= DESCRIPTOR_SPAN) | (runs.offsets < -LARGE)
    advice = "work the address out in 64 bits, and give a buffer descriptor a base near what it reaches"
    runs.note(
        wrapped & runs.access.active, advice, lambda at: f"{runs.buffer.element_at(at)}, as its 32-bit offset wrapped"
    )


def _is_masked(runs: _Runs, descriptor: Descriptor, tags: Array | np.uint8) -> Array:
    """A descriptor that sets no limit stands for a plain pointer, to which an index of -1 is no mask."""
    is_last_offset = runs.of(runs.step.pointer.offset) % DESCRIPTOR_SPAN == DESCRIPTOR_SPAN - 1
    return (tags & MASKED != 0) | (tags & MINUS_ONE != 0) & (is_last_offset | (runs.of(descriptor.size) < NO_LIMIT))


def _check_dropped(runs: _Runs, descriptor: Descriptor, dropped: Array) -> None:
    """Of runs that the descriptor drops, though the kernel did not put them out of range."""
    buffer, size, offsets = runs.buffer, runs.access.size, runs.offsets % DESCRIPTOR_SPAN
    records, rest = runs.of(descriptor.size), buffer.size - runs.of(descriptor.start)
    outcome = "drops" if runs.step.writes else "gives zeros for"
    inside = dropped & (offsets < rest)

    # A bound that the kernel works out, or moves from tile to tile, is its way of masking. These are not.
    is_fixed = descriptor.size.literal and descriptor.start.invariant
    in_elements = records * buffer.element_bits == rest * 8
    is_mistaken = is_fixed | in_elements | (records >= NO_LIMIT) | ((rest - records) % DESCRIPTOR_SPAN == 0)

    def lost(at: int, records: int) -> str:
        return (
            f"{buffer.element_at(at)} through a buffer descriptor of {records} bytes, which {outcome} "
            f"bytes {at} to {min(at + size, buffer.size) - 1} although they lie inside {buffer.name}"
        )

    advice = (
        "a descriptor drops each dword or element that does not end within its size, which is in bytes and below 4 GiB"
    )
    runs.note(inside & (is_mistaken | (offsets < records)), advice, lost, records)

    def negative(_: int, offset: int) -> str:
        return f"{buffer.name} at the negative offset {offset}, so its buffer descriptor {outcome} the access"

    advice = "a buffer access cannot reach before its base: mask those lanes, or move the base back"
    # Far below zero is where kernels put masked lanes, by many tricks. But one that sets no limit selects that offset.
    # The lowest of all is a mask wherever it comes from, since it may have been spilled to memory after its select.
    is_lowest = runs.of(runs.step.pointer.offset) % DESCRIPTOR_SPAN == LARGE
    is_far_too = (records >= NO_LIMIT) & ~is_lowest & (runs.step.pointer.offset.constant is None)
    least_negative = DESCRIPTOR_SPAN - np.where(is_far_too, LARGE, NEAR)
    runs.note(dropped & ~inside & (offsets >= least_negative), advice, negative, offsets - DESCRIPTOR_SPAN)
