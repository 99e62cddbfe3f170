"""Loads, stores and atomics. Every access is bounds-checked; a stray one reads zero or is dropped, and is reported."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from math import gcd, prod
from typing import TYPE_CHECKING, Literal

import numpy as np

from simgpu.engine.access import Access, read, write
from simgpu.engine.buffers import NULL_ID, Space, Storage
from simgpu.engine.packing import byte_size, from_bytes, to_bytes
from simgpu.engine.steps import Action, Compute, Step
from simgpu.engine.values import THREAD_AXES, Pointer, Register, registers_in
from simgpu.errors import Finding, Site
from simgpu.ir.types import Type, width_of
from simgpu.numerics.dtypes import Array

if TYPE_CHECKING:
    from simgpu.engine.batch import Group

DWORD = 4  # a buffer resource checks each dword of a wide access alone
WINDOW_SPAN = 1 << 32  # and its offsets are 32 bits wide


@dataclass(eq=False, kw_only=True)
class MemoryStep(Step):
    """Moves a value of `type`. With a vector of addresses, its bytes are shared evenly among them, in order."""

    pointer: Pointer
    type: Type
    mask: Register | None = None  # i1: a scalar, or one per address
    alignment: int = 1  # promised of each address
    copy: Literal["plain", "async"] | None = None  # set on both halves of a load straight into LDS
    values: tuple[Register, ...] = ()  # what is stored, or combined with memory

    verb = "accesses"
    writes = False

    def __post_init__(self) -> None:
        self.operands = (*self.values, *registers_in((self.pointer, self.mask)))
        self.runs = prod(self.pointer.offset.shape)
        self.size = byte_size(self.type) // self.runs

    def accesses(self, group: Group) -> list[Access]:
        """What the group touches, buffer by buffer."""
        values, window = group.values, self.pointer.window
        offsets, size = _per_run(values[self.pointer.offset.slot]), self.size
        active, buffers = self._active(group), _per_run(values[self.pointer.buffer.slot])
        clamped = None
        if window is not None:
            offsets = offsets % np.uint64(WINDOW_SPAN)
            start, records = (_per_run(values[register.slot]) for register in window)
            inside = offsets + np.uint64(size) <= records
            if not inside.all():
                if size > DWORD and not isinstance(self, Atomic) and (~inside & (offsets < records)).any():
                    piece = gcd(size, DWORD)
                    places = np.arange(0, size, piece, dtype=np.uint64)
                    ends = np.minimum(places // DWORD * DWORD + DWORD, size)
                    inside = _per_run(offsets[..., None] + ends <= records[..., None])
                    offsets = _per_run(offsets[..., None] + places)
                    active, buffers, start = (_repeat(array, len(places)) for array in (active, buffers, start))
                    size = piece
                clamped, active = active & ~inside, active & inside
            offsets = offsets + start
        return [
            _bounded(storage, offsets, size, active & chosen, None if clamped is None else clamped & chosen)
            for storage, chosen in _storages(group, buffers, active)
        ]

    def _active(self, group: Group) -> Array:
        lanes = group.mask[..., None]
        return lanes if self.mask is None else lanes & _per_run(group.values[self.mask.slot])

    def _span(self, group: Group) -> tuple[Storage, int, int] | None:
        """The usual case: all lanes share one range of one buffer. Gives its storage, start and length."""
        values, window = group.values, self.pointer.window
        buffers = values[self.pointer.buffer.slot]
        if buffers.size != 1:
            return None
        storage = group.batch.storage(buffers.item())
        if window is None:
            return storage, 0, storage.buffer.size
        start, records = values[window.start.slot], values[window.size.slot]
        if start.size != 1 or records.size != 1 or start.item() > storage.buffer.size:
            return None
        return storage, start.item(), min(records.item(), storage.buffer.size - start.item(), WINDOW_SPAN)

    def _checked(self, group: Group) -> Iterator[Access]:
        """The accesses that may go ahead, having reported those that may not."""
        for access in self.accesses(group):
            buffer = access.storage.buffer
            if access.clamped is not None:
                group.batch.clamped += group.batch.count(np.logical_or.reduce(access.clamped, axis=-1))
            if access.stray is not None:
                bound = f"outside its {buffer.size} bytes" if buffer.size else "which is empty"
                self._report(group, access, access.stray, "a null pointer" if buffer.id == NULL_ID else bound)
            if self.writes and access.active.any():
                if buffer.read_only:
                    self._report(group, access, access.active, "which is read-only")
                    continue
                if not access.storage.bytes.flags.writeable:
                    raise self.op.error(f"it writes to {buffer.name}, but that array is read-only")
            yield access

    def _report(self, group: Group, access: Access, wrong: Array, why: str) -> None:
        batch, buffer = group.batch, access.storage.buffer
        shape = (*batch.shape, access.offsets.shape[-1])
        wrong = np.broadcast_to(wrong, shape)
        place = np.unravel_index(wrong.argmax(), shape)
        offset = int(np.broadcast_to(access.offsets, shape)[place])
        # Name the first byte that is outside, rather than the start of a run that only ends there.
        element = buffer.element_at(buffer.size if offset < buffer.size < offset + access.size else offset)
        message = f"it {self.verb} {element} ({buffer.space} bytes {offset} to {offset + access.size - 1}), {why}"
        sites = (Site(self.op.line, group.who(self, int(place[0]), int(place[1]), int(place[2]))),)
        count, workgroup = int(wrong.any(axis=-1).sum()), int(batch.workgroups[place[0]])
        batch.launch.findings.add(Finding("out-of-bounds", self.op.line, message, count, workgroup, sites))


@dataclass(eq=False, kw_only=True)
class Load(MemoryStep):
    """What a masked-off address gives is unspecified, so select from the result."""

    result: Register
    optional: bool = False  # it cannot stray, so it need not run if nothing uses it
    verb = "reads"

    def action(self) -> Action:
        out, offset, size, unpack = self.result.slot, self.pointer.offset.slot, self.size, from_bytes(self.type)

        def run(group: Group) -> None:
            # Inactive lanes read too: that is harmless, and keeps uniform results uniform.
            if span := self._span(group):
                storage, start, limit = span
                octets, missed = read(storage, group.values[offset], size, group.batch.shape, start, limit)
            group.values[out] = unpack(octets if span and not missed else self._read_carefully(group))

        return run

    def _read_carefully(self, group: Group) -> Array:
        octets = np.zeros((1, 1, 1, byte_size(self.type)), np.uint8)
        for access in self._checked(group):
            nowhere = np.where(access.active, access.offsets, -1).view(np.uint64)
            storage = access.storage
            octets = octets | read(storage, nowhere, access.size, group.batch.shape, 0, storage.buffer.size)[0]
        return octets


@dataclass(eq=False, kw_only=True)
class Store(MemoryStep):
    verb = "writes"
    writes = True

    def data(self, group: Group) -> Array:
        """The bytes to be stored."""
        return to_bytes(group.values[self.values[0].slot], width_of(self.type))

    def action(self) -> Action:
        def run(group: Group) -> None:
            batch, data, span = group.batch, self.data(group), self._span(group)
            batch.writes += 1
            if span and not span[0].buffer.read_only and span[0].bytes.flags.writeable:
                offsets = _per_run(group.values[self.pointer.offset.slot])
                if not write(span[0], offsets, self._active(group), data, batch.shape, *span[1:]):
                    return
            for access in self._checked(group):
                storage = access.storage
                write(storage, access.offsets.view(np.uint64), access.active, data, batch.shape, 0, storage.buffer.size)

        return run


@dataclass(eq=False, kw_only=True)
class Atomic(MemoryStep):
    """Memory takes `combine(old, *values)`, in workgroup, wave and lane order. The result is `old`."""

    result: Register
    combine: Compute
    writes: bool = True  # not so an atomic load
    compares: bool = False  # a compare-and-swap, which in a loop may be taking a lock
    verb = "atomically updates"

    def action(self) -> Action:
        if self.runs != 1:
            raise self.op.error("an atomic on a vector of addresses is not modelled")
        return self._run

    def _run(self, group: Group) -> None:
        batch, unpack, width = group.batch, from_bytes(self.type), width_of(self.type)
        old = np.zeros((prod(batch.shape), self.size), np.uint8)
        operands = [
            np.broadcast_to(group.values[value.slot], batch.shape + value.shape).reshape(-1, 1, 1, *value.shape)
            for value in self.values
        ]
        for access in self._checked(group):
            storage = access.storage
            threads = np.flatnonzero(np.broadcast_to(access.active[..., 0], batch.shape))
            copies = threads if storage.buffer.space is Space.PRIVATE else threads // prod(batch.shape[1:])
            places = np.broadcast_to(access.offsets[..., 0], batch.shape).ravel()[threads] + copies * storage.stride
            memory = storage.bytes.reshape(-1)
            for turn in _turns(places):
                lanes, where = threads[turn], places[turn, None] + np.arange(self.size)
                old[lanes] = before = memory[where]
                new = self.combine(unpack(before[:, None, None]), *(operand[lanes] for operand in operands))
                after = to_bytes(new, width)[:, 0, 0]
                if before.tobytes() != after.tobytes():
                    memory[where] = after
                    batch.writes += 1
        group.values[self.result.slot] = unpack(old.reshape(*batch.shape, -1))


def _turns(places: Array) -> list[Array]:
    """Indices into `places`: the first to name each place, then the second to, and so on."""
    if not len(places):
        return []
    order = np.argsort(places, kind="stable")
    turn = np.arange(len(places)) - np.searchsorted(places[order], places[order])
    return np.split(order[np.argsort(turn, kind="stable")], np.cumsum(np.bincount(turn))[:-1])


def _per_run(values: Array) -> Array:
    return values.reshape(*values.shape[:THREAD_AXES], -1)


def _repeat(per_run: Array, pieces: int) -> Array:
    return per_run if per_run.shape[-1] == 1 else per_run.repeat(pieces, axis=-1)


def _storages(group: Group, buffers: Array, active: Array) -> Iterator[tuple[Storage, Array | bool]]:
    if buffers.size == 1:
        yield group.batch.storage(buffers.item()), True
        return
    for buffer in np.unique(np.where(active, buffers, NULL_ID)):
        yield group.batch.storage(int(buffer)), buffers == buffer


def _bounded(storage: Storage, offsets: Array, size: int, active: Array, clamped: Array | None) -> Access:
    room = storage.buffer.size - size
    outside = offsets > np.uint64(room) if room >= 0 else np.ones_like(offsets, bool)
    stray = None
    if outside.any():
        stray, active = active & outside, active & ~outside
    return Access(storage, offsets.view(np.int64), size, active, clamped, stray if np.any(stray) else None)
