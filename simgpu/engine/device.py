"""Device memory: the buffers that one launch can reach, and their addresses.

An array's address on the device is its address in the host, or that of its allocation in the heap. So a pointer that is
stored in memory stays good from one launch to the next. An address is only ever looked up among these buffers. It is
never followed into the host.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simgpu.engine.storage import Storage
from simgpu.numerics.dtypes import Array
from simgpu.program.addresses import own_range
from simgpu.program.buffers import ANY_SIZE, NULL_ID, UNKNOWN_ID, Buffer, Space
from simgpu.program.dataflow import ANY_BUFFER
from simgpu.program.heap import Allocation
from simgpu.program.inputs import Inputs, Memory
from simgpu.program.packing import to_bytes
from simgpu.program.program import Program
from simgpu.program.types import width_of
from simgpu.program.values import Pointer


class _Map(NamedTuple):
    """All addresses, cut into ranges."""

    starts: Array  # ascending, from 0
    owners: Array  # the id of each range's buffer
    global_owners: Array  # likewise, for an instruction that reaches only global memory


class DeviceMemory:
    def __init__(self, program: Program, inputs: Inputs, values: Sequence[Any]) -> None:
        """`values` are those that the launch starts with."""
        self.buffers: list[Buffer] = []  # by id
        self.storages: dict[int, Storage] = {}  # of the global ones
        self.allocations: dict[int, Allocation] = {}  # of those that lie in the heap
        for buffer in program.buffers:
            given = None if buffer.argument is None else inputs.arguments[buffer.argument]
            if isinstance(given, Memory):
                self._map(given, buffer.argument, buffer.line)
                continue
            self.buffers.append(buffer)
            if buffer.symbol and inputs.variables:
                self.storages[buffer.id] = Storage(buffer, inputs.variables.bytes_of(buffer)[None])
            elif buffer.space is Space.GLOBAL:
                self.storages[buffer.id] = _initialised(buffer, values, self.buffers)
        for position, given in enumerate(inputs.reachable, len(inputs.arguments)):
            self._map(given, position, 0)

    def among(self, ids: Iterable[int]) -> list[Buffer]:
        """The buffers of some of `dataflow.buffer_ids`."""
        if ANY_BUFFER in ids or UNKNOWN_ID in ids:
            return self.buffers[UNKNOWN_ID + 1 :]
        return [self.buffers[id] for id in sorted(ids) if id < len(self.buffers)]

    @cached_property
    def addresses(self) -> Array:
        """By id."""
        return np.array([buffer.address for buffer in self.buffers], np.uint64)

    @cached_property
    def sizes(self) -> Array:
        """By id."""
        return np.array([ANY_SIZE if buffer.id == UNKNOWN_ID else buffer.size for buffer in self.buffers], np.uint64)

    def buffer_at(self, addresses: Array, *, is_flat: bool = True) -> Array:
        """The id of the buffer that each lies in, or `UNKNOWN_ID`. Of buffers that overlap, the largest counts."""
        starts, owners, global_owners = self._ranges
        return (owners if is_flat else global_owners)[starts.searchsorted(addresses, side="right") - 1]

    def range_table(self, *, is_flat: bool) -> Array:
        """What `buffer_at` searches, as two rows of words: the starts, and the owners."""
        return self._range_tables[is_flat]

    @cached_property
    def _range_tables(self) -> list[Array]:
        starts, owners, global_owners = self._ranges
        return [np.array([starts, each], np.uint64) for each in (global_owners, owners)]

    @cached_property
    def _ranges(self) -> _Map:
        spans = {NULL_ID: range(1)} | {buffer.id: own_range(buffer) for buffer in self.buffers[UNKNOWN_ID + 1 :]}
        starts = np.array(sorted({end for span in spans.values() for end in (span.start, span.stop)}), np.uint64)
        owners = np.full(len(starts), UNKNOWN_ID, np.uint32)

        def precedence(id: int) -> tuple[int, ...]:
            return self.buffers[id].argument is not None, len(spans[id]), not self.buffers[id].read_only, -id

        for id in sorted(spans, key=precedence):
            first, last = starts.searchsorted(np.array([spans[id].start, spans[id].stop], np.uint64))
            owners[first:last] = id
        is_global = np.array([buffer.space is Space.GLOBAL for buffer in self.buffers])
        return _Map(starts, owners, np.where(is_global[owners], owners, np.uint32(UNKNOWN_ID)))

    def _map(self, given: Memory, position: int | None, line: int) -> None:
        size, id = given.bytes.size, len(self.buffers)
        buffer = Buffer(given.name, Space.GLOBAL, size, given.shape, given.element_bits, given.read_only, position)
        self.storages[id] = Storage(buffer, given.bytes.reshape(1, size))
        buffer.id, buffer.line, buffer.address = id, line, given.address or self.storages[id].address
        if given.allocation:
            self.allocations[id] = given.allocation
        self.buffers.append(buffer)


def _initialised(buffer: Buffer, values: Sequence[Any], earlier: Sequence[Buffer]) -> Storage:
    storage = Storage.zeroed(buffer, 1)
    if buffer.contents is not None:
        storage.bytes[0, : buffer.contents.size] = buffer.contents
    for offset, value in buffer.fields.items():
        if isinstance(value, Pointer):
            start = earlier[values[value.buffer.slot].item()].address or 0
            octets = to_bytes(values[value.offset.slot] + np.uint64(start), 64).ravel()
        else:
            octets = to_bytes(values[value.slot], width_of(value.type)).ravel()
        storage.bytes[0, offset : offset + octets.size] = octets
    return storage
