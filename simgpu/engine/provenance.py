"""Keeps a pointer with its own buffer while it is an integer, so that running into a neighbour is still a fault.

An integer that was made from a pointer carries its buffer's tag, a scrambled number. Tags add and subtract as
the integers do, so `q + (p - q)` belongs where `p` does. When an integer becomes a pointer again, its tag chooses the
buffer. One without a good tag belongs to the buffer that it lies in.
"""

from collections.abc import Sequence
from functools import lru_cache, partial, reduce
from threading import Lock

import numpy as np

from simgpu.engine.access import read
from simgpu.engine.batch import Batch, Group
from simgpu.engine.launch import Launch
from simgpu.engine.memory import DWORD, accesses
from simgpu.engine.observer import Action, Observer
from simgpu.engine.tags import TaggedMemory, active_bytes, through_move, through_repack
from simgpu.numerics.dtypes import Array
from simgpu.program.buffers import UNKNOWN_ID, Buffer, Space
from simgpu.program.dataflow import behind, flow, moved
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import from_bytes, to_bytes
from simgpu.program.program import Program
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import AddressOf, BufferAt, Elementwise, Load, Move, Pure, Repack, Store
from simgpu.program.types import I32, I64, Type, width_of
from simgpu.program.values import THREAD_AXES, UNIFORM

_NONE = np.uint64(0)
_LEAST_ADDRESS = 1 << 16  # what a mask leaves below this is an alignment's remainder, and no pointer
_CARRYING = (Opcode.ADD, Opcode.SUB, Opcode.AND, Opcode.OR, Opcode.XOR, Opcode.ZEXT, Opcode.TRUNC, Opcode.FREEZE)


def pointer_flow(program: Program) -> set[Value]:
    """The integers that may come from a pointer, and may become one again."""
    wanted = [step.operands[0] for step in program.steps if isinstance(step, BufferAt)]
    ahead = set(behind(program, wanted, _carried))
    sources = [step.result for step in program.steps if isinstance(step, AddressOf)]
    if loaded := [value for value in ahead if isinstance(value.step, Load) and value.element == I64]:
        stored = [step.values[0] for step in program.steps if isinstance(step, Store) and step.values[0].element == I64]
        ahead.update(behind(program, stored, _carried))
        sources += loaded
    sources += [value for value in ahead if value.element == I32 and _may_read_a_table(program, value.step)]
    return ahead.intersection(flow(program, dict.fromkeys(sources, (True,)), _carried)) if wanted else set()


def _may_read_a_table(program: Program, step: Step | None) -> bool:
    if not isinstance(step, Load):
        return False
    id = step.pointer.buffer.integer
    return id is None or program.buffers[id].argument is not None


def _carried(step: Step) -> Sequence[Value]:
    carries = isinstance(step, Repack) or (isinstance(step, Elementwise) and step.opcode in _CARRYING)
    return step.operands if carries else moved(step)


def _repacked(tags: Array, source: Type, result: Type) -> Array:
    """Words of two pointers make no pointer. LLVM pairs a word with any register where it wants only a low half."""
    greatest = through_repack(tags, source, result)
    if width_of(result) <= width_of(source):
        return greatest
    least = -through_repack(-tags, source, result)  # of those that are not zero
    return np.where(least == greatest, greatest, _NONE)


class Provenance(Observer):
    """In memory, a pointer that lies outside its buffer is shadowed by its address XOR its tag. Others need nothing.

    If other data overwrites it, what the shadow then gives is no good tag.
    """

    def start(self, launch: Launch) -> None:
        self._device = launch.memory
        self._tags_by_id = _scrambled(len(launch.memory.buffers))
        self._ids_by_tag = self._tags_by_id.argsort().astype(np.uint32)
        self._followed = launch.program.analysis(pointer_flow)
        self._global: dict[Buffer, TaggedMemory] = {}
        self._lock = Lock()

    def begin(self, batch: Batch) -> None:
        batch.state[self] = {}

    def after(self, step: Step) -> Action | None:
        if isinstance(step, BufferAt) and step.operands[0] in self._followed:
            return partial(self._resolve, step)
        if isinstance(step, Store) and step.values[0] in self._followed and step.values[0].element == I64:
            return partial(self._store, step)
        if step.result is None or step.result not in self._followed:
            return None
        slot = step.result.slot

        def follow(group: Group) -> None:
            if (tags := self._tags(step, group)) is not None:
                group.shadows[self][slot] = tags

        return follow

    def _tags(self, step: Step, group: Group) -> Array | None:
        if isinstance(step, AddressOf):
            ids = group.values[step.operands[0].slot]
            return np.broadcast_to(self._tag_of(ids), ids.shape[:THREAD_AXES] + step.result.shape)
        if isinstance(step, Load):
            return self._load(step, group) if step.result.element == I64 else self._load_words(step, group)
        assert isinstance(step, Pure)
        tags = [group.shadows[self].get(operand.slot) for operand in step.operands]
        if isinstance(step, Move):
            return through_move(step, tags, group.operands(step))
        own = [np.zeros(UNIFORM + value.shape, np.uint64) if t is None else t for t, value in zip(tags, step.operands)]
        if isinstance(step, Repack):
            return _repacked(own[0], step.operands[0].type, step.result.type)
        if step.opcode in (Opcode.ADD, Opcode.SUB):
            return own[0] + own[1] if step.opcode is Opcode.ADD else own[0] - own[1]
        if step.opcode is Opcode.AND:
            return np.where(group.values[step.result.slot].astype(np.uint64) < _LEAST_ADDRESS, _NONE, np.maximum(*own))
        return reduce(np.bitwise_xor if step.opcode is Opcode.XOR else np.maximum, own)

    def _resolve(self, step: BufferAt, group: Group) -> None:
        if (tags := group.shadows[self].get(step.operands[0].slot)) is not None:
            ids, is_good = self._buffers_of(tags)
            group.give(step.result, np.where(is_good, ids, group.values[step.result.slot]))

    def _load(self, step: Load, group: Group) -> Array:
        addresses = group.values[step.result.slot]
        tags = self._tag_of(self._device.buffer_at(addresses))
        for access in accesses(step, group) if self._global or group.batch.state[self] else ():
            if shadow := self._shadows(access.storage.buffer, group).get(access.storage.buffer):
                kept = addresses ^ from_bytes(step.type)(shadow.load(access) * active_bytes(access))
                tags = np.where(self._buffers_of(kept)[1], kept, tags)
        return tags

    def _load_words(self, step: Load, group: Group) -> Array | None:
        """Machine code loads a pointer from the caller's arrays as two words. Offsets go into the low one, so the high
        one is tagged, by the address that the two make in memory."""
        tags = None
        for access in accesses(step, group):
            storage = access.storage
            if storage.buffer.argument is None or access.size % DWORD:
                continue
            words = access.offsets[..., None] + np.arange(0, access.size, DWORD)
            is_high = access.active[..., None] & (words % 8 == DWORD)
            starts = np.where(is_high, words - DWORD, -1).view(np.uint64).reshape(*is_high.shape[:THREAD_AXES], -1)
            octets, _ = read(storage, starts, 8, group.batch.shape, 0, storage.buffer.size)
            own = self._tag_of(self._device.buffer_at(octets.view(np.uint64)))
            tags = own if tags is None else np.maximum(tags, own)
        return tags.reshape(tags.shape[:THREAD_AXES] + step.result.shape) if tags is not None and tags.any() else None

    def _store(self, step: Store, group: Group) -> None:
        addresses, tags = group.values[step.values[0].slot], group.shadows[self].get(step.values[0].slot)
        if tags is None:
            return
        ids, is_good = self._buffers_of(tags)
        strays = np.where(is_good & (ids != self._device.buffer_at(addresses)), addresses ^ tags, _NONE)
        if not (self._global or group.batch.state[self] or strays.any()):
            return
        for access in accesses(step, group):
            buffer, shadows = access.storage.buffer, self._shadows(access.storage.buffer, group)
            with self._lock:
                if buffer not in shadows:
                    shadows[buffer] = TaggedMemory(buffer, group.batch.shape, np.uint8)
            shadows[buffer].store(access, to_bytes(strays, I64.width))

    def _shadows(self, buffer: Buffer, group: Group) -> dict[Buffer, TaggedMemory]:
        return self._global if buffer.space is Space.GLOBAL else group.batch.state[self]

    def _tag_of(self, ids: Array) -> Array:
        return self._tags_by_id.take(ids, mode="clip")

    def _buffers_of(self, tags: Array) -> tuple[Array, Array]:
        """Their ids, and where the tag is a good one."""
        ids = self._ids_by_tag.take(self._tags_by_id.searchsorted(tags, sorter=self._ids_by_tag), mode="clip")
        return ids, (self._tags_by_id[ids] == tags) & (tags != _NONE)


@lru_cache(maxsize=64)
def _scrambled(buffers: int) -> Array:
    """So that no sum of some buffers' tags is another's. The placeholders have none."""
    tags = np.random.default_rng(0).integers(1, 2**64, buffers, np.uint64)
    tags[: UNKNOWN_ID + 1] = _NONE
    return tags
