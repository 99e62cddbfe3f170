"""The two buffers through which a kernel prints, laid out as ROCm's device library expects.

On a GPU all waves share them, and take turns by atomics. Here each wave has a copy, so it waits for no other. To the
program they have no bytes: an access to one is served by `engine.host`, and no check takes part.
"""

import struct
from dataclasses import dataclass

from simgpu.program.buffers import Buffer

# The hostcall buffer starts with the addresses of its packets' headers, of their payloads and of its doorbell. Two
# stacks of packets follow, and a mask of the bits that number a packet. That is 0, as a wave needs only one.
_STACKS, _INDEX_MASK = 24, 40
_SIGNAL = 64  # HSA's: its kind, its value, and a mailbox. That is null, so that no interrupt is sent
DOORBELL, _MAILBOX = _SIGNAL + 8, _SIGNAL + 16
_HEADER = 128  # a link, and then these:
ACTIVE_LANES, SERVICE, CONTROL = _HEADER + 8, _HEADER + 16, _HEADER + 20
PAYLOADS, PAYLOAD_WORDS = 192, 8  # for each lane, of 64 bits each

PRINTF = 2  # a service. Its payload is a descriptor, and then some more words of a message
BEGINS, ENDS, LENGTH_SHIFT, ID_SHIFT = 1, 2, 5, 8  # in a descriptor
TO_STDERR = 1  # in a message's first word

RECORDS = 8  # where the printf buffer's begin. Before them lie the bytes that they take, and the buffer's size


@dataclass(eq=False)
class HostBuffer(Buffer):
    def first_bytes(self) -> bytes:
        """What a wave's copy starts with."""
        raise NotImplementedError

    @property
    def wave_bytes(self) -> int:
        raise NotImplementedError

    def fixed_bytes(self, offset: int, size: int) -> bytes | None:
        """Those that nobody changes."""
        return None


class HostcallBuffer(HostBuffer):
    wave_bytes = PAYLOADS + 64 * 8 * PAYLOAD_WORDS

    def first_bytes(self) -> bytes:
        addresses = ((self.address or 0) + offset for offset in (_HEADER, PAYLOADS, _SIGNAL))
        return struct.pack("<3Q", *addresses).ljust(_HEADER, b"\0")

    def fixed_bytes(self, offset: int, size: int) -> bytes | None:
        spans = (0, _STACKS), (_INDEX_MASK, DOORBELL), (_MAILBOX, _HEADER)
        is_fixed = any(start <= offset <= end - size for start, end in spans)
        return self.first_bytes()[offset : offset + size] if is_fixed else None


@dataclass(eq=False)
class PrintfBuffer(HostBuffer):
    formats: tuple[bytes, ...] = ()  # as the metadata lists them

    wave_bytes = 1 << 20  # what OpenCL promises a whole launch

    def first_bytes(self) -> bytes:
        return struct.pack("<2I", 0, 1 << 31)  # so that a record for which there is no room is refused, not dropped
