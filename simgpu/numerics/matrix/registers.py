"""A matrix instruction as waves execute it, on arrays of [..., lane, slot]."""

from functools import lru_cache

import numpy as np

from simgpu.machine.matrix import SCALE_BLOCK, MatrixInstruction
from simgpu.numerics.dtypes import Array
from simgpu.numerics.matrix.plans import IntegerMode, Offsets, Plan, dtype_of

_OPERANDS = ("A", "B", "C", "scale_A", "scale_B")


class RegisterProduct:
    """`RegisterProduct(instruction, wave)(a, b, c)` gives D; the scaled forms also take a byte per lane for A and B.

    Operands are [workgroup, wave, lane, slot], one element to a slot, and any of the first three axes may be 1.
    Slots of D that hold no element are those of C. With `opsel`, RDNA3's 16-bit C and D lie in the odd slots.
    """

    def __init__(self, instruction: MatrixInstruction, wave: int, mode: IntegerMode | None = None, opsel: bool = False):
        self.instruction, self.wave, self.mode, self.opsel = instruction, wave, mode or IntegerMode(), opsel
        names = _OPERANDS[: 5 if instruction.scaled else 3]
        self._slots = [instruction.layout(name, wave).slot_count for name in names]
        self._sizes = [dtype_of(instruction.type_of(name)).itemsize for name in names]
        self._has_gaps = bool((instruction.layout("D", wave).coords < 0).any())

    def __call__(self, *operands: Array) -> Array:
        whole = []
        for each, slots, size in zip(operands, self._slots, self._sizes, strict=True):
            assert each.shape[3:] == (slots,) and each.itemsize == size
            if each.shape[2] != self.wave:
                each = np.broadcast_to(each, (*each.shape[:2], self.wave, slots))
            whole.append(np.ascontiguousarray(each))
        plan, waves = _plan(self.instruction, self.wave, self.mode, self.opsel, tuple(each.shape[:2] for each in whole))
        d = np.empty((*waves, *whole[2].shape[2:]), whole[2].dtype)
        if self._has_gaps:
            d[...] = whole[2]
        plan.run([*whole[:3], d, *whole[3:]])
        return d


@lru_cache(maxsize=256)
def _plan(
    instruction: MatrixInstruction, wave: int, mode: IntegerMode, opsel: bool, shapes: tuple[tuple[int, ...], ...]
) -> tuple[Plan, tuple[int, ...]]:
    """A tile for each block of each wave. On RDNA3, one for each 16 lanes instead, with their own copy of A and B."""
    waves = np.broadcast_shapes(*shapes)
    copies = len(instruction.layout("A", wave).places)
    offsets = []
    for name, shape in zip((*_OPERANDS[:3], "D", *_OPERANDS[3:]), (*shapes[:3], waves, *shapes[3:])):
        layout = instruction.layout(name, wave)
        places = np.broadcast_to(layout.places, (copies, *layout.shape))  # [copy, block, x, y] once B is turned
        if name.endswith("B"):
            places = places.swapaxes(2, 3)
        else:
            places = np.stack([places[copy, :, copy::copies] for copy in range(copies)])
        if name.startswith("scale"):
            places = places.repeat(SCALE_BLOCK, axis=3)
        starts = np.broadcast_to(np.arange(np.prod(shape)).reshape(shape), waves) * (wave * layout.slot_count)
        origins = starts.reshape(-1, 1) + places[:, :, 0, 0].reshape(-1) + (opsel and name in "CD")
        first = places[0, 0] - places[0, 0, 0, 0]
        offsets.append(Offsets(origins.reshape(-1), first[:, 0], first[0]))
    return Plan(instruction, mode, offsets), waves
