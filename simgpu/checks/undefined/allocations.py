"""Bytes of the heap that nothing has written. Copying them is no fault, and leaves the copy unwritten too."""

from bisect import bisect_right
from threading import Lock

import numpy as np

from simgpu.checks.undefined import bits
from simgpu.checks.undefined.origins import FIRST_OF_HEAP, Origin
from simgpu.engine.access import Access, read, write
from simgpu.engine.launch import Launch
from simgpu.engine.storage import Storage
from simgpu.engine.tags import active_bytes
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Step
from simgpu.program.steps import Elementwise, MemoryStep, Move, Repack
from simgpu.program.values import THREAD_AXES, UNIFORM

_WHOLE = 0xFF
# Origins from `FIRST_OF_HEAP` on are of bits as they were loaded. So much further on, something is computed from them.
_COMPUTED = FIRST_OF_HEAP // 2
_PACKING = {
    Opcode.AND, Opcode.OR, Opcode.SHL, Opcode.LSHR, Opcode.ASHR, Opcode.TRUNC, Opcode.ZEXT, Opcode.SEXT, Opcode.BFI,
    Opcode.UBFE, Opcode.SBFE,
}  # fmt: skip


def only_moves_bits(step: Step) -> bool:
    return isinstance(step, Move | Repack) or (isinstance(step, Elementwise) and step.opcode in _PACKING)


def is_copied(origins: Array) -> Array:
    return (origins >= FIRST_OF_HEAP) & (origins < FIRST_OF_HEAP + _COMPUTED)


def computed(tags: Array) -> Array:
    return np.where(is_copied(bits.origin_of(tags)), tags + np.uint64(_COMPUTED << bits.HALF), tags)


class Records:
    """Those of the allocations that one launch reaches."""

    def __init__(self, launch: Launch) -> None:
        self._allocations = launch.memory.allocations
        self._lock = Lock()
        self._reads = [
            (step, buffer)
            for step, buffers in reversed(launch.reached.items())
            for buffer in buffers
            if step.result and buffer.id in self._allocations
        ]
        self._room = _COMPUTED // 2 // max(len(self._reads), 1)  # a number for each byte, as far as they go
        self._starts = [FIRST_OF_HEAP // 2 + self._room * position for position in range(len(self._reads))]
        self._start_of = dict(zip(self._reads, self._starts))
        reads_gaps = any(self._allocations[buffer.id].written is not None for _, buffer in self._reads)
        self._may_have_gaps = {
            id for id, each in self._allocations.items() if each.written is not None or (reads_gaps and each.is_watched)
        }
        self.may_be_read = reads_gaps

    def concern(self, buffers: list[Buffer]) -> bool:
        return any(buffer.id in self._may_have_gaps for buffer in buffers)

    def load(self, step: MemoryStep, access: Access, threads: tuple[int, ...]) -> tuple[Array, Array] | None:
        """Each byte's origin and unwritten bits, if there are any."""
        if (record := self._record(access)) is None:
            return None
        written, _ = read(record, access.offsets.view(np.uint64), access.size, threads, 0, record.buffer.size)
        if written.min(initial=_WHOLE) == _WHOLE or not (masks := ~written * active_bytes(access)).any():
            return None
        offsets, last = _places(access), self._room - 1
        return (2 * (self._start_of[step, record.buffer] + last - np.clip(offsets, 0, last))).astype(np.uint64), masks

    def store(self, access: Access, threads: tuple[int, ...], unwritten: Array | None) -> None:
        """`unwritten` are the bits that it copies from a gap."""
        allocation = self._allocations.get(access.storage.buffer.id)
        if allocation and allocation.is_watched and unwritten is not None:
            with self._lock:
                allocation.record()
        if (record := self._record(access)) is None:
            return
        size = access.offsets.shape[-1] * access.size
        written = np.full((*UNIFORM, size), _WHOLE, np.uint8) if unwritten is None else ~unwritten
        write(record, access.offsets.view(np.uint64), access.active, written, threads, 0, record.buffer.size)

    def overwrite(self, access: Access, written: Array) -> None:
        """An atomic gives those bits of each byte values that owe nothing to the old ones."""
        if record := self._record(access):
            places, written, active = np.broadcast_arrays(_places(access), written, active_bytes(access))
            np.bitwise_or.at(record.bytes[0], places[active], written[active])

    def origin(self, number: int) -> Origin:
        index = (FIRST_OF_HEAP + (number - FIRST_OF_HEAP) % _COMPUTED) // 2
        position = bisect_right(self._starts, index) - 1
        (step, buffer), spare = self._reads[position], index - self._starts[position]
        what = buffer.element_at(self._room - 1 - spare) if spare else f"a part of {buffer.name}"
        return Origin(step, "uninitialized", f"it reads {what}, which was never written")

    def _record(self, access: Access) -> Storage | None:
        buffer = access.storage.buffer
        allocation = self._allocations.get(buffer.id)
        return None if allocation is None or allocation.written is None else Storage(buffer, allocation.written[None])


def _places(access: Access) -> Array:
    return (access.offsets[..., None] + np.arange(access.size)).reshape(*access.offsets.shape[:THREAD_AXES], -1)
