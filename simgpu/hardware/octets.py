"""The integer instructions that work on the bytes of a word. Undefined bytes spoil only what they reach."""

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I8, I32, IntegerType, VectorType

OCTETS = VectorType((4,), I8)
_SIGNS, _ONES = range(8, 12), 13  # a selector picks one of 8 bytes, one of 4 signs, zero or, from 13, all ones


def permute(build: Builder, high: Value, low: Value, selectors: Value) -> Value:
    """`v_perm_b32`."""
    words = build.repack(low, OCTETS), build.repack(high, OCTETS)
    signs = build.elementwise(Opcode.ASHR, indices.shuffle(build, range(1, 8, 2), *words), build.constant(7, OCTETS))
    fills = build.constant(0, I8), build.constant(-1, I8)
    if selectors.integer is not None:
        order = [min(selectors.integer >> 8 * place & 0xFF, _ONES) for place in range(4)]
        signs = signs if any(each in _SIGNS for each in order) else build.zeros(OCTETS)
        return build.repack(indices.shuffle(build, order, *words, signs, *fills), I32)

    def pick(choices: Array, selectors: Array) -> Array:
        return np.take_along_axis(choices, np.minimum(selectors, _ONES), axis=-1)

    choices = indices.concatenate(build, *words, signs, *fills)
    return build.repack(build.move(pick, choices, type=OCTETS, controls=[build.repack(selectors, OCTETS)]), I32)


def sum_of_differences(build: Builder, a: Value, b: Value, width: int = 8, *, masked: bool = False) -> Value:
    """Of the parts of that width. `masked` leaves out those that are zero in b."""
    parts = VectorType((32 // width,), IntegerType(width))

    def compute(a: Array, b: Array) -> Array:
        differences = (np.maximum(a, b) - np.minimum(a, b)) * (b != 0 if masked else True)
        return differences.sum(axis=-1, dtype=np.uint32)

    return build.reduce(compute, build.repack(a, parts), build.repack(b, parts), type=I32)
