"""The compiled loops around a step: they gather and decode a tile's operands, accumulate, and scatter the result.

Elements are found through tables of offsets, so one loop serves matrices and every register layout alike.
"""

import json
import zlib
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from numba import types
from numba.extending import intrinsic

from simgpu.numerics.jit import kernel
from simgpu.numerics.matrix import simd, steps
from simgpu.numerics.matrix.simd import F32, F64, I1, I8, I16, I32, I64, WIDTH, Memory, Value, loop, maximum, where
from simgpu.numerics.matrix.steps import Factor, Recipe, Step

MAX_TILE = 64  # rows or columns; such a tile's accumulators fit the first-level cache

_UNSIGNED = {1: I8, 2: I16}
_QUIET_BIT = 1 << 22


class Source(NamedTuple):
    """The addresses that describe an operand. Its element (x, y) of a tile is `data[origins[tile] + xs[x] + ys[y]]`.

    For A, B and their scales x is the row or column, and y is k. For C and D they are the row and the column.
    Tables of rows and of columns are padded to whole vectors, by repeating an entry.
    """

    data: Any
    origins: Any
    xs: Any
    ys: Any
    decoded: Any  # the value of each bit pattern, for elements of one or two bytes
    least_exponent: Any


class Extents(NamedTuple):
    tiles: Any
    rows: Any
    columns: Any
    depth: Any
    instruction_depth: Any


@cache
def compiled(recipe: Recipe) -> Callable[[Any], None]:
    """Takes an int64 array of the `Extents`, then a `Source` each for A, B, C, D and the scales of A and B."""
    # Numba's cache is keyed by this file and by what the closure holds, so it must hold the other files' checksum.
    key = json.dumps([recipe, _checksum()])

    def accumulate(arguments: Any) -> None:
        _emit(key, arguments)

    accumulate.__qualname__ = f"accumulate_{recipe.model}_{zlib.crc32(repr(recipe).encode()):08x}"  # a cache file each
    return kernel(accumulate)


@cache
def _checksum() -> int:
    return zlib.crc32(b"".join(Path(str(module.__file__)).read_bytes() for module in (simd, steps)))


@intrinsic(prefer_literal=True)
def _emit(typing_context: Any, key: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        words = Memory(builder, context.make_array(arguments)(context, builder, values[1]).data, I64)
        extents = Extents(*(words[index] for index in range(len(Extents._fields))))
        size = len(Source._fields)
        sources = [Source(*(words[len(extents) + n * size + index] for index in range(size))) for n in range(6)]
        _accumulate(Recipe(*json.loads(key.literal_value)[0]), extents, sources)

    return types.void(key, arguments), generate


def _accumulate(recipe: Recipe, extents: Extents, sources: Sequence[Source]) -> None:
    builder = extents.tiles.builder
    number = {"i32": I32, "f64": F64}.get(recipe.accumulator, F32)
    real = F64 if recipe.wide else number
    a, b = (_Panel(source, recipe.input_bytes, recipe.step, number, real) for source in sources[:2])
    scales = [_Panel(source, 1, 1, F32, F64) for source in sources[4:] if recipe.scaled]
    sums = Memory.on_stack(builder, number, MAX_TILE * MAX_TILE)
    unusual = Memory.on_stack(builder, I1, 1)
    stored = I16 if recipe.accumulator in ("f16", "bf16") else number

    with loop(extents.tiles) as tile:
        c = _tile_of(sources[2], stored, tile)
        with loop(extents.columns, WIDTH) as column:
            offsets = [Memory.at(sources[2].ys, I64)[column + lane] for lane in range(WIDTH)]
            with loop(extents.rows) as row:
                line = c + Memory.at(sources[2].xs, I64)[row]
                sums[row * MAX_TILE + column] = simd.vector_of(
                    [_decode(sources[2], line[at], number) for at in offsets]
                )

        with loop(extents.depth, recipe.step) as k:
            unusual[0] = k.new(I1(0))
            for panel, count in zip((a, b, *scales), (extents.rows, extents.columns) * 2):
                panel.gather(tile, k, count, unusual)
            flags = unusual[0], (k % extents.instruction_depth).equals(0)
            with loop(extents.rows) as row, loop(extents.columns, WIDTH) as column:
                scale = scales[0].one(0, row).value * scales[1].many(0, column).value if scales else None
                step = Step(recipe, lambda k: (a.one(k, row), b.many(k, column)), scale, *flags)
                at = row * MAX_TILE + column
                sums[at] = steps.MODELS[recipe.model](step, sums.vector(at))

        d = _tile_of(sources[3], stored, tile)
        with loop(extents.columns, WIDTH) as column:
            offsets = [Memory.at(sources[3].ys, I64)[column + lane] for lane in range(WIDTH)]
            with loop(extents.rows) as row:
                line = d + Memory.at(sources[3].xs, I64)[row]
                for at, result in zip(offsets, _encode(recipe, sums.vector(row * MAX_TILE + column)).scalars()):
                    line[at] = result


class _Panel:
    """One step's worth of A, of B or of their scales, decoded to values and powers, as [k, row or column]."""

    def __init__(self, source: Source, size: int, depth: int, number: Any, real: Any) -> None:
        self.source, self.depth, self.number = source, depth, number
        self.stored = _UNSIGNED.get(size, number)
        self.values, self.powers = (Memory.on_stack(source.data.builder, real, depth * MAX_TILE) for _ in range(2))

    def gather(self, tile: Value, first_k: Value, count: Value, unusual: Memory) -> None:
        source, real = self.source, self.values.element
        data = _tile_of(source, self.stored, tile)
        with loop(count, WIDTH) as x:
            offsets = [Memory.at(source.xs, I64)[x + lane] for lane in range(WIDTH)]
            with loop(x.like(self.depth)) as k:
                line = data + Memory.at(source.ys, I64)[first_k + k]
                values = simd.vector_of([_decode(source, line[at], self.number) for at in offsets])
                if self.stored == F32 and real == F64:  # xf32
                    values = (values.bits & -(1 << 13)).view(F32)
                values = values.to(real)
                self.values[k * MAX_TILE + x] = values
                if values.is_float:
                    least = ((source.least_exponent + simd.BIAS[F64]) << simd.FRACTION_BITS[F64]).view(F64).to(real)
                    powers = maximum(steps.power_of(values), least.splat())
                    self.powers[k * MAX_TILE + x] = where(values.equals(0), 0, powers)
                    unusual[0] = unusual[0] | (powers >= 2.0**64).any()  # two smaller factors cannot reach 2^128

    def one(self, k: int, x: Value) -> Factor:
        return Factor(self.values[x + k * MAX_TILE].splat(), self.powers[x + k * MAX_TILE].splat())

    def many(self, k: int, x: Value) -> Factor:
        return Factor(self.values.vector(x + k * MAX_TILE), self.powers.vector(x + k * MAX_TILE))


def _tile_of(source: Source, stored: Any, tile: Value) -> Memory:
    return Memory.at(source.data, stored) + Memory.at(source.origins, I64)[tile]


def _decode(source: Source, stored: Value, number: Any) -> Value:
    return stored if stored.element == number else Memory.at(source.decoded, number)[stored.to(I64)]


def _encode(recipe: Recipe, sums: Value) -> Value:
    """Settles the NaNs' bits, and packs a 16-bit accumulator, whose value is already exact."""
    if not sums.is_float:
        return sums
    if not recipe.model.startswith("rdna"):
        nan = steps.DEFAULT_NAN if sums.element == F32 else 0xFFF8 << 48
        return where(sums.is_nan(), nan, sums.bits).view(sums.element)
    bits = where(sums.is_nan(), sums.bits | _QUIET_BIT, sums.bits)
    if recipe.accumulator == "f32":
        return bits.view(F32)
    if recipe.accumulator == "bf16":
        return (bits >> 16).to(I16)
    shortened = (bits >> 13) & 0x3FFFF  # f32's exponent, f16's fraction
    half = where(sums.is_finite(), shortened - ((127 - 15) << 10), shortened & 0x7FFF)
    half = where(abs(sums) < steps.LEAST_NORMAL_F16, (abs(sums) * 2.0**24).to(I32), half)
    return (half | ((bits >> 16) & 0x8000)).to(I16)
