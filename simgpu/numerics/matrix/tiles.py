"""The compiled loops around a step: they gather and decode a tile's operands, accumulate, and scatter the result.

Elements are found through tables of offsets, so one loop serves matrices and every register layout alike.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from simgpu.numerics.codegen import Routine
from simgpu.numerics.matrix import steps
from simgpu.numerics.matrix.gathers import Source, Strip, decode, encode
from simgpu.numerics.matrix.steps import Factor, Recipe, Step
from simgpu.numerics.simd import F32, F64, I16, I32, I64, WIDTH, Memory, Value, loop, maximum, minimum, where

MAX_TILE = 64  # rows or columns; such a tile's accumulators fit the first-level cache
_LEAST_CHUNK = 8  # of k, gathered at a time


class Extents(NamedTuple):
    tiles: Any
    rows: Any
    columns: Any
    depth: Any
    instruction_depth: Any


def routine(recipe: Recipe) -> Routine:
    """Takes the address of words: the `Extents`, then a `Source` each for A, B, C, D and the scales of A and B."""
    return Routine(_emit, (recipe,))


def _emit(arguments: Sequence[Value], recipe: Recipe) -> None:
    words = Memory.at(arguments[0], I64)
    extents = Extents(*(words[index] for index in range(len(Extents._fields))))
    size = len(Source._fields)
    sources = [Source(*(words[len(extents) + n * size + index] for index in range(size))) for n in range(6)]
    _accumulate(recipe, extents, sources)


def _accumulate(recipe: Recipe, extents: Extents, sources: Sequence[Source]) -> None:
    builder, chunk = extents.tiles.builder, max(recipe.step, _LEAST_CHUNK)
    number, word = {"i32": (I32, I32), "f64": (F64, I64)}.get(recipe.accumulator, (F32, I32))
    a, b = (_Panel(recipe, source, recipe.input, chunk, number) for source in sources[:2])
    scales = [_Panel(recipe, source, "byte", 1, F32) for source in sources[4:] if recipe.scaled]
    sums = Memory.on_stack(builder, number, MAX_TILE * MAX_TILE)  # [vector of columns, row, lane]
    largest = Memory.on_stack(builder, I32, WIDTH)  # the bits of the chunk's largest magnitudes

    with loop(extents.tiles) as tile:
        with loop(extents.columns, WIDTH) as column:
            strip = sums + column * MAX_TILE
            Strip(sources[2], recipe.accumulator, tile, column, 0, extents.rows).gather(strip.view(word))
            if recipe.accumulator in ("f16", "bf16"):
                with loop(extents.rows * WIDTH, WIDTH) as at:
                    strip[at] = decode(strip.view(word).vector(at), recipe.accumulator, strip)

        with loop(extents.depth, chunk) as first_k:
            depth = minimum(extents.depth - first_k, chunk)
            largest[0] = depth.new(I32(0)).splat()
            for panel, count in zip((a, b, *scales), (extents.rows, extents.columns) * 2):
                panel.gather(tile, count, first_k, depth, largest)
            unusual = (largest.vector(0) >= (127 + 64) << 23).any().ir  # two smaller factors stay below 2^128
            with loop(extents.columns, WIDTH) as column, loop(depth, recipe.step) as k:
                first = ((first_k + k) & (extents.instruction_depth - 1)).equals(0)
                sweep = _Sweep(recipe, (a, b, *scales), sums + column * MAX_TILE, extents.rows, column, k, first)
                if recipe.model in steps.SPECIALS:
                    with builder.if_then(unusual, likely=False):
                        sweep.run(steps.SPECIALS[recipe.model])
                sweep.run(steps.MODELS[recipe.model])

        with loop(extents.columns, WIDTH) as column:
            strip = sums + column * MAX_TILE
            with loop(extents.rows * WIDTH, WIDTH) as at:
                strip[at] = encode(strip.vector(at), recipe)
            Strip(sources[3], recipe.accumulator, tile, column, 0, extents.rows).scatter(strip.view(word))


class _Panel:
    """A chunk of A, of B or of their scales, as [k, row or column]. LLVM drops the parts that a model never reads."""

    def __init__(self, recipe: Recipe, source: Source, type: str, depth: int, number: Any) -> None:
        self._recipe, self._source, self._type, self._depth, self._number = recipe, source, type, depth, number
        builder, value = source.data.builder, F64 if recipe.model == "exact" else number
        self._bits = Memory.on_stack(builder, I64 if number == F64 else I32, depth * WIDTH)
        self._parts = [Memory.on_stack(builder, part, depth * MAX_TILE) for part in (value, I32, I16, I32, I32, I32)]

    def gather(self, tile: Value, count: Value, first_k: Value, depth: Value, largest: Memory) -> None:
        depth = minimum(depth, self._depth)
        with loop(count, WIDTH) as x:
            Strip(self._source, self._type, tile, x, first_k, depth).gather(self._bits)
            with loop(depth) as k:
                value = decode(self._bits.vector(k * WIDTH), self._type, Memory.at(self._source.table, self._number))
                for store, part in zip(self._parts, self._factor(value) if self._number == F32 else [value]):
                    store[k * MAX_TILE + x] = part.to(store.element)
                if self._recipe.model in steps.SPECIALS:
                    largest[0] = maximum(largest.vector(0), abs(value).bits)

    def _factor(self, value: Value) -> Factor:
        least = self._source.least_exponent.to(I32).splat()
        if self._recipe.model == "pairwise":
            value = where(value.bits & 0x7FFFFFFF < least << 23, 0, value)
        elif (self._recipe.model, self._type) == ("rdna3", "bf16"):
            value = steps.flush(value)
        own, magnitude, sign = steps.unpack(value)
        if self._depth == 1:  # the least scale is subnormal in f32
            own = value.bits >> 23
        exponent = maximum(own, least)
        magnitude = magnitude >> (exponent - own + (23 - steps.SIGNIFICAND_BITS))
        exponent = where(value.equals(0), steps.ZERO_EXPONENT, exponent)
        return Factor(value, exponent, exponent.to(I16), (magnitude ^ sign) - sign, magnitude, sign)

    def one(self, k: Value, x: Value) -> Factor:
        return Factor(*(part[k * MAX_TILE + x].splat() for part in self._parts))

    def many(self, k: Value, x: Value) -> Factor:
        return Factor(*(part.vector(k * MAX_TILE + x) for part in self._parts))


class _Sweep(Step):
    """Runs one step of a model down the rows of one vector of columns."""

    def __init__(
        self, recipe: Recipe, panels: Sequence[_Panel], sums: Memory, rows: Value, column: Value, k: Value, first: Value
    ) -> None:
        self.recipe, self.first = recipe, first
        self._panels, self._sums, self._rows, self._column, self._k = panels, sums, rows, column, k
        self._loop = ExitStack()

    def run(self, model: Callable[[Step], Value]) -> None:
        self._start()
        result = model(self)
        # This adds 0. If LLVM knew that, it would keep an Inf or NaN by a masked store, which is slow on AMD hosts.
        self._sums[self._row * WIDTH + (self._rows >> 32)] = result
        self._loop.close()

    def hand_over(self, *values: Value) -> list[Value]:
        stores = [Memory.on_stack(value.builder, value.element, MAX_TILE * WIDTH) for value in values]
        for store, value in zip(stores, values):
            store[self._row * WIDTH] = value
        self._loop.close()
        self._start()
        return [store.vector(self._row * WIDTH) for store in stores]

    def _start(self) -> None:
        row = self._row = self._loop.enter_context(loop(self._rows))
        a, b, *scales = self._panels
        ks, zero = [self._k + k for k in range(self.recipe.step)], row.like(0)
        self.factors = [(a.one(k, row), b.many(k, self._column)) for k in ks]
        self.scales = [scales[0].one(zero, row), scales[1].many(zero, self._column)] if scales else []
        self.c = self._sums.vector(row * WIDTH)
