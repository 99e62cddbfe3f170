"""What the lanes of a matrix step hold, as elements of the buffers that they came from."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.trace.origins import Origins
from simgpu.trace.ranges import element_name, index_of
from simgpu.trace.records import Named, Step

_PACKED = ("f4", "f6", "i4")  # origins are bytes, which hold several of these


class Diagnosis(NamedTuple):
    line: int
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: layout: {self.message}"


@dataclass
class Factor:
    """A or B, as `[wave, block, row, k]`; a row of B is one of its columns."""

    name: str
    buffer: Named
    elements: Array  # flat indices into the buffer, or -1 for padding
    lanes: Array  # [block, row, k]: which holds it
    plain: bool  # the buffer is a matrix of this very element type

    def at(self, *place: int) -> str:
        return f"lane {self.lanes[place[1:]]} holds {element_name(self.buffer, self.elements[place])}"

    def k_axis(self, valid: Array) -> int | None:
        """The axis of a plain buffer that changes along k, and with k alone; -1 if its rows are not the factor's."""
        indices = index_of(self.buffer, self.elements)
        varying = [axis for axis, index in enumerate(indices) if departures(index, valid).any()]
        if not self.plain or not varying:
            return None
        skewed = departures(indices[varying[0]].swapaxes(2, 3), valid.swapaxes(2, 3)).any()
        return -1 if skewed or len(varying) > 1 else varying[0]


def factor_of(origins: Origins, step: Step, side: int) -> Factor | None:
    assert step.matrix
    if step.matrix.instruction.startswith(("v_smfmac", "v_swmmac")):  # which k meet depends on the indices
        return None
    layout, mask = step.matrix.layouts[side], origins.workgroup.operations[step.operation].mask
    source = origins.input_of(origins[step.parents[side]] * mask[..., None])
    if source is None:
        return None
    buffer, offsets = source
    lanes, slots = (axis[::-1] for axis in np.nonzero(layout[..., 0] >= 0))  # so that the lowest copy counts
    coords = layout[lanes, slots][:, [0, 1 + side, 2 - side]]
    place, shape = tuple(coords.T), tuple(coords.max(axis=0) + 1)
    elements, holders = np.full((len(offsets), *shape), -1), np.zeros(shape, int)
    elements[(slice(None), *place)] = np.where(offsets < 0, -1, offsets * 8 // buffer.element_bits)[:, lanes, slots]
    holders[place] = lanes
    same_type = (
        8 * step.values[side].bits.itemsize == buffer.element_bits and step.values[side].element[:2] not in _PACKED
    )
    return Factor("AB"[side], buffer, elements, holders, len(buffer.shape) == 2 and same_type)


def departures(values: Array, valid: Array) -> Array:
    """From the first valid value along the last axis."""
    return (values - np.take_along_axis(values, valid.argmax(axis=-1, keepdims=True), -1)) * valid
