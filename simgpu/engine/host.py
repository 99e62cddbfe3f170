"""What a GPU's runtime does for a batch's waves: it answers their calls, prints their text, and hears of traps."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from math import prod
from typing import TypeVar

import numpy as np

from simgpu.engine.access import Access
from simgpu.engine.batch import Batch, Group
from simgpu.engine.messages import message_text, records_in
from simgpu.engine.printing import text_of
from simgpu.engine.storage import Storage, untouched
from simgpu.errors import Finding, InputError
from simgpu.numerics.dtypes import Array
from simgpu.program import host as layout
from simgpu.program.host import HostBuffer, HostcallBuffer, PrintfBuffer
from simgpu.program.steps import Atomic, MemoryStep, Store, Trap
from simgpu.program.values import DWORD
from simgpu.terminal import plain

Thread = tuple[int, int, int]  # a workgroup of the batch, a wave and a lane
Word = TypeVar("Word", int, Array)

_SERVICES = {1: "to call a function", 3: "for memory, as malloc does", 4: "to report for a sanitizer"}
_LONGEST_ASSERTION = 1000  # characters, in a finding


class _Host:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.copies: dict[HostBuffer, Storage] = {}  # those of all waves, end to end
        self.complaints: dict[Thread, bytes] = {}  # the last that each has printed to stderr
        self._messages: dict[tuple[Thread, int], bytearray] = {}  # that have yet to end, by id
        self._writers: dict[int, tuple[int, int]] = {}  # by offset in the printf buffers: the lane, and its barriers

    def copies_of(self, buffer: HostBuffer) -> Storage:
        if buffer not in self.copies:
            octets, first = untouched(prod(self.batch.shape[:2]) * buffer.wave_bytes), buffer.first_bytes()
            octets.reshape(-1, buffer.wave_bytes)[:, : len(first)] = np.frombuffer(first, np.uint8)
            self.copies[buffer] = Storage(replace(buffer, size=octets.size), octets[None])
        return self.copies[buffer]

    def by_wave(self, buffer: HostBuffer) -> Array:
        return self.copies[buffer].bytes.reshape(*self.batch.shape[:2], buffer.wave_bytes)

    def answer(self, buffer: HostcallBuffer, workgroup: int, wave: int) -> None:
        """The wave has rung the doorbell."""
        own = self.by_wave(buffer)[workgroup, wave]
        words, dwords = own.view("<u8"), own.view("<u4")
        service, lanes = int(dwords[layout.SERVICE // DWORD]), int(words[layout.ACTIVE_LANES // 8])
        if service != layout.PRINTF:
            wish = _SERVICES.get(service, f"for service {service}")
            raise InputError(f"the kernel asks the host {wish}, which is not modelled")
        payloads = words[layout.PAYLOADS // 8 :].reshape(-1, layout.PAYLOAD_WORDS)
        for lane in (lane for lane in range(self.batch.shape[2]) if lanes >> lane & 1):
            payloads[lane, 0] = self._append((workgroup, wave, lane), int(payloads[lane, 0]), payloads[lane, 1:])
        dwords[layout.CONTROL // DWORD] = 0

    def _append(self, thread: Thread, descriptor: int, words: Array) -> int:
        """Gives the descriptor to go on with or, at the message's end, the length of its text."""
        id, length = descriptor >> layout.ID_SHIFT, _length(descriptor)
        if descriptor & layout.BEGINS:
            id = next(each for each in count() if (thread, each) not in self._messages)
            self._messages[thread, id] = bytearray()
        if (message := self._messages.get((thread, id))) is None:
            raise InputError("the kernel adds to a message of printf's that it has not begun")
        message += words[:length].tobytes()
        if not descriptor & layout.ENDS:
            return id << layout.ID_SHIFT | descriptor % (1 << layout.ID_SHIFT) & ~layout.BEGINS
        del self._messages[thread, id]
        self.batch.launch.printed.add(self.batch.turn(thread), text := message_text(bytes(message[8:])))
        if message and message[0] & layout.TO_STDERR:
            self.complaints[thread] = text
        return len(text)

    def note_writers(self, access: Access) -> None:
        """A record does not say whose it is, and the text is to come thread by thread."""
        active = np.broadcast_to(access.active, (*self.batch.shape, access.offsets.shape[-1]))
        workgroups, waves, lanes, _ = np.nonzero(active)
        writers = zip(lanes.tolist(), self.batch.arrived[workgroups, waves].tolist())
        self._writers.update(zip(np.broadcast_to(access.offsets, active.shape)[active].tolist(), writers))

    def print_records(self, buffer: PrintfBuffer) -> None:
        for workgroup, wave in np.ndindex(*self.batch.shape[:2]):
            own = self.by_wave(buffer)[workgroup, wave]
            start = (workgroup * self.batch.shape[1] + wave) * buffer.wave_bytes + layout.RECORDS
            records = own[layout.RECORDS :][: int(own.view("<u4")[0])].tobytes()
            for offset, text in records_in(records, buffer.formats):
                lane, barriers = self._writers.get(start + offset, (0, 0))
                self.batch.launch.printed.add(self.batch.turn((workgroup, wave, lane), barriers), text)


def _host_of(batch: Batch) -> _Host:
    return batch.state.get(_Host) or batch.state.setdefault(_Host, _Host(batch))


def served(step: MemoryStep, group: Group, buffer: HostBuffer, access: Access, lanes: Array) -> Iterator[Access]:
    """The access as one to each wave's own copy. Once it has been made, the host does its part."""
    host, shape = _host_of(group.batch), group.batch.shape
    if (lanes & (access.offsets.view(np.uint64) > buffer.wave_bytes - access.size)).any():
        raise InputError(
            f"it {step.verb} past a wave's {buffer.wave_bytes:,} bytes of {buffer.name}, which is the limit"
        )
    starts = np.arange(prod(shape[:2])).reshape(*shape[:2], 1, 1) * buffer.wave_bytes
    yield (own := Access(host.copies_of(buffer), access.offsets + starts, access.size, lanes))
    if isinstance(buffer, HostcallBuffer) and isinstance(step, Atomic):
        rings = (lanes & (access.offsets == layout.DOORBELL)).any(axis=(2, 3))
        for workgroup, wave in np.argwhere(np.broadcast_to(rings, shape[:2])).tolist():
            host.answer(buffer, workgroup, wave)
    elif isinstance(buffer, PrintfBuffer) and isinstance(step, Store):
        host.note_writers(own)


def lengths(batch: Batch, buffer: HostcallBuffer) -> Array:
    """By lane, how many words follow the descriptor in its packet."""
    words = _host_of(batch).by_wave(buffer).view("<u8")
    return _length(words[..., layout.PAYLOADS // 8 :: layout.PAYLOAD_WORDS][..., : batch.shape[2]])


def _length(descriptor: Word) -> Word:
    return descriptor >> layout.LENGTH_SHIFT & layout.PAYLOAD_WORDS - 1


def batch_ended(batch: Batch) -> None:
    host = batch.state.get(_Host)
    for buffer in host.copies if host else ():
        if isinstance(buffer, PrintfBuffer):
            _host_of(batch).print_records(buffer)


def trap(step: Trap, group: Group) -> None:
    """An assertion that fails prints its message to stderr, and then traps."""
    batch, lanes = group.batch, group.batch.threads_among(group.mask)
    complaints = _host_of(batch).complaints
    failed = sorted(thread for thread in complaints if lanes[thread])
    workgroup, wave, lane = failed[0] if failed else map(int, np.unravel_index(lanes.argmax(), lanes.shape))
    message = "the kernel traps"
    if failed:
        message = plain(" ".join(text_of(complaints[failed[0]]).split()))[:_LONGEST_ASSERTION] or message
    for thread in failed:
        del complaints[thread]
    line, count = step.location.line, len(failed) or int(np.count_nonzero(lanes))
    sites = (group.site(step, workgroup, wave, lane),)
    batch.launch.findings.add(Finding("assertion", line, message, count, int(batch.workgroups[workgroup]), sites))
    batch.launch.trapped.update(batch.workgroups[lanes.any(axis=(1, 2))].tolist())
