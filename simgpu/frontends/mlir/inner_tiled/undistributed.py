"""`iree_codegen.inner_tiled` on whole tiles, before it is distributed to lanes.

The kind says which elements each instruction will be given, and in what order, so the bits are already the final ones.
"""

from math import prod

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir.inner_tiled.kinds import Kind, outer_loops, read_kind
from simgpu.frontends.mlir.inner_tiled.orientation import Turn, turns_of
from simgpu.frontends.mlir.structured import tiles
from simgpu.frontends.mlir.structured.nests import loop_sizes
from simgpu.frontends.mlir.structured.tiles import Tile
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.core import Op
from simgpu.ir.types import TensorType
from simgpu.numerics.dtypes import Array
from simgpu.numerics.matrix.matrices import multiply
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import vector_of
from simgpu.program.values import THREAD_AXES

_MOST_GATHERED = 1 << 20  # elements of one operand, for one step
_LEAST_TILE = 64  # elements of an lhs: what the smallest instruction takes


def is_distributed(op: Op) -> bool:
    """Older releases do not say. There it is so on vectors, and on tensors too small to be whole tiles."""
    if semantics := op.attributes.get("semantics"):
        return "distributed = true" in str(semantics)
    type, maps = op.operands[0].type, op.attributes["indexing_maps"]
    return (
        not isinstance(type, TensorType) or prod(size or 1 for size in type.shape[len(maps[0].results) :]) < _LEAST_TILE
    )


def on_views(op: Op, build: Translator, *operands: View) -> None:
    """Updates the last operand, a few of the outer loops' trips at a time."""
    maps = [map.results for map in op.attributes["indexing_maps"]]
    sizes = loop_sizes(op, [view._replace(sizes=view.sizes[: len(map)]) for view, map in zip(operands, maps)], maps)
    inner = max(prod(size.integer or 1 for size in view.sizes[len(map) :]) for view, map in zip(operands, maps))
    extents, room = [1] * len(sizes), _MOST_GATHERED // inner
    for loop in reversed(range(len(sizes))):
        size = sizes[loop].integer or 1
        extents[loop] = next(extent for extent in range(max(min(size, room), 1), 0, -1) if size % extent == 0)
        room = room // size if extents[loop] == sizes[loop].integer else 0

    def update(tile: Tile) -> None:
        parts = []
        for view, map in zip(operands, maps):
            offset = indices.linear(
                build, (view.offset,), *((tile.starts[d.position], s) for d, s in zip(map, view.strides))
            )
            own = (*(build[extents[dim.position]] for dim in map), *view.sizes[len(map) :])
            parts.append(view._replace(offset=offset, sizes=own))
        tiles.write_whole(build, parts[-1], on_tiles(op, build, *(tiles.read_whole(build, part) for part in parts)))

    Tile(build, tuple(sizes), tuple(extents), (), (build[0],) * len(sizes)).sweep(range(len(sizes)), update)


def on_tiles(op: Op, build: Translator, *operands: Value) -> Value:
    """Lines up all the instructions on one accumulator as a single product with a long K."""
    ranks = [len(map.results) for map in op.attributes["indexing_maps"]]
    shapes = tuple(operand.shape[rank:] for operand, rank in zip(operands, ranks, strict=True))
    kind = read_kind(op.attributes["kind"], build.target, shapes)
    if list(map(prod, shapes)) != list(map(prod, kind.shapes)):
        raise op.error(f"its kind takes tiles of {[list(shape) for shape in kind.shapes]}")
    picks = [_picks(kind, operand, *each) for operand, each in enumerate(zip(shapes, turns_of(op, kind), strict=True))]
    instruction = kind.instruction
    build.inexact(Level.ORDER_DEPENDENT if kind.sparse_k else instruction.fidelity)
    trips = np.array(outer_loops(op, [operand.shape for operand in operands]))
    starts = trips * [prod(operand.shape[rank:]) for operand, rank in zip(operands, ranks)]
    places = [(start[:, None, None, None] + pick).reshape(-1, *pick.shape[1:]) for start, pick in zip(starts.T, picks)]
    accumulators = places[-1][:, 0, 0]
    chains = np.argsort(accumulators, kind="stable").reshape(len(np.unique(accumulators)), -1)
    if chains.shape[1] > 1 and len(kind.holdings[-1]) * kind.holdings[-1].shape[1] > prod(kind.shapes[-1]):
        build.inexact(Level.ORDER_DEPENDENT)  # waves that share an accumulator will each sum a part

    where = places[-1][chains[:, 0]]  # [product, row, column]
    inputs = []
    for name, (operand, place) in zip(instruction.operands, kind.in_hardware_order(list(zip(operands, places)))):
        if str(operand.element) != instruction.type_of(name).removeprefix("x"):
            raise op.error(f"{name} of {instruction} is {instruction.type_of(name)}, not {operand.element}")
        if name == "C":
            inputs.append(_gather(build, operand, where))
            continue
        # Each result depends on a row of A and a column of B, and so on no other's poison.
        chained = place[chains].transpose((0, 2, 1, 3) if name[-1] == "A" else (0, 3, 1, 2))
        lines = chained.reshape(*chained.shape[:2], -1)
        lines = lines[:, :, None] if name[-1] == "A" else lines[:, None]
        inputs.append(indices.spread(build, _gather(build, operand, lines), (*where.shape, lines.shape[-1])))

    def product(*arrays: Array) -> Array:
        matrices = [
            x if name == "C" else x[..., 0, :] if name[-1] == "A" else x[..., 0, :, :].swapaxes(-1, -2)
            for name, x in zip(instruction.operands, arrays)
        ]
        return multiply(instruction, *matrices)

    result = build.reduce(product, *inputs, type=inputs[2].type)
    return _gather(build, result, np.argsort(where, axis=None).reshape(operands[-1].shape))


def _gather(build: Translator, source: Value, flat: Array) -> Value:
    def gather(values: Array) -> Array:
        return values.reshape(*values.shape[:THREAD_AXES], -1).take(flat, axis=-1)

    return build.move(gather, source, type=vector_of(flat.shape, source.element))


def _picks(kind: Kind, operand: int, shape: tuple[int, ...], turn: Turn | None) -> Array:
    """`[instruction, row, column]`: where in an operand's tile each element of the hardware's matrix is."""
    places = np.arange(prod(shape))
    if turn is not None:  # its axes are the kind's own, or those that they have been split into
        stored = shape if len(turn) == len(shape) else [kind.shapes[operand][axis] for axis in turn]
        places = places.reshape(stored).transpose(np.argsort(turn)).ravel()
    if kind.sparse_k:
        return places.reshape(1, *kind.shapes[operand])
    name = kind.instruction.operands[kind.in_hardware_order(range(len(kind.shapes))).index(operand)]
    layout, holding = kind.instruction.layout(name, kind.wave), kind.holdings[operand]
    block, row, column = np.moveaxis(layout.coords[:, layout.coords[0, :, 0] >= 0], -1, 0)
    by_wave = places[holding].reshape(-1, kind.wave, holding.shape[1])
    picks = np.empty((len(by_wave), len(kind.calls), *layout.shape), np.intp)
    for call, slots in enumerate(kind.calls):
        picks[:, call, block, row, column] = by_wave[..., slots[operand]]
    return picks.reshape(-1, *layout.shape[1:])
