"""What a workgroup left in a global buffer: the id of each byte's last write, and each element's value."""

from typing import NamedTuple

import numpy as np

from simgpu.numerics.dtypes import FLOAT_DTYPES, UNSIGNED, Array
from simgpu.trace.origins import Origins, offsets_of
from simgpu.trace.ranges import elements_at
from simgpu.trace.records import Named, Step, Value


class Written(NamedTuple):
    offsets: Array  # of the bytes, ascending
    ids: Array  # likewise
    elements: Array  # flat indices, ascending
    bits: Array  # likewise
    is_known: Array  # likewise: the trace has all its bytes, and they are defined
    element: str  # the type of `bits`

    def ids_of(self, buffer: Named, flat: int) -> Array:
        first, end = self.offsets.searchsorted(bytes_of(buffer, flat))
        return self.ids[first:end]


def bytes_of(buffer: Named, flat: int) -> tuple[int, int]:
    """The first, and the one past the last."""
    return flat * buffer.element_bits // 8, -(-(flat + 1) * buffer.element_bits // 8)


def written_by(origins: Origins, position: int) -> Written:
    """Through any buffer that shares its memory."""
    buffer, parts = origins.buffers[position], [np.zeros((3, 0), np.int64)]
    types: dict[int, str] = {}  # that are stored, by width
    for step in origins.steps:
        if not step.memory or step.kind == "load" or (shift := _shift(origins, step.memory.buffer, position)) is None:
            continue
        offsets, left = offsets_of(step.memory), step.values[-1] if step.values else None
        columns = np.stack([offsets + shift, step.first + np.arange(len(offsets)), _octets(step, left, len(offsets))])
        is_inside = (columns[0] >= 0) & (columns[0] < buffer.size) | (step.memory.buffer == position)
        parts.append(columns[:, (offsets >= 0) & is_inside])
        types |= {8 * left.bits.itemsize: left.element} if left else {}
    columns = np.concatenate(parts, axis=1)[:, ::-1]
    offsets, ids, octets = columns[:, np.unique(columns[0], return_index=True)[1]]
    elements, (size, spare) = elements_at(buffer, offsets), divmod(buffer.element_bits, 8)
    if spare or size not in UNSIGNED:
        return Written(offsets, ids, elements, np.zeros(len(elements), np.uint8), np.zeros(len(elements), bool), "i8")
    table = np.full((len(elements), size), -1)
    table[elements.searchsorted(offsets // size), offsets % size] = octets
    stored = types.get(8 * size, f"i{8 * size}")
    element = stored if stored in FLOAT_DTYPES else buffer.element or stored
    bits = table.astype(np.uint8).view(UNSIGNED[size])[:, 0]
    return Written(offsets, ids, elements, bits, table.min(axis=1) >= 0, element)


def _shift(origins: Origins, source: int, target: int) -> int | None:
    """What makes an offset in the one buffer an offset in the other, if they share memory."""
    start, other = origins.buffers[source].start, origins.buffers[target].start
    return 0 if source == target else None if start is None or other is None else start - other


def _octets(step: Step, left: Value | None, count: int) -> Array:
    """The byte that each id leaves in memory, or -1. Format 1 has only the operand of an atomic."""
    if not left or left.bits.nbytes != count or left.name == "operand":
        return np.full(count, -1)
    octets, doubts = (np.ascontiguousarray(each).view(np.uint8).ravel() for each in (left.bits, left.doubts))
    return np.where(doubts, -1, octets.astype(np.int64))
