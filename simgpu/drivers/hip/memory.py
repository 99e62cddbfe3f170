"""A process's allocations.

Device memory lies in the server alone, at addresses that the program does not map. Pinned, managed and registered
memory is the program's own, and a launch works on a copy of it.
"""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import count
from threading import Lock
from typing import cast

import numpy as np

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.connection import Connection
from simgpu.drivers.hip.history import History
from simgpu.numerics.dtypes import Array
from simgpu.program.heap import Allocation, Heap

TOTAL_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
# Above the kernels' own globals and AddressSanitizer's shadow, and below all else that Linux gives a process.
ADDRESSES = range(1 << 45, 1 << 46)
_GAP = 1 << 24  # between allocations, so that a stray address seldom lies in a neighbour
SLACK = 1 << 20  # how far outside its allocation a pointer may be passed, as one to an array that counts from 1 is


class Kind(StrEnum):
    DEVICE = "device"
    VARIABLE = "variable"
    PINNED = "pinned"
    MANAGED = "managed"
    REGISTERED = "registered"

    @property
    def is_the_hosts(self) -> bool:
        return self not in (Kind.DEVICE, Kind.VARIABLE)


@dataclass(frozen=True)
class Origin:
    """A call of HIP's."""

    function: str
    returns: tuple[int, ...]


@dataclass(eq=False)
class Pool:
    """It keeps no memory back, so it only counts."""

    device: int
    peers: set[int] = field(default_factory=set)  # the other devices that may reach it
    attributes: dict[int, int] = field(default_factory=dict)
    used: int = 0
    peak: int = 0

    def count(self, more: int) -> None:
        self.used += more
        self.peak = max(self.peak, self.used)


@dataclass(eq=False, kw_only=True)
class Block(Allocation):
    kind: Kind
    device: int = 0
    flags: int = 0
    made_by: Origin | None = None  # a variable has none
    freed_by: Origin | None = None
    pool: Pool | None = None
    region: int = 0  # the address of the buffer in which kernels find it, if that holds others too
    whole: Array | None = None  # and its bytes

    def holds(self, address: int) -> bool:
        return 0 <= address - self.address < self.size


class Memory(Heap):
    def __init__(self) -> None:
        super().__init__(SLACK)
        self.used = Counter[int]()  # bytes, by device
        self.history = History()
        self._next, self._numbers = ADDRESSES.start, count(1)
        self._lock = Lock()
        self._thread: Connection | None = None
        self._copied: dict[Block, Array] = {}  # the host's blocks that a launch has found, as they were then

    def reserve(self, size: int, device: int) -> int:
        """An address that no allocation has had, so that a use after a free is seen. One recurs only after 32 TiB."""
        if size > TOTAL_BYTES - self.used[device]:
            raise HipError("OutOfMemory")
        span = size + -size % _GAP + _GAP
        if self._next + span > ADDRESSES.stop:
            self._next = ADDRESSES.start
        while clash := self.overlapping(self._next, self._next + span):
            end = clash.address + clash.size
            self._next = end + -end % _GAP + _GAP
        self._next += span
        return self._next - span

    def allocate(self, address: int, size: int, kind: Kind, made_by: Origin | None, device: int = 0) -> Block:
        try:
            octets = np.zeros(size, np.uint8)
        except MemoryError:
            raise HipError("OutOfMemory") from None
        name, is_device = f"allocation{next(self._numbers)}", kind is Kind.DEVICE
        block = Block(name, address, octets, is_watched=is_device, kind=kind, device=device, made_by=made_by)
        self.add(block)
        self.used[device] += size * is_device
        return block

    def release(self, block: Block, freed_by: Origin) -> None:
        self.history.before_free(block.address)
        self.used[block.device] -= block.size * (block.kind is Kind.DEVICE)
        if block.pool:
            block.pool.count(-block.size)
        block.freed_by = freed_by
        self.free(block)

    def block_at(self, address: int) -> Block | None:
        """For the host's code, to which memory around a registered range is merely its own."""
        block = cast(Block | None, super().at(address))
        return None if block and block.kind is Kind.REGISTERED and not block.holds(address) else block

    def allocated(self) -> list[Block]:
        """What the program has yet to free."""
        blocks = (each for each in self if isinstance(each, Block))
        return [each for each in blocks if each.made_by and each.kind is not Kind.REGISTERED]

    def name_of(self, address: int) -> str:
        block = self.block_at(address)
        return f"{block.name}[{address - block.address}]" if block else f"address {address:#x}"

    def at(self, address: int) -> Block | None:
        """For a launch, which may ask from several threads."""
        block = cast(Block | None, super().at(address))
        if self._thread and block and block.kind.is_the_hosts and not block.is_freed:
            with self._lock:
                if block not in self._copied:
                    self.history.before_write(block.address)
                    self._thread.read_into(block.bytes, block.address)
                    self._copied[block] = block.bytes.copy()
        return block

    @contextmanager
    def shared_with(self, thread: Connection) -> Iterator[dict[Block, Array]]:
        """Within, a block of the host's is copied when it is first looked up. What changes in it is copied back."""
        self._thread = thread
        try:
            yield self._copied
            for block, before in self._copied.items():
                thread.patch(block.address, before, block.bytes)
        finally:
            self._thread, self._copied = None, {}

    @property
    def is_sharing(self) -> bool:
        return bool(self._copied)
