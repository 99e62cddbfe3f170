"""Decodes a region that was written for one element on whole tiles of them."""

from collections.abc import Sequence
from math import prod

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.program import Node
from simgpu.engine.steps import Pure
from simgpu.engine.values import Register, vector_of
from simgpu.ir.affine import Dim
from simgpu.ir.core import Block, Op, Value
from simgpu.ir.types import Shaped
from simgpu.numerics.dtypes import Array
from simgpu.ops import indices, views
from simgpu.ops.linalg.tiles import Tile, rearrange
from simgpu.ops.registry import operation

_ELEMENTWISE = ("arith.", "math.", "index.", "affine.", "ub.poison", "iree_codegen.index_hint")
_LOADS = ("tensor.extract", "memref.load")
_INDICES = ("linalg.index", "iree_linalg_ext.index")
_SIZES = ("tensor.dim", "memref.dim")
_MAY_FAULT = ("divsi", "divui", "remsi", "remui")


def is_vectorisable(body: Block) -> bool:
    """If not, the body must be given tiles of one element."""
    return all(
        op.name in (*_LOADS, *_INDICES, *_SIZES)
        or (op.name.startswith(_ELEMENTWISE) and not op.regions and _on_scalars(op))
        for op in body.ops[:-1]
    )


def is_foldable(ops: Sequence[Op]) -> bool:
    """Whether `fold` can run these operations: they are plain functions of their operands."""
    return all(op.name.startswith(("arith.", "math.")) and not op.name.endswith(_MAY_FAULT) for op in ops)


def depending_on(ops: Sequence[Op], values: Sequence[Value]) -> tuple[list[Op], set[Value]]:
    """The operations that use those values, however indirectly; and those values with all their results."""
    found, reached = [], set(values)
    for op in ops:
        if any(operand in reached for inner in op.walk() for operand in inner.operands):
            found.append(op)
            reached.update(op.results)
    return found, reached


def call(tile: Tile, body: Block, *arguments: Register) -> list[Register]:
    """What the body yields."""
    for value, argument in zip(body.arguments, arguments, strict=True):
        tile.code[value] = argument
    evaluate(tile, body.ops[:-1])
    return tile.code.each(body.ops[-1].operands)


def evaluate(tile: Tile, ops: Sequence[Op]) -> None:
    """Decodes the operations. Their results, though scalars in the IR, become vectors if any operand is one."""
    code, outer = tile.code, tile.code.op
    around, code.memo[Tile] = code.memo.get(Tile), tile
    for op in ops:
        code.op, operands = op, code.each(op.operands)
        shape = np.broadcast_shapes(*(each.shape for each in operands if isinstance(each, Register)))
        if op.name in _INDICES:
            code[op.result] = loop_index(op, code)
        elif not shape or not tile.axes:
            code.decode([op])
        elif op.name in _LOADS:
            code[op.result] = tile.read(operands[0], operands[1:])
        else:
            types = [vector_of(shape, result.type) for result in op.results]
            operands = [indices.spread(code, operand, shape) for operand in operands]
            outcome = code.emit(op.name, *operands, type=types, **op.attributes)
            for result, register in zip(op.results, outcome if isinstance(outcome, list) else [outcome], strict=True):
                code[result] = register
    code.op, code.memo[Tile] = outer, around


@operation(*_INDICES)
def loop_index(op: Op, code: Code) -> Register:
    tile: Tile | None = code.memo.get(Tile)
    if tile is None:
        raise op.error("it is not inside a structured operation")
    return tile.index(Dim(op.attributes["dim"]))


def fold(
    tile: Tile,
    reduced: Sequence[int],
    ops: Sequence[Op],
    carried: dict[Value, Value],
    totals: Sequence[Register],
) -> list[Register]:
    """Runs `ops` once for each of the tile's trips of the `reduced` loops, in order.

    `carried` maps each value that holds a running total to the one that replaces it. All else that the operations
    use has been decoded on the whole tile.
    """
    code, depth = tile.code, sum(loop in reduced for loop in tile.axes)
    trips, kept = tile.shape[:depth], tile.shape[depth:]
    own = {*carried, *(result for op in ops for result in op.results)}
    used = dict.fromkeys([*(operand for op in ops for operand in op.operands), *carried.values()])
    given = {value: code[value] for value in used if value not in own}
    inside = tile.inside(reduced)
    streams = [*given.values(), *filter(None, [inside])]

    # One trip is built apart from the program, on registers that stand for its operands.
    program, code.node = code.node, Node()
    stand_ins = [code.register(vector_of(kept, register.element)) for register in (*totals, *streams)]
    for value, register in zip([*carried, *given], stand_ins):
        code[value] = register
    evaluate(tile, ops)
    results = [indices.spread(code, code[value], kept) for value in carried.values()]
    if inside:
        results = [views.select(code, stand_ins[-1], new, old) for new, old in zip(results, stand_ins)]
    trip, code.node = code.node, program
    program.inexact |= trip.inexact
    for value, register in given.items():
        code[value] = register

    order = [*range(depth, len(tile.axes)), *range(depth)]
    operands = [indices.reshape(code, indices.spread(code, total, (1,) * depth + kept), kept) for total in totals]
    operands += [rearrange(code, indices.spread(code, x, tile.shape), tile.shape, order, kept + trips) for x in streams]
    repeat = _Repetition([step for step in trip.steps if isinstance(step, Pure)], stand_ins, results, trips)
    folded = [
        code.reduce(lambda *arrays, which=which: repeat(arrays)[which], *operands, type=result.type)
        for which, result in enumerate(results)
    ]
    return [indices.reshape(code, total, (1,) * depth + kept) for total in folded]


class _Repetition:
    """Runs steps once per trip. The first inputs are totals, which the outputs replace; the rest hold all trips."""

    def __init__(
        self, steps: list[Pure], inputs: list[Register], outputs: list[Register], trips: tuple[int, ...]
    ) -> None:
        self.steps = [(step.compute, [operand.slot for operand in step.operands], step.result.slot) for step in steps]
        registers = [*outputs, *(operand for step in steps for operand in step.operands)]
        self.known = {register.slot: register.known for register in registers if register.known is not None}
        self.totals = [register.slot for register in inputs[: len(outputs)]]
        self.streams = [register.slot for register in inputs[len(outputs) :]]
        self.outputs = [register.slot for register in outputs]
        self.trips = trips

    def __call__(self, arrays: Sequence[Array]) -> Sequence[Array]:
        values, totals = dict(self.known), arrays[: len(self.totals)]
        depth, count = len(self.trips), prod(self.trips)
        streams = [
            np.moveaxis(array.reshape(*array.shape[: array.ndim - depth], count), -1, 0)
            for array in arrays[len(totals) :]
        ]
        for trip in range(count):
            values.update(zip(self.totals, totals))
            for slot, stream in zip(self.streams, streams):
                values[slot] = stream[trip]
            for compute, operands, result in self.steps:
                values[result] = compute(*[values[slot] for slot in operands])
            totals = [values[slot] for slot in self.outputs]
        return totals


def _on_scalars(op: Op) -> bool:
    return not any(isinstance(value.type, Shaped) for value in (*op.operands, *op.results))
