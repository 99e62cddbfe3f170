"""Device memory that lasts across launches: a program's allocations, and which of their bytes were ever written."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from simgpu.numerics.dtypes import Array

MAX_FREED = 1 << 14  # allocations that are remembered after they are freed
_WHOLE = 0xFF
_CHUNK = 1 << 16  # bytes of a record that are searched together


@dataclass(eq=False)
class Allocation:
    name: str
    address: int  # on the device
    bytes: Array  # flat uint8, anywhere in the host; empty once it is freed
    shape: tuple[int, ...] = ()  # with `element_bits`, only for naming its elements
    element_bits: int = 8
    is_watched: bool = True  # its owner tells of every write that is not a kernel's, so it can have a record
    written: Array | None = None  # the record: for each byte, its bits that hold a value. None if all do
    is_freed: bool = False
    _whole_below: int = field(default=0, repr=False)  # the record has no gap before this byte

    def __post_init__(self) -> None:
        self.size = self.bytes.size

    def forget(self) -> None:
        """None of its bytes holds a value."""
        if self.is_watched and self.size:
            self.written, self._whole_below = np.zeros(self.size, np.uint8), 0

    def record(self) -> Array:
        """For a caller that is about to make gaps in it."""
        if self.written is None:
            self.written = np.full(self.size, _WHOLE, np.uint8)
        self._whole_below = 0
        return self.written

    def note_write(self, start: int = 0, stop: int | None = None, written: Array | None = None) -> None:
        """Of a fill or a copy. `written` is the record of the bytes that were copied."""
        if written is not None and self.is_watched and written.min(initial=_WHOLE) != _WHOLE:
            self.record()[start:stop] = written
        elif not start and stop in (None, self.size):
            self.written = None
        elif self.written is not None:
            self.written[start:stop] = _WHOLE
            self.settle()

    def settle(self) -> None:
        """Drops a record that has no gap left. Each search goes on where the last one stopped."""
        while self.written is not None:
            if self._whole_below >= self.size:
                self.written = None
            elif self.written[self._whole_below : self._whole_below + _CHUNK].min() == _WHOLE:
                self._whole_below += _CHUNK
            else:
                return


class Heap:
    """Allocations do not overlap. An address within `slack` bytes of one, and in no other, counts as that one's."""

    def __init__(self, slack: int = 0) -> None:
        self.slack = slack
        self._starts: list[int] = []  # ascending
        self._allocations: list[Allocation] = []  # likewise
        self._freed: deque[Allocation] = deque()

    def __iter__(self) -> Iterator[Allocation]:
        """Those that are not freed."""
        return (each for each in self._allocations if not each.is_freed)

    def remembered(self) -> Iterator[Allocation]:
        """The freed ones too."""
        return iter(self._allocations)

    def overlapping(self, start: int, stop: int) -> Allocation | None:
        """The last that is not freed and has some of those addresses."""
        for allocation in reversed(self._allocations[self._span(start, stop)]):
            if not allocation.is_freed:
                return allocation
        return None

    def _span(self, start: int, stop: int) -> slice:
        first = bisect_left(self._starts, start)
        reaches_in = first and self._starts[first - 1] + self._allocations[first - 1].size > start
        return slice(first - bool(reaches_in), bisect_left(self._starts, stop))

    def add(self, allocation: Allocation) -> Allocation:
        """It takes the place of any that had its addresses before."""
        span = self._span(allocation.address, allocation.address + max(allocation.size, 1))
        self._starts[span], self._allocations[span] = [allocation.address], [allocation]
        return allocation

    def free(self, allocation: Allocation) -> None:
        allocation.is_freed, allocation.bytes, allocation.written = True, np.empty(0, np.uint8), None
        self._freed.append(allocation)
        if len(self._freed) > MAX_FREED:
            self.remove(self._freed.popleft())

    def remove(self, allocation: Allocation) -> None:
        """Without a trace."""
        index = bisect_left(self._starts, allocation.address)
        if self._allocations[index : index + 1] == [allocation]:
            del self._starts[index], self._allocations[index]

    def at(self, address: int) -> Allocation | None:
        """It may be a freed one. The address just past an allocation's end is that allocation's."""
        index = bisect_right(self._starts, address)
        if index and address <= self._starts[index - 1] + self._allocations[index - 1].size + self.slack:
            return self._allocations[index - 1]
        if index < len(self._starts) and address >= self._starts[index] - self.slack:
            return self._allocations[index]
        return None

    def among(self, addresses: Array) -> Iterator[Allocation]:
        """Those that some of these uint64 belong to."""
        if not self._starts:
            return
        least, most = max(self._starts[0] - self.slack, 0), self._starts[-1] + self._allocations[-1].size + self.slack
        addresses, position = np.sort(addresses[(addresses >= least) & (addresses <= most)]), 0
        while position < len(addresses):
            address = int(addresses[position])
            if allocation := self.at(address):
                yield allocation
                next = max(allocation.address + allocation.size, address + 1)
            else:
                next = self._starts[bisect_right(self._starts, address)] - self.slack
            position = int(addresses.searchsorted(np.uint64(next)))
