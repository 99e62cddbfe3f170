"""What a workgroup left in a global buffer: the id of each byte's last write, and each element's value."""

from math import gcd
from typing import NamedTuple

import numpy as np

from simgpu.numerics.dtypes import FLOAT_DTYPES, UNSIGNED, Array
from simgpu.trace.origins import Origins, offsets_of
from simgpu.trace.ranges import elements_at
from simgpu.trace.records import Named, Step, Value
from simgpu.trace.values import FLOAT_BYTES, hex_text, number_text

_READINGS = {1: ["i8"], 2: ["i16", "f16", "bf16"], 4: ["i32", "f32"], 8: ["i64", "f64"]}  # of raw bits, by their bytes


class Written(NamedTuple):
    offsets: Array  # of the bytes, ascending
    ids: Array  # likewise
    elements: Array  # flat indices, ascending
    bits: Array  # likewise: of the number that each is, or is a byte of
    is_known: Array  # likewise: the trace has all its bytes, and they are defined
    element: str  # the type of `bits`
    span: int = 1  # how many elements make a number: in an allocation, they are only bytes
    readings: list[str] | None = None  # if `bits` are raw: the types that they may have

    def ids_of(self, buffer: Named, flat: int) -> Array:
        flat -= flat % self.span
        first, end = self.offsets.searchsorted([bytes_of(buffer, flat)[0], bytes_of(buffer, flat + self.span - 1)[1]])
        return self.ids[first:end]

    def text_of(self, flat: int) -> str:
        """Of the number that starts at an element, or nothing if it is not known."""
        at = self.elements.searchsorted(flat)
        if not self.is_known[at]:
            return ""
        bits, where = self.bits[at], f" in bytes {flat} to {flat + self.span - 1}" * (self.span > 1)
        if self.readings:
            readings = ", ".join(f"{number_text(bits, each)} as {each}" for each in self.readings)
            return f"{hex_text(bits)} (raw bits{where}: {readings})"
        return number_text(bits, self.element) + f" (the {self.element}{where})" * bool(where)


def bytes_of(buffer: Named, flat: int) -> tuple[int, int]:
    """The first, and the one past the last."""
    return flat * buffer.element_bits // 8, -(-(flat + 1) * buffer.element_bits // 8)


def written_by(origins: Origins, position: int) -> Written:
    """Through any buffer that shares its memory."""
    buffer, parts, stores = origins.buffers[position], [np.zeros((3, 0), np.int64)], []
    for step in origins.steps:
        if not step.memory or step.kind == "load" or (shift := _shift(origins, step.memory.buffer, position)) is None:
            continue
        offsets, left = offsets_of(step.memory), step.values[-1] if step.values else None
        columns = np.stack([offsets + shift, step.first + np.arange(len(offsets)), _octets(step, left, len(offsets))])
        is_inside = (columns[0] >= 0) & (columns[0] < buffer.size) | (step.memory.buffer == position)
        parts.append(columns[:, (offsets >= 0) & is_inside])
        if left and parts[-1].size:
            stores.append((left, int(np.gcd.reduce(step.memory.offsets[step.memory.active] + shift))))
    columns = np.concatenate(parts, axis=1)[:, ::-1]
    offsets, ids, octets = columns[:, np.unique(columns[0], return_index=True)[1]]
    elements, (size, spare) = elements_at(buffer, offsets), divmod(buffer.element_bits, 8)
    if spare or size not in UNSIGNED:
        return Written(offsets, ids, elements, np.zeros(len(elements), np.uint8), np.zeros(len(elements), bool), "i8")
    if stores and not buffer.element and origins.workgroup.operations[0].instruction:  # nothing states a type
        span, element = _numbers_stored(stores, size)
    else:
        span, element = 1, _type_stored(buffer, [value for value, _ in stores])
    size, numbers = size * span, np.unique(elements // span)
    table = np.full((len(numbers), size), -1)
    table[numbers.searchsorted(offsets // size), offsets % size] = octets
    table = table[numbers.searchsorted(elements // span)]
    bits, readings = table.astype(np.uint8).view(UNSIGNED[size])[:, 0], None if element else _READINGS[size]
    return Written(offsets, ids, elements, bits, table.min(axis=1) >= 0, element or f"i{8 * size}", span, readings)


def _type_stored(buffer: Named, values: list[Value]) -> str:
    stored = {8 * value.bits.itemsize: value.element for value in values}.get(buffer.element_bits, "")
    return stored if stored in FLOAT_DTYPES else buffer.element or stored or f"i{buffer.element_bits}"


def _numbers_stored(stores: list[tuple[Value, int]], size: int) -> tuple[int, str]:
    """How many elements of that size make a number, and its type if all stores agree. Each has its alignment."""
    sizes = (gcd(FLOAT_BYTES.get(value.packs, value.bits.itemsize), alignment) for value, alignment in stores)
    span = gcd(*sizes) if size == 1 else 1
    type, *others = {value.number_type for value, _ in stores}
    return span, type if not others and FLOAT_BYTES.get(type) == size * span else ""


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
