"""The part of a reduction's body that depends on its running totals, and so must take a tile's trips one by one."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

import numpy as np

from simgpu.frontends.mlir.structured import bodies
from simgpu.frontends.mlir.structured.tiles import Tile, rearrange
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.mode import flushing
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array
from simgpu.program import indices
from simgpu.program.opcodes import Compute
from simgpu.program.ssa import Value
from simgpu.program.types import F32, F64, vector_of

_MAY_FAULT = ("divsi", "divui", "remsi", "remui")
_ASSOCIATIVE = (
    "maximumf", "minimumf", "maxnumf", "minnumf",
    "maxsi", "maxui", "minsi", "minui", "addi", "muli", "andi", "ori", "xori",
)  # fmt: skip
_FEW_TOTALS = 2048  # with fewer, a call for each trip costs more than its arithmetic


def is_foldable(ops: Sequence[Op]) -> bool:
    """Whether they are plain functions of their operands."""
    return all(op.name.startswith(("arith.", "math.")) and not op.name.endswith(_MAY_FAULT) for op in ops)


def fold(
    tile: Tile, reduced: Sequence[int], ops: Sequence[Op], carried: dict[ir.Value, ir.Value], totals: Sequence[Value]
) -> list[Value]:
    """Runs `ops` once for each of the tile's trips of the `reduced` loops, in order.

    `carried` maps each value that holds a running total to the one that replaces it. All else that the operations
    use has been translated on the whole tile.
    """
    build, depth = tile.build, sum(loop in reduced for loop in tile.axes)
    trips, kept = tile.shape[:depth], tile.shape[depth:]
    own = {*carried, *(result for op in ops for result in op.results)}
    used = [*(operand for op in ops for operand in op.operands), *carried.values()]
    given = {value: build[value] for value in used if value not in own}
    inside = tile.inside(reduced)
    streams = [*given.values(), *filter(None, [inside])]

    def trip(which: int, *inputs: Value) -> Value:
        for value, held in zip([*carried, *given], inputs):
            build[value] = held
        bodies.evaluate(tile, ops)
        total = indices.spread(build, build[[*carried.values()][which]], kept)
        return indices.select(build, inside and inputs[-1], total, inputs[which])

    types = [vector_of(kept, held.element) for held in (*totals, *streams)]
    functions = [build.function(partial(trip, which), *types) for which in range(len(totals))]
    for value, held in given.items():
        build[value] = held
    plain = len(totals) == len(streams) == len(ops) == 1 and len(ops[0].operands) == 2 and not inside
    shortcut = _shortcut(build, ops[0]) if plain and [*carried.values()] == ops[0].results else None

    def compute(which: int, *arrays: Array) -> Array:
        running, count = arrays[: len(totals)], prod(trips)
        by_trip = [np.moveaxis(x.reshape(*x.shape[: x.ndim - depth], count), -1, 0) for x in arrays[len(totals) :]]
        if (
            shortcut
            and by_trip[0][0].size < _FEW_TOTALS
            and (total := shortcut(functions[0], running[0], by_trip[0])) is not None
        ):
            return total
        for elements in zip(*by_trip) if by_trip else [()] * count:
            running = tuple([function(*running, *elements) for function in functions])
        return running[which]

    order = [*range(depth, len(tile.axes)), *range(depth)]
    operands = [indices.reshape(build, indices.spread(build, total, (1,) * depth + kept), kept) for total in totals]
    operands += [
        rearrange(build, indices.spread(build, x, tile.shape), tile.shape, order, kept + trips) for x in streams
    ]
    folded = [build.reduce(partial(compute, which), *operands, type=types[which]) for which in range(len(totals))]
    return [indices.reshape(build, total, (1,) * depth + kept) for total in folded]


def _shortcut(build: Translator, op: Op) -> Callable[[Compute, Array, Array], Array | None] | None:
    """A quicker way to the same bits, for a total that this one operation updates."""
    if op.name.removeprefix("arith.") in _ASSOCIATIVE:
        return _in_pairs
    if op.name == "arith.addf" and op.result.type in (F32, F64) and not any(flushing(build, op.result.type)):
        return _running_sum
    return None


def _in_pairs(function: Compute, total: Array, by_trip: Array) -> Array:
    """Neighbours are combined first, so the order of the operands, which picks among NaNs, is kept."""
    while len(by_trip) > 1:
        if len(by_trip) % 2:
            total, by_trip = function(total, by_trip[0]), by_trip[1:]
        by_trip = function(by_trip[::2], by_trip[1::2])
    return function(total, by_trip[0])


def _running_sum(function: Compute, total: Array, by_trip: Array) -> Array | None:
    """`accumulate`, unlike `sum`, goes in order. It would leave the choice of a NaN to the host."""
    terms = np.empty((len(by_trip) + 1, *np.broadcast_shapes(total.shape, by_trip.shape[1:])), total.dtype)
    terms[0], terms[1:] = total, by_trip
    total = np.add.accumulate(terms, out=terms)[-1].copy()
    return None if np.isnan(total).any() else total
