"""Where each id of a workgroup began: at an input element, or at the step that first combined several."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.trace.ranges import element_name
from simgpu.trace.records import COPIES, Memory, Named, Step, Workgroup

_OFFSET_BITS = 44


def offsets_of(memory: Memory, positions: Array | None = None) -> Array:
    """The byte that each of a memory step's ids stands for, or -1; or only for those at the given positions."""
    if positions is not None:
        runs, within = np.divmod(positions, memory.size)
        return np.where(memory.active.ravel()[runs], memory.offsets.ravel()[runs] + within, -1)
    return np.where(memory.active[..., None], memory.offsets[..., None] + np.arange(memory.size), -1).ravel()


class Origins:
    """An origin is 0 for none, an id for a computed value, or a negative number for a byte of input."""

    def __init__(self, buffers: list[Named], workgroup: Workgroup) -> None:
        self.buffers = buffers
        self.workgroup = workgroup
        self.steps = workgroup.steps
        self._firsts = np.array([step.first for step in self.steps], np.int64)
        self._lines = np.array([self.line_of(step) for step in self.steps] or [0])
        self._element_bits = np.array([buffer.element_bits for buffer in self.buffers])

    def __getitem__(self, tags: Array) -> Array:
        return self._origins[tags]

    def count(self, step: Step) -> int:
        return step.width * self.workgroup.operations[step.operation].mask.size

    @cached_property
    def total(self) -> int:
        return 1 + sum(map(self.count, self.steps))

    @cached_property
    def steps_by_operation(self) -> dict[int, list[Step]]:
        steps = defaultdict(list)
        for step in self.steps:
            steps[step.operation].append(step)
        return steps

    def line_of(self, step: Step) -> int:
        return self.workgroup.operations[step.operation].line

    def steps_of(self, ids: Array) -> Array:
        return np.searchsorted(self._firsts, ids, side="right") - 1

    def inputs_read(self, step: Step, positions: Array | None = None) -> Array | None:
        """For each id of the step, the offset of the byte of input that it reads, or -1."""
        if step.memory is None or step.kind == "store" or self.buffers[step.memory.buffer].space != "global":
            return None
        parents = step.parents[0].ravel()[slice(None) if positions is None else positions]
        return np.where(parents == 0, offsets_of(step.memory, positions), -1)

    def input_of(self, origins: Array) -> tuple[Named, Array] | None:
        """The one buffer that all those with any origin come from, and the byte that each is, or -1."""
        buffers = ~origins[origins != 0] >> _OFFSET_BITS
        if not len(buffers) or not 0 <= buffers.min() == buffers.max():
            return None
        return self.buffers[buffers[0]], np.where(origins != 0, ~origins % (1 << _OFFSET_BITS), -1)

    def lines_of(self, origins: Array) -> Array:
        """Of those that are computed values."""
        return self._lines[self.steps_of(origins)]

    def elements_of(self, origins: Array) -> tuple[Array, Array]:
        """The buffer and the flat index, of those that are input."""
        buffers, offsets = np.divmod(~np.minimum(origins, -1), 1 << _OFFSET_BITS)
        return buffers, offsets * 8 // self._element_bits[buffers]

    def name(self, origin: int) -> str:
        if origin >= 0:
            return f"line {self.lines_of(np.array(origin))}" if origin else "-"
        buffer, element = map(int, self.elements_of(np.array(origin)))
        return element_name(self.buffers[buffer], element)

    @cached_property
    def _origins(self) -> Array:
        """A copy keeps its parent's origin, and so does a function of one element, such as a conversion."""
        origins = np.zeros(self.total, np.int64)
        for step in self.steps:
            count = self.count(step)
            own = np.arange(step.first, step.first + count)
            if step.kind in COPIES:
                own = origins[step.parents[0].ravel()]
            elif step.kind == "compute" and len(step.parents) == 1:
                own = self._shared_origin(step, origins[step.parents[0].reshape(count, -1)], own)
            if step.kind == "load" and step.memory and (offsets := self.inputs_read(step)) is not None:
                own = np.where(offsets >= 0, ~((step.memory.buffer << _OFFSET_BITS) + offsets), own)
            origins[step.first : step.first + count] = own
        return origins

    def _shared_origin(self, step: Step, parents: Array, otherwise: Array) -> Array:
        """For each row of bytes, the origin of the first that has one, if they are all parts of one element."""
        first = np.take_along_axis(parents, (parents != 0).argmax(axis=1, keepdims=True), axis=1)
        parents = np.where(parents == 0, first, parents)
        buffers, elements = self.elements_of(parents)
        alike = (buffers == buffers[:, :1]) & (elements == elements[:, :1])
        if step.of_one_float:  # in an array of raw bytes, a number spans several elements
            alike |= parents == first - np.arange(parents.shape[1])
        whole = np.where((parents < 0) & (first < 0), alike, parents == first).all(axis=1)
        return np.where(whole, first[:, 0], otherwise)
