"""Decodes a region that was written for one element on whole tiles of them."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

import numpy as np

from simgpu.engine.decoder import Code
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


def call_at_indices(tile: Tile, body: Block) -> list[Register]:
    """For a body whose arguments are the loops' indices."""
    return call(tile, body, *(tile.index(Dim(loop)) for loop in range(len(body.arguments))))


def each_tile(code: Code, body: Block, sizes: Sequence[Register], build: Callable[[Tile], None]) -> None:
    """For a nest of parallel loops that calls that body."""
    Tile.of(code, sizes, None if is_vectorisable(body) else ()).sweep(range(len(sizes)), build)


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

    def trip(which: int, *inputs: Register) -> Register:
        for value, register in zip([*carried, *given], inputs):
            code[value] = register
        evaluate(tile, ops)
        total = indices.spread(code, code[[*carried.values()][which]], kept)
        return views.select(code, inside and inputs[-1], total, inputs[which])

    types = [vector_of(kept, register.element) for register in (*totals, *streams)]
    functions = [code.function(partial(trip, which), *types) for which in range(len(totals))]
    for value, register in given.items():
        code[value] = register

    def repeat(which: int, *arrays: Array) -> Array:
        running = arrays[: len(totals)]
        by_trip = [
            np.moveaxis(x.reshape(*x.shape[: x.ndim - depth], prod(trips)), -1, 0) for x in arrays[len(totals) :]
        ]
        for elements in zip(*by_trip) if by_trip else [()] * prod(trips):
            running = tuple([function(*running, *elements) for function in functions])
        return running[which]

    order = [*range(depth, len(tile.axes)), *range(depth)]
    operands = [indices.reshape(code, indices.spread(code, total, (1,) * depth + kept), kept) for total in totals]
    operands += [rearrange(code, indices.spread(code, x, tile.shape), tile.shape, order, kept + trips) for x in streams]
    folded = [code.reduce(partial(repeat, which), *operands, type=types[which]) for which in range(len(totals))]
    return [indices.reshape(code, total, (1,) * depth + kept) for total in folded]


def _on_scalars(op: Op) -> bool:
    return not any(isinstance(value.type, Shaped) for value in (*op.operands, *op.results))
