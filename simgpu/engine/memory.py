"""Loads and stores. Every access is bounds-checked; a stray one reads zero or is dropped, and is reported."""

from collections.abc import Callable, Iterator
from math import gcd
from operator import is_

import numpy as np

from simgpu.engine import host
from simgpu.engine.access import Access, read, write
from simgpu.engine.batch import Group
from simgpu.engine.observer import Action
from simgpu.engine.storage import Storage
from simgpu.errors import Finding
from simgpu.fidelity import Inexact, Level
from simgpu.machine.targets import WIDEST_ACCESS
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import greatest
from simgpu.program.buffers import NULL_ID, UNKNOWN_ID, Space
from simgpu.program.dataflow import ANY_BUFFER, buffers_reached
from simgpu.program.host import HostBuffer
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import byte_size, from_bytes, to_bytes
from simgpu.program.steps import Atomic, Load, MemoryStep, Store
from simgpu.program.types import width_of
from simgpu.program.values import DESCRIPTOR_SPAN, DWORD, THREAD_AXES, values_in

_MAX_REMEMBERED = 1 << 14  # addresses, for each step
_IDENTITIES = {Opcode.AND: 0xFF, Opcode.OR: 0, Opcode.XOR: 0}  # as bytes


def accesses(step: MemoryStep, group: Group) -> list[Access]:
    """What the group touches, buffer by buffer."""
    found, launch = _in_own_buffers(step, group), group.batch.launch
    if (
        any(access.stray is not None for access in found)
        and ANY_BUFFER in launch.program.analysis(buffers_reached)[step]
    ):
        return [part for access in found for part in launch.seams.split(access)]
    return found


def _in_own_buffers(step: MemoryStep, group: Group) -> list[Access]:
    values, descriptor = group.values, step.pointer.descriptor
    offsets, size = _per_run(values[step.pointer.offset.slot]), step.size
    active, buffers = _active(step, group), _per_run(values[step.pointer.buffer.slot])
    clamped = None
    if descriptor is not None:
        offsets = offsets % np.uint64(DESCRIPTOR_SPAN)
        start, records = (_per_run(values[value.slot]) for value in descriptor)
        inside = offsets + np.uint64(size) <= records
        if not inside.all():
            if size > step.checked and not isinstance(step, Atomic) and _may_be_partial(step, offsets, records, inside):
                size = gcd(size, step.checked)
                offsets, inside = _in_pieces(step, group, offsets, records, active, size)
                active, buffers, start = (_repeat(array, step.size // size) for array in (active, buffers, start))
            clamped, active = active & ~inside, active & inside
        offsets = offsets + start
    if buffers.item() == UNKNOWN_ID if buffers.size == 1 else UNKNOWN_ID in buffers:
        buffers, offsets = _looked_up(group, buffers, offsets)
    if step.may_overhang and size == step.size:
        return [
            _overhanging(step, group, storage, offsets, active & own, None if clamped is None else clamped & own)
            for storage, own in _storages(group, buffers, active)
        ]
    return [
        _bounded(storage, offsets, size, active & chosen, None if clamped is None else clamped & chosen)
        for storage, chosen in _storages(group, buffers, active)
    ]


def _may_be_partial(step: MemoryStep, offsets: Array, records: Array, inside: Array) -> bool:
    return bool((~inside & ((offsets < records) | (offsets > DESCRIPTOR_SPAN - step.size))).any())


def _in_pieces(
    step: MemoryStep, group: Group, offsets: Array, records: Array, active: Array, piece: int
) -> tuple[Array, Array]:
    """Where each piece starts, and whether the descriptor allows it. Each instruction's offset wraps by itself."""
    places = np.arange(0, step.size, piece, dtype=np.uint64)
    within = places % np.uint64(WIDEST_ACCESS if step.checked == DWORD else step.checked)
    starts = (offsets[..., None] + (places - within)) % np.uint64(DESCRIPTOR_SPAN) + within
    rest = np.minimum(places // step.checked * step.checked + step.checked, step.size) - places
    inside = starts + rest <= records[..., None]
    # Only gfx9 is known to check by dwords, and only some versions of the backend split narrow elements.
    launch = group.batch.launch
    unit = WIDEST_ACCESS if launch.program.target.major > 9 else DWORD if step.checked < DWORD else 0
    if unit and (active[..., None] & (inside != inside[..., places // unit * unit // piece])).any():
        launch.doubts.add(Inexact(step.location.line, step.location.name, Level.ASSUMED))
    return _per_run(starts), _per_run(inside)


def access_finder(step: MemoryStep) -> Callable[[Group], list[Access]]:
    """`accesses`. Where all workgroups agree, the very same accesses serve until their operands change."""
    deciding = step.operands if step.may_overhang else values_in((step.pointer, step.mask))
    slots = [value.slot for value in deciding if not value.invariant]

    def find(group: Group) -> list[Access]:
        inputs, state = [group.mask, *(group.values[slot] for slot in slots)], group.batch.state
        if step in state and all(map(is_, inputs, state[step][0])):
            return state[step][1]
        found = accesses(step, group)
        if all(len(each) == 1 and each.size <= _MAX_REMEMBERED for each in inputs):
            state[step] = inputs, found
        return found

    return find


def stored_bytes(step: MemoryStep, group: Group) -> Array:
    return to_bytes(group.values[step.values[0].slot], width_of(step.type))


def load(step: Load) -> Action:
    out, offset, size, unpack = step.result.slot, step.pointer.offset.slot, step.size, from_bytes(step.type)

    def run(group: Group) -> None:
        # Inactive lanes read too: that is harmless, and keeps uniform results uniform.
        if span := _span(step, group):
            storage, start, limit = span
            octets, missed = read(storage, group.values[offset], size, group.batch.shape, start, limit)
        group.values[out] = unpack(octets if span and not missed else _read_carefully(step, group))

    return run


def store(step: Store, group: Group) -> None:
    batch, data, span = group.batch, stored_bytes(step, group), _span(step, group)
    batch.writes += 1
    if span and not span[0].buffer.read_only and span[0].bytes.flags.writeable:
        offsets = _per_run(group.values[step.pointer.offset.slot])
        if not write(span[0], offsets, _active(step, group), data, batch.shape, *span[1:]):
            return
    for access in permitted(step, group):
        storage = access.storage
        write(storage, access.offsets.view(np.uint64), access.active, data, batch.shape, 0, storage.buffer.size)


def _read_carefully(step: Load, group: Group) -> Array:
    octets = np.zeros((1, 1, 1, byte_size(step.type)), np.uint8)
    for access in permitted(step, group):
        nowhere = np.where(access.active, access.offsets, -1).view(np.uint64)
        storage = access.storage
        octets = octets | read(storage, nowhere, access.size, group.batch.shape, 0, storage.buffer.size)[0]
    return octets


def _active(step: MemoryStep, group: Group) -> Array:
    lanes = group.mask[..., None]
    return lanes if step.mask is None else lanes & _per_run(group.values[step.mask.slot])


def _span(step: MemoryStep, group: Group) -> tuple[Storage, int, int] | None:
    """The usual case: all lanes share one range of one buffer. Gives its storage, start and length."""
    values, descriptor = group.values, step.pointer.descriptor
    buffers = values[step.pointer.buffer.slot]
    if buffers.size != 1:
        return None
    storage = group.batch.storage(buffers.item())
    if descriptor is None:
        return storage, 0, storage.buffer.size
    start, records = values[descriptor.start.slot], values[descriptor.size.slot]
    if start.size != 1 or records.size != 1 or start.item() > storage.buffer.size:
        return None
    return storage, start.item(), min(records.item(), storage.buffer.size - start.item(), DESCRIPTOR_SPAN)


def permitted(step: MemoryStep, group: Group) -> Iterator[Access]:
    """The accesses that may go ahead, having reported those that may not."""
    for access in accesses(step, group):
        buffer = access.storage.buffer
        if access.clamped is not None:
            group.batch.clamped += group.batch.count(np.logical_or.reduce(access.clamped, axis=-1))
        if access.stray is not None:
            if isinstance(buffer, HostBuffer):
                yield from host.served(step, group, buffer, access, access.stray)
                continue
            if buffer.refusal:
                raise step.location.error(buffer.refusal)
            bound = f"outside its {buffer.size} bytes" if buffer.size else "which is empty"
            _report(step, group, access, access.stray, "a null pointer" if buffer.id == NULL_ID else bound)
        if access.next_buffer and access.active.any():
            why = f"by a pointer that is taken for its end, but that may be the start of {access.next_buffer.name}"
            _report(step, group, access, access.active, why, is_note=True)
        if step.writes and access.active.any():
            if buffer.read_only:
                _report(step, group, access, access.active, "which is read-only")
                continue
            if not access.storage.bytes.flags.writeable:
                raise step.location.error(f"it writes to {buffer.name}, but that array is read-only")
        yield access


def _report(step: MemoryStep, group: Group, access: Access, wrong: Array, why: str, is_note: bool = False) -> None:
    batch, buffer, line = group.batch, access.storage.buffer, step.location.line
    shape = (*batch.shape, access.offsets.shape[-1])
    wrong = np.broadcast_to(wrong, shape)
    place = np.unravel_index(wrong.argmax(), shape)
    offset, advice = int(np.broadcast_to(access.offsets, shape)[place]), ""
    kind, heap, address = "out-of-bounds", batch.launch.inputs.heap, ((buffer.address or 0) + offset) % 2**64
    allocation = batch.launch.memory.allocations.get(buffer.id)
    if heap and not allocation and not buffer.size and buffer.space is Space.GLOBAL and buffer.id != NULL_ID:
        allocation = heap.at(address)
        if allocation is None:
            message = f"it {step.verb} address {address:#x}, which lies in no allocation of the device's"
            advice = "if that is the host's pageable memory, copy it to the device, or pin it"
        elif 0 <= (byte := address - allocation.address) < allocation.size and not allocation.is_freed:
            raise step.location.error(f"it reaches {allocation.name} by a pointer that simgpu cannot follow")
        else:
            message = f"it {step.verb} byte {byte} of {allocation.name}, outside its {allocation.size} bytes"
    elif buffer.id == UNKNOWN_ID:
        message = f"it {step.verb} address {offset % 2**64:#x}, which lies in no known buffer"
        advice = "memory that only a stored pointer leads to must be given to the launch, in `reachable`"
    else:
        # Name the first byte that is outside, rather than the start of a run that only ends there.
        element = buffer.element_at(buffer.size if offset < buffer.size < offset + access.size else offset)
        message = f"it {step.verb} {element} ({buffer.space} bytes {offset} to {offset + access.size - 1}), {why}"
    if allocation and allocation.is_freed:
        kind, advice = "use-after-free", ""
        message = f"it {step.verb} byte {address - allocation.address} of {allocation.name}, which has been freed"
    sites = (group.site(step, int(place[0]), int(place[1]), int(place[2]), offset),)
    count, workgroup = int(batch.threads_among(np.logical_or.reduce(wrong, -1)).sum()), int(batch.workgroups[place[0]])
    findings = batch.launch.notes if is_note else batch.launch.findings
    findings.add(Finding(kind, line, message, count, workgroup, sites, advice))


def _looked_up(group: Group, buffers: Array, offsets: Array) -> tuple[Array, Array]:
    """A pointer that began in no buffer, as one past an array's end does, may have moved into one since."""
    device, unknown = group.batch.launch.memory, buffers == UNKNOWN_ID
    found = device.buffer_at(offsets, is_flat=False)
    return np.where(unknown, found, buffers), np.where(unknown, offsets - device.addresses[found], offsets)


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
    if not offsets.size or greatest(offsets) <= room:
        return Access(storage, offsets.view(np.int64), size, active, clamped)
    outside = offsets > np.uint64(room) if room >= 0 else np.ones_like(offsets, bool)
    stray, active = active & outside, active & ~outside
    return Access(storage, offsets.view(np.int64), size, active, clamped, stray if stray.any() else None)


def _overhanging(
    step: MemoryStep, group: Group, storage: Storage, offsets: Array, active: Array, clamped: Array | None
) -> Access:
    """Byte by byte, if any lane ends outside."""
    whole = _bounded(storage, offsets, step.size, active, clamped)
    if whole.stray is None:
        return whole
    places, end = offsets + np.arange(step.size, dtype=np.uint64), np.uint64(storage.buffer.size)
    harmless = (offsets < end) & (places >= end) & _spared(step, group)
    if (whole.stray & (places >= end) & ~harmless).any():
        return whole
    return _bounded(storage, places, 1, active & ~harmless, clamped)


def _spared(step: MemoryStep, group: Group) -> Array:
    """The bytes that it leaves as they are, whatever they hold."""
    if not isinstance(step, Atomic):
        return np.array(not step.writes)
    data = stored_bytes(step, group)
    if step.opcode is Opcode.COMPARE_EXCHANGE:
        return data == to_bytes(group.values[step.values[1].slot], width_of(step.type))
    return data == _IDENTITIES[step.opcode]
