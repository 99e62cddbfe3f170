"""Translates a region that was written for one element on whole tiles of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from simgpu.frontends.mlir.structured.tiles import Tile
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir import core as ir
from simgpu.ir.affine import Dim
from simgpu.ir.core import Block, Op
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import Shaped, vector_of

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


def depending_on(ops: Sequence[Op], values: Sequence[ir.Value]) -> tuple[list[Op], set[ir.Value]]:
    """The operations that use those values, however indirectly; and those values with all their results."""
    found, reached = [], set(values)
    for op in ops:
        if any(operand in reached for inner in op.walk() for operand in inner.operands):
            found.append(op)
            reached.update(op.results)
    return found, reached


def call(tile: Tile, body: Block, *arguments: Value) -> list[Value]:
    """What the body yields."""
    for value, argument in zip(body.arguments, arguments, strict=True):
        tile.build[value] = argument
    evaluate(tile, body.ops[:-1])
    return tile.build.each(body.ops[-1].operands)


def call_at_indices(tile: Tile, body: Block) -> list[Value]:
    """For a body whose arguments are the loops' indices."""
    return call(tile, body, *(tile.index(Dim(loop)) for loop in range(len(body.arguments))))


@dataclass
class _Current:
    tile: Tile | None = None  # whose body is being translated


def each_tile(build: Translator, body: Block, sizes: Sequence[Value], visit: Callable[[Tile], None]) -> None:
    """For a nest of parallel loops that calls that body."""
    Tile.of(build, sizes, None if is_vectorisable(body) else ()).sweep(range(len(sizes)), visit)


def evaluate(tile: Tile, ops: Sequence[Op]) -> None:
    """Translates the operations. Their results, though scalars in the IR, become vectors if any operand is one."""
    build, outer = tile.build, tile.build.op
    current = build.state(_Current)
    around, current.tile = current.tile, tile
    for op in ops:
        build.op, operands = op, build.each(op.operands)
        shape = np.broadcast_shapes(*(each.shape for each in operands if isinstance(each, Value)))
        if op.name in _INDICES:
            build[op.result] = loop_index(op, build)
        elif not shape or not tile.axes:
            build.translate([op])
        elif op.name in _LOADS:
            build[op.result] = tile.read(operands[0], operands[1:])
        else:
            types = [vector_of(shape, result.type) for result in op.results]
            operands = [indices.spread(build, operand, shape) for operand in operands]
            outcome = build.emit(op.name, *operands, type=types, **op.attributes)
            for result, value in zip(op.results, outcome if isinstance(outcome, list) else [outcome], strict=True):
                build[result] = value
    build.op, current.tile = outer, around


def loop_index(op: Op, build: Translator) -> Value:
    tile = build.state(_Current).tile
    if tile is None:
        raise op.error("it is not inside a structured operation")
    return tile.index(Dim(op.attributes["dim"]))


def _on_scalars(op: Op) -> bool:
    return not any(isinstance(value.type, Shaped) for value in (*op.operands, *op.results))
