"""Where each id of a workgroup began: at an input element, or at the step that first combined several."""

from functools import cached_property

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.trace.ranges import element_name
from simgpu.trace.records import COPIES, Memory, Named, Recording, Step, Workgroup

_OFFSET_BITS = 44


def offsets_of(memory: Memory, positions: Array | None = None) -> Array:
    """The byte that each of a memory step's ids stands for, or -1; or only for those at the given positions."""
    if positions is not None:
        runs, within = np.divmod(positions, memory.size)
        return np.where(memory.active.ravel()[runs], memory.offsets.ravel()[runs] + within, -1)
    return np.where(memory.active[..., None], memory.offsets[..., None] + np.arange(memory.size), -1).ravel()


class Origins:
    """An origin is 0 for none, an id for a computed value, or a negative number for a byte of input."""

    def __init__(self, recording: Recording, workgroup: Workgroup) -> None:
        self.buffers = recording.buffers
        self.workgroup = workgroup
        self.steps = workgroup.steps
        self._firsts = np.array([step.first for step in self.steps], np.int64)

    def __getitem__(self, tags: Array) -> Array:
        return self._origins[tags]

    def count(self, step: Step) -> int:
        return step.width * self.workgroup.operations[step.operation].mask.size

    @cached_property
    def total(self) -> int:
        return 1 + sum(map(self.count, self.steps))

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

    def name(self, origin: int) -> str:
        if origin > 0:
            return f"line {self.line_of(self.steps[int(self.steps_of(np.array(origin)))])}"
        if origin == 0:
            return "-"
        buffer, offset = divmod(~origin, 1 << _OFFSET_BITS)
        return element_name(self.buffers[buffer], offset * 8 // self.buffers[buffer].element_bits)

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
                parents = origins[step.parents[0].reshape(count, -1)]
                steps = np.abs(np.diff(parents, axis=1))
                whole = (steps <= (parents[:, :1] < 0)).all(axis=1) & (parents.shape[1] <= 8)
                own = np.where(whole, parents[:, 0], own)
            if step.kind == "load" and step.memory and (offsets := self.inputs_read(step)) is not None:
                own = np.where(offsets >= 0, ~((step.memory.buffer << _OFFSET_BITS) + offsets), own)
            origins[step.first : step.first + count] = own
        return origins
