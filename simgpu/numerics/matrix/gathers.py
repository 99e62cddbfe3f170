"""Moves an operand's elements between memory and vectors, and turns their bits into numbers and back."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NamedTuple

from simgpu.numerics.matrix import steps
from simgpu.numerics.simd import (
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    WIDTH,
    Memory,
    Value,
    joined,
    loop,
    transposed,
    vector_of,
    where,
)

RUN = 4

_STORED = {"byte": I8, "f16": I16, "bf16": I16, "f64": I64}
_QUIET_BIT = 1 << 22


class Order(IntEnum):
    """Which of an operand's elements are neighbours in memory."""

    SCATTERED = 0
    ALONG_X = 1  # each vector of x, as in a row of a matrix
    ALONG_Y = 2  # each RUN of y, as in a lane's registers


class Source(NamedTuple):
    """The words that describe an operand. Its element (x, y) of a tile is `data[origins[tile] + xs[x] + ys[y]]`.

    Vectors run along x: the row of A, or else the column. y is k, or the row of C and D.
    `xs` is padded to whole vectors, by repeating its last entry.
    """

    data: Any
    origins: Any
    xs: Any
    ys: Any
    order: Any
    table: Any  # the value of each byte, for types of up to 8 bits
    least_exponent: Any


class Strip:
    """One vector of x, for some y, of an operand in one tile. Each element's bits, sign-extended, fill a lane."""

    def __init__(self, source: Source, type: str, tile: Value, x: Value, first_y: Value | int, count: Value) -> None:
        self._source, self._count = source, count
        self._data = Memory.at(source.data, _STORED.get(type, I32)) + Memory.at(source.origins, I64)[tile]
        self._xs, self._ys = Memory.at(source.xs, I64) + x, Memory.at(source.ys, I64) + first_y

    def gather(self, vectors: Memory) -> None:
        lane = vectors.element
        with self._each(Order.SCATTERED) as (y, line, xs):
            vectors[y * WIDTH] = vector_of([line[x] for x in xs]).to(lane)
        with self._each(Order.ALONG_X) as (y, line, xs):
            vectors[y * WIDTH] = line.vector(xs[0]).to(lane)
        with self._each(Order.ALONG_Y) as (y, line, xs):
            runs = [joined([line.vector(x, RUN) for x in xs[first::RUN]]).to(lane) for first in range(RUN)]
            for offset, vector in enumerate(transposed(runs)):
                vectors[(y + offset) * WIDTH] = vector

    def scatter(self, vectors: Memory) -> None:
        stored = self._data.element
        with self._each(Order.SCATTERED) as (y, line, xs):
            for x, scalar in zip(xs, vectors.vector(y * WIDTH).to(stored).scalars()):
                line[x] = scalar
        with self._each(Order.ALONG_X) as (y, line, xs):
            line[xs[0]] = vectors.vector(y * WIDTH).to(stored)
        with self._each(Order.ALONG_Y) as (y, line, xs):
            runs = [each.to(stored) for each in transposed([vectors.vector((y + n) * WIDTH) for n in range(RUN)])]
            for lane, x in enumerate(xs):
                start = lane // RUN * RUN
                line[x] = runs[lane % RUN].shuffle(runs[0], range(start, start + RUN))

    @contextmanager
    def _each(self, order: Order) -> Iterator[tuple[Value, Memory, list[Value]]]:
        """A loop over y, which runs only if the operand lies in that order."""
        with self._count.builder.if_then(self._source.order.equals(int(order)).ir):
            xs = [self._xs[lane] for lane in range(WIDTH)]
            with loop(self._count, RUN if order is Order.ALONG_Y else 1) as y:
                yield y, self._data + self._ys[y], xs


def decode(bits: Value, type: str, table: Memory) -> Value:
    """Floats of up to 32 bits become the f32 of the same value and payload."""
    if type == "byte":
        return vector_of([table[code.to(I64)] for code in (bits & 0xFF).scalars()])
    if type == "f16":
        finite = ((bits << 13) & 0x8FFFE000).view(F32) * 2.0 ** (127 - 15)
        return (finite.bits | where(abs(finite) >= 2.0**16, 0x7F800000, bits.like(0))).view(F32)
    if type in ("bf16", "xf32"):
        return (bits << 16 if type == "bf16" else bits & -(1 << 13)).view(F32)
    return bits.view({"f32": F32, "f64": F64, "i32": I32}[type])


def encode(sums: Value, recipe: steps.Recipe) -> Value:
    """Settles the NaNs' bits, and packs a 16-bit accumulator, whose value is already exact."""
    if not sums.is_float:
        return sums
    if not recipe.model.startswith("rdna"):
        return where(sums.is_nan(), steps.DEFAULT_NAN if sums.element == F32 else 0xFFF8 << 48, sums.bits)
    bits = where(sums.is_nan(), sums.bits | _QUIET_BIT, sums.bits)
    if recipe.accumulator != "f16":
        return bits >> 16 if recipe.accumulator == "bf16" else bits
    shortened = (bits >> 13) & 0x3FFFF  # f32's exponent, f16's fraction
    half = where(sums.is_finite(), shortened - ((127 - 15) << 10), shortened & 0x7FFF)
    return where(abs(sums) < 2.0**-14, (abs(sums) * 2.0**24).to(I32), half) | ((bits >> 16) & 0x8000)
