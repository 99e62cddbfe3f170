"""Bytes of the heap that nothing has written. Copying them is no fault, and leaves the copy unwritten too."""

from bisect import bisect_right
from threading import Lock

import numpy as np

from simgpu.checks.undefined import bits
from simgpu.checks.undefined.origins import COMPUTED, FIRST_OF_HEAP, Origin, Origins
from simgpu.engine.access import Access, read, write
from simgpu.engine.launch import Launch
from simgpu.engine.storage import Storage
from simgpu.engine.tags import active_bytes
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import Buffer
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Step
from simgpu.program.steps import Elementwise, Indeterminate, MemoryStep, Move, Repack
from simgpu.program.values import THREAD_AXES, UNIFORM

_WHOLE = 0xFF
_PACKING = {
    Opcode.AND, Opcode.OR, Opcode.SHL, Opcode.LSHR, Opcode.ASHR, Opcode.TRUNC, Opcode.ZEXT, Opcode.SEXT, Opcode.BFI,
    Opcode.UBFE, Opcode.SBFE,
}  # fmt: skip


def only_moves_bits(step: Step) -> bool:
    return isinstance(step, Move | Repack) or (isinstance(step, Elementwise) and step.opcode in _PACKING)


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
        self._room = COMPUTED // 2 // max(len(self._reads), 1)  # a number for each byte, as far as they go
        self._starts = [FIRST_OF_HEAP // 2 + self._room * position for position in range(len(self._reads))]
        self._start_of = dict(zip(self._reads, self._starts))
        self._origins, self._has_padding = launch.program.analysis(Origins), launch.inputs.has_padding
        reads_gaps = any(self._allocations[buffer.id].written is not None for _, buffer in self._reads)
        self.may_be_copied = reads_gaps or self._has_padding
        self.has_made_gaps = False  # so any store may now fill one

    def concern(self, buffers: list[Buffer]) -> bool:
        found = (self._allocations.get(buffer.id) for buffer in buffers)
        return any(each and each.written is not None for each in found)

    def computed(self, tags: Array) -> Array:
        """The same, of the result of a step that does more than move bits."""
        return np.where(bits.origin_of(tags) > self._origins.last_frozen, tags | np.uint64(COMPUTED << bits.HALF), tags)

    def copied(self, origins: Array, masks: Array) -> Array:
        """Of the undefined bits that a store is given, those that it merely copies from a gap, or as padding.

        Padding comes from LDS, private memory or `undef`. It is known by the defined bytes that a lane stores with it.
        """
        is_copied = (origins >= FIRST_OF_HEAP) & (origins & np.uint64(COMPUTED) == 0)
        if self._has_padding:
            numbers = [each for each in np.unique(origins).tolist() if self._may_be_padding(each)]
            is_copied = is_copied | (np.isin(origins, numbers) & (masks == 0).any(axis=-1, keepdims=True))
        return masks * is_copied

    def _may_be_padding(self, number: int) -> bool:
        if not self._origins.last_frozen < number < COMPUTED or number % 2:  # an odd one is poison
            return False
        origin = self._origins[number]
        return origin.kind == "uninitialized" or isinstance(origin.step, Indeterminate)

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
                self.has_made_gaps = True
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
        index = (number & ~COMPUTED) // 2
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
