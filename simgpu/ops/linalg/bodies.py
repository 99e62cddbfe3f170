"""Decodes a region that was written for one element on whole tiles of them."""

from collections.abc import Callable, Sequence

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.values import Register, vector_of
from simgpu.ir.affine import Dim
from simgpu.ir.core import Block, Op, Value
from simgpu.ir.types import Shaped
from simgpu.ops import indices
from simgpu.ops.linalg.tiles import Tile
from simgpu.ops.registry import operation

_ELEMENTWISE = ("arith.", "math.", "index.", "affine.", "ub.poison", "iree_codegen.index_hint")
_LOADS = ("tensor.extract", "memref.load")
_INDICES = ("linalg.index", "iree_linalg_ext.index")
_SIZES = ("tensor.dim", "memref.dim")


def is_vectorisable(body: Block) -> bool:
    """If not, the body must be given tiles of one element."""
    return all(
        op.name in (*_LOADS, *_INDICES, *_SIZES)
        or (op.name.startswith(_ELEMENTWISE) and not op.regions and _on_scalars(op))
        for op in body.ops[:-1]
    )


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


def _on_scalars(op: Op) -> bool:
    return not any(isinstance(value.type, Shaped) for value in (*op.operands, *op.results))
