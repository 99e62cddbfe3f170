"""The addresses of the buffers that a kernel brings itself, which have no array of the host's to take one from.

Each lies in the middle of a wide range of its own, so an address that has left it is still known to be its own.
"""

from collections.abc import Sequence
from zlib import crc32

from simgpu.errors import InputError
from simgpu.program.buffers import Buffer, Space

_RANGE = 1 << 32
_LOCAL = 1 << 60  # above all of the host's memory
# A buffer descriptor holds 48 bits, so globals lie between where hosts put their programs and their heaps.
# A code object lies just above them.
_GLOBAL, _GLOBAL_RANGES = 1 << 44, 1 << 12


def own_address(buffer: Buffer, others: Sequence[Buffer]) -> int:
    """A global's follows from its name, so a pointer to it that one kernel stores is good in the next."""
    if buffer.space is not Space.GLOBAL:
        return _LOCAL + buffer.id * _RANGE
    taken, first = {other.address for other in others}, crc32(f"{buffer.name} {buffer.size}".encode(errors="replace"))
    for attempt in range(_GLOBAL_RANGES):
        if (address := _GLOBAL + (first + attempt) % _GLOBAL_RANGES * _RANGE) not in taken:
            return address
    raise InputError(f"a kernel may use at most {_GLOBAL_RANGES:,} globals")


def own_range(buffer: Buffer) -> range:
    """The addresses that belong to it."""
    address = buffer.address or 0
    if buffer.argument is not None or buffer.has_neighbours:
        return range(address, address + buffer.size)
    return range(address - _RANGE // 2, address + _RANGE // 2)
