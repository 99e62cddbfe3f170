"""Prepares a compiled loop's work: which loop an instruction needs, how its formats decode, where its tiles lie."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

from simgpu.machine.matrix import SCALE_TYPE, MatrixInstruction, type_bits
from simgpu.numerics.dtypes import FLOAT_DTYPES, Array, integer_dtype
from simgpu.numerics.matrix.simd import WIDTH
from simgpu.numerics.matrix.steps import Recipe
from simgpu.numerics.matrix.tiles import MAX_TILE, Extents, Source, compiled

_WRAPPING_STEP = 4  # integers that wrap give the same sum in any steps, and every K is a multiple of this


class Offsets(NamedTuple):
    """Element (x, y) of a tile lies at `origins[tile] + xs[x] + ys[y]`, as in `tiles.Source`."""

    origins: Array
    xs: Array
    ys: Array


class IntegerMode(NamedTuple):
    a_signed: bool = True
    b_signed: bool = True
    clamp: bool = False


def dtype_of(name: str) -> np.dtype:
    """How an operand of that type is held: integers unsigned, narrow types one to a byte."""
    return FLOAT_DTYPES.get(name.removeprefix("x")) or integer_dtype(type_bits(name))


class Plan:
    """An instruction's arithmetic on tiles of A, B, C and D, and of the scales of A and B if it has them.

    Nothing checks the offsets: they must lie within the arrays that `run` is given.
    """

    def __init__(self, instruction: MatrixInstruction, mode: IntegerMode, offsets: Sequence[Offsets]) -> None:
        recipe = _recipe(instruction, mode.clamp)
        self._loop = compiled(recipe)
        (rows, depth), columns = map(len, offsets[0][1:]), len(offsets[1].xs)
        assert max(rows, columns) <= MAX_TILE and depth % recipe.step == 0
        self.tiles = len(offsets[0].origins)
        names = (instruction.a, instruction.b, instruction.c, instruction.c, SCALE_TYPE, SCALE_TYPE)
        signs = (mode.a_signed, mode.b_signed, True, True, True, True)
        words = [*Extents(self.tiles, rows, columns, depth, instruction.k)]
        self._tables = []  # kept alive for their addresses
        for index, (each, name, signed) in enumerate(zip(offsets, names, signs)):
            flushes = recipe.model if index < 2 else ""
            tables = [np.ascontiguousarray(each.origins, np.int64), _padded(each.xs), _padded(each.ys)]
            tables.append(_decoded(name, signed, flushes))
            least = ml_dtypes.finfo(dtype_of(name)).minexp if name[0] != "i" else 0
            words += Source(0, *(table.ctypes.data for table in tables), least)  # type: ignore[call-arg]
            self._tables += tables
        self._words = np.zeros(len(Extents._fields) + 6 * len(Source._fields), np.int64)
        self._words[: len(words)] = words

    def run(self, arrays: Sequence[Array], tiles: range | None = None) -> None:
        """The arrays come in the order of the offsets. D is written."""
        words = self._words.copy()
        sources = words[len(Extents._fields) :].reshape(6, -1)
        sources[: len(arrays), 0] = [each.ctypes.data for each in arrays]
        if tiles is not None:
            words[0] = len(tiles)
            sources[:, 1] += tiles.start * words.itemsize
        self._loop(words)


def _recipe(instruction: MatrixInstruction, clamp: bool) -> Recipe:
    rule = instruction.arithmetic
    step, group = (_WRAPPING_STEP,) * 2 if rule.model == "integer" and not clamp else (rule.step, rule.group)
    return Recipe(
        rule.model,
        step,
        group,
        rule.interleaved,
        rule.fraction_bits,
        rule.drops_far_c,
        input_bytes=dtype_of(instruction.a).itemsize,
        wide=instruction.a in ("bf16", "xf32") and rule.model != "pairwise",
        accumulator=instruction.c,
        scaled=instruction.scaled,
        clamp=clamp,
    )


def _padded(offsets: Array) -> Array:
    return np.concatenate([offsets, np.full(-len(offsets) % WIDTH, offsets[-1])], dtype=np.int64)


@cache
def _decoded(name: str, signed: bool, model: str) -> Array:
    """The value of each bit pattern of a narrow type, as that model sees it. Bits above the type's are ignored."""
    dtype, bits = dtype_of(name), type_bits(name)
    if dtype.itemsize > 2:
        return np.empty(0)
    codes = np.arange(256**dtype.itemsize) % (1 << bits)
    if name[0] == "i":
        return (codes - signed * (codes >> (bits - 1) << bits)).astype(np.int32)
    with np.errstate(invalid="ignore"):
        values = codes.astype(f"u{dtype.itemsize}").view(dtype).astype(np.float32)
        subnormal = np.abs(values) < 2.0 ** ml_dtypes.finfo(dtype).minexp
    if model == "pairwise":
        values[subnormal] = 0
    elif (model, name) == ("rdna3", "bf16"):
        values[subnormal] *= 0
    return values
