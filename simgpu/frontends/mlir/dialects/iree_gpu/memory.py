"""Copies that a wave makes together, and the cast that asks for a buffer descriptor."""

from math import prod

from simgpu.frontends.mlir.hints import unchanged
from simgpu.frontends.mlir.structured import tiles
from simgpu.frontends.mlir.structured.gathering import all_of, read_or
from simgpu.frontends.mlir.structured.tiles import Tile
from simgpu.frontends.mlir.tensors import destinations
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.affine import Dim
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.types import shape_of
from simgpu.program.values import Datum

operation("iree_gpu.buffer_resource_cast")(unchanged)
operation("iree_gpu.async_dma", "iree_gpu.coalesced_gather_dma", on_tensors=True)(destinations.update)


@operation("iree_gpu.coalesced_gather_dma")
def gather_dma(op: Op, build: Translator, source: View, *operands: Datum) -> None:
    """A wave's lanes copy the source between them. Rows past its end are zero where `in_bounds` allows them."""
    *lookups, destination, lane = operands
    shape = tuple(size.integer or 0 for size in destination.sizes)
    if 0 in shape or not all(isinstance(lookup, View) for lookup in lookups):
        raise op.error("a destination of dynamic size, or indices in a vector, is not modelled")
    in_bounds = op.attributes.get("in_bounds") or [True] * len(shape)
    total = prod(shape)

    def move(tile: Tile) -> None:
        flat = indices.linear(build, (tile.index(Dim(0)), build.wave), (lane,))
        place, wanted = indices.delinearize(build, flat, shape[1:]), indices.within(build, flat, total)
        looked_up = [indices.to_index(build, tile.read(lookup, [at], wanted)) for lookup, at in zip(lookups, place)]
        position = [*looked_up, *place[len(lookups) :]]
        masks = [
            indices.within(build, at, size) for at, size, sure in zip(position, source.sizes, in_bounds) if not sure
        ]
        values = read_or(tile, source, position, all_of(build, [wanted, *masks]), build.zeros(source.element))
        tile.write(destination, place, values, wanted)

    tiles.each_tile(build, [-(-total // build.wave)], move)


@operation("iree_gpu.async_dma")
def async_dma(op: Op, build: Translator, source: View, *operands: Datum) -> None:
    """A copy of a box, whose source indices may be gathered."""
    rank = len(source.sizes)
    starts, (destination, *corner) = operands[:rank], operands[rank:]
    shape, map_given = shape_of(op.attributes["transfer_type"]), op.attributes.get("permutation_map")
    axes = [result.position for result in map_given.results] if map_given else list(range(len(shape)))
    in_bounds = op.attributes.get("in_bounds") or [True] * len(shape)
    if not all(in_bounds) or len(corner) != len(shape):
        raise op.error("a transfer that may leave its source, or that drops dimensions, is not modelled")
    tile, position = Tile.of(build, shape, whole=range(len(shape))), list(starts)
    for loop, axis in enumerate(axes):
        if starts[axis].shape:
            position[axis] = indices.reshape(build, starts[axis], tile.shape_along([loop]))
        else:
            position[axis] = indices.add(build, starts[axis], tile.index(Dim(loop)))
    places = [indices.add(build, start, tile.index(Dim(loop))) for loop, start in enumerate(corner)]
    tile.write(destination, places, tile.read(source, position))
