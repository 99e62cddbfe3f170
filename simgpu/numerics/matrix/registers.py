"""A matrix instruction as waves execute it, on arrays of [workgroup, wave, lane, slot]."""

from functools import lru_cache

import numpy as np

from simgpu.machine.matrix import SCALE_BLOCK, MatrixInstruction
from simgpu.numerics.dtypes import Array
from simgpu.numerics.matrix.plans import Mode, Offsets, Plan, dtype_of

Geometry = tuple[tuple[int, ...], tuple[int, ...], int]  # an array's shape, strides and item size


class RegisterProduct:
    """`RegisterProduct(instruction, wave)(a, b, c)` gives D; the scaled forms also take a byte per lane for A and B.

    Operands hold one element to a slot. They are read in place whatever their strides, and any of their first three
    axes may be 1. Slots of D that hold no element are those of C. With `opsel`, RDNA3's 16-bit C and D lie in the odd
    slots.
    """

    def __init__(self, instruction: MatrixInstruction, wave: int, mode: Mode | None = None, opsel: bool = False):
        self.instruction, self.wave, self.mode, self.opsel = instruction, wave, mode or Mode(), opsel
        self._has_gaps = "opsel" in instruction.modifiers
        self._plan = lru_cache(maxsize=64)(self._make_plan)

    def __call__(self, *operands: Array) -> Array:
        arrays = [each if each.flags.aligned else each.copy() for each in operands]
        plan, shape = self._plan(*[(each.shape, each.strides, each.itemsize) for each in arrays])
        d = np.empty(shape, arrays[2].dtype)
        if self._has_gaps:
            d[...] = arrays[2]
        arrays.insert(3, d)
        plan.run(arrays)
        return d

    def plan_by_slot(self, operands: tuple[tuple[int, int], ...]) -> Plan:
        """For a wave whose operands lie as `[slot, lane]`, with D in C's place. Each has its slots and their size."""
        by_slot = [((1, 1, self.wave, slots), (0, 0, size, self.wave * size), size) for slots, size in operands]
        return self._plan(*by_slot, in_place=True)[0]

    def _make_plan(self, *operands: Geometry, in_place: bool = False) -> tuple[Plan, tuple[int, ...]]:
        waves = np.broadcast_shapes(*(shape[:2] for shape, _, _ in operands))
        offsets = [
            self._offsets(name, waves, *each) for name, each in zip(self.instruction.operands, operands, strict=True)
        ]
        (*_, slots), _, size = operands[2]
        shape = (*waves, self.wave, slots)
        strides = operands[2][1] if in_place else np.empty(shape, f"V{size}").strides
        offsets.insert(3, self._offsets("D", waves, shape, strides, size))
        return Plan(self.instruction, self.mode, offsets), shape

    def _offsets(
        self, operand: str, waves: tuple[int, ...], shape: tuple[int, ...], strides: tuple[int, ...], size: int
    ) -> Offsets:
        """A tile for each block of each wave; on RDNA3, for each 16 lanes, which use their own copy of A and B."""
        layout = self.instruction.layout(operand, self.wave)
        assert shape[2:] in ((self.wave, layout.slot_count), (1, layout.slot_count))
        assert size == dtype_of(self.instruction.type_of(operand)).itemsize
        steps = [stride // size if length > 1 else 0 for length, stride in zip(shape, strides)]
        lanes, slots = np.divmod(layout.places, layout.slot_count)
        places = lanes * steps[2] + (slots + (self.opsel and operand in "CD")) * steps[3]

        copies = len(self.instruction.layout("A", self.wave).places)
        places = np.broadcast_to(places, (copies, *layout.shape))
        if operand.endswith("B"):
            places = places.swapaxes(2, 3)
        else:
            places = np.stack([places[copy, :, copy::copies] for copy in range(copies)])
        if operand.startswith("scale"):
            places = places.repeat(SCALE_BLOCK, axis=3)
        if operand in "CD":
            places = places.swapaxes(2, 3)
        starts = np.arange(waves[0])[:, None] * steps[0] + np.arange(waves[1]) * steps[1]
        origins = starts.reshape(-1, 1) + places[:, :, 0, 0].reshape(-1)
        first = places[0, 0] - places[0, 0, 0, 0]
        return Offsets(origins.reshape(-1), first[:, 0], first[0])
