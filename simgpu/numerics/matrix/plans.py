"""Prepares a compiled loop's work: which loop an instruction needs, how its formats decode, where its tiles lie."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from simgpu.machine.matrix import SCALE_TYPE, MatrixInstruction, type_bits
from simgpu.numerics.codegen import compiled
from simgpu.numerics.dtypes import FLOAT_DTYPES, Array, finfo, integer_dtype
from simgpu.numerics.matrix.gathers import RUN, Order, Source
from simgpu.numerics.matrix.steps import Recipe
from simgpu.numerics.matrix.tiles import MAX_TILE, Extents, routine
from simgpu.numerics.simd import WIDTH

_WRAPPING_STEP = 4  # integers that wrap give the same sum in any steps, and every K is a multiple of this
WORDS = len(Extents._fields) + 6 * len(Source._fields)  # that a loop takes
DATA_WORDS = range(len(Extents._fields), WORDS, len(Source._fields))  # those that say where each array is


class Offsets(NamedTuple):
    """Element (x, y) of a tile lies at `origins[tile] + xs[x] + ys[y]`, as in `gathers.Source`."""

    origins: Array
    xs: Array
    ys: Array


class Mode(NamedTuple):
    """What changes the arithmetic, beyond the instruction itself."""

    a_signed: bool = True
    b_signed: bool = True
    clamp: bool = False
    fp16_overflow: bool = False  # the wave's MODE.FP16_OVFL is set


def dtype_of(name: str) -> np.dtype:
    """How an operand of that type is held: integers unsigned, narrow types one to a byte."""
    return FLOAT_DTYPES.get(name.removeprefix("x")) or integer_dtype(type_bits(name))


def obeys_fp16_overflow(instruction: MatrixInstruction) -> bool:
    return instruction.target.generation in ("cdna3", "cdna4") or instruction.c == "f16"


class Plan:
    """An instruction's arithmetic on tiles of A, B, C and D, and of the scales of A and B if it has them.

    Nothing checks the offsets: they must lie within the arrays that `run` is given.
    """

    def __init__(self, instruction: MatrixInstruction, mode: Mode, offsets: Sequence[Offsets]) -> None:
        recipe = _recipe(instruction, mode)
        self.loop = routine(recipe)
        self._run = compiled(self.loop)
        rows, columns, depth = len(offsets[0].xs), len(offsets[1].xs), len(offsets[0].ys)
        assert max(rows, columns) <= MAX_TILE and depth % recipe.step == 0
        self.tiles = len(offsets[0].origins)
        names = (instruction.a, instruction.b, instruction.c, instruction.c, SCALE_TYPE, SCALE_TYPE)
        signs = (mode.a_signed, mode.b_signed, True, True, True, True)
        words = [*Extents(self.tiles, rows, columns, depth, instruction.products)]
        self._tables = []  # kept alive for their addresses
        for (origins, xs, ys), name, signed in zip(offsets, names, signs):
            xs = np.concatenate([xs, np.full(-len(xs) % WIDTH, xs[-1])])
            tables = [*(np.ascontiguousarray(each, np.int64) for each in (origins, xs, ys)), _values(name, signed)]
            self._tables += tables
            at = [table.ctypes.data for table in tables]
            least = finfo(dtype_of(name)).minexp + 127 if name[0] != "i" else 0
            words += Source(0, at[0], at[1], at[2], _order(xs, ys), at[3], least)
        self.words = np.zeros(WORDS, np.int64)
        self.words[: len(words)] = words

    def run(self, arrays: Sequence[Array], tiles: range | None = None) -> None:
        """The arrays come in the order of the offsets. D is written."""
        words = self.words.copy()
        sources = words[len(Extents._fields) :].reshape(6, -1)
        sources[: len(arrays), 0] = [each.ctypes.data for each in arrays]
        if tiles is not None:
            words[0] = len(tiles)
            sources[:, 1] += tiles.start * words.itemsize
        self._run(words.ctypes.data, 0, 0)


def _recipe(instruction: MatrixInstruction, mode: Mode) -> Recipe:
    rule = instruction.arithmetic
    clamp = mode.clamp or (mode.fp16_overflow and obeys_fp16_overflow(instruction))
    step, group = (_WRAPPING_STEP,) * 2 if rule.model == "integer" and not clamp else (rule.step, rule.group)
    return Recipe(
        rule.model,
        step,
        group,
        rule.interleaved,
        rule.fraction_bits,
        rule.drops_far_c,
        input=instruction.a if type_bits(instruction.a) > 8 else "byte",
        accumulator=instruction.c,
        scaled=instruction.scaled,
        clamp=clamp,
    )


def _order(xs: Array, ys: Array) -> Order:
    for order, offsets, run in ((Order.ALONG_X, xs, WIDTH), (Order.ALONG_Y, ys, RUN)):
        if len(offsets) % run == 0 and (np.diff(offsets.reshape(-1, run)) == 1).all():
            return order
    return Order.SCATTERED


@cache
def _values(name: str, signed: bool) -> Array:
    """The value of each byte, for a type of up to 8 bits. Bits above the type's are ignored."""
    bits = type_bits(name)
    if bits > 8:
        return np.empty(0)
    codes = np.arange(256) % (1 << bits)
    if name[0] == "i":
        return (codes - signed * (codes >> (bits - 1) << bits)).astype(np.int32)
    with np.errstate(invalid="ignore"):
        return codes.astype(np.uint8).view(dtype_of(name)).astype(np.float32)
