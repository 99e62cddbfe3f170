"""distribute-reduction: the lanes of a row each reduce a share of it, and `gpu.subgroup_reduce` joins the shares.

A row of several waves leaves one partial result per wave in LDS. The row's first thread finishes the job.
"""

import math

from simgpu.ir.attributes import Opaque
from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import WORKGROUP, Builder, Index, Point, i32
from simgpu.lowering.combiners import Combiner, combiners_of
from simgpu.lowering.config import Config, require, wave_size
from simgpu.lowering.pieces import Piece, distribute, reduction_trips
from simgpu.lowering.structured import Nest, View
from simgpu.program.types import VectorType, element_of, width_of


def distribute_reduction(module: Op) -> None:
    distribute(module, "reduction", _emit)


def _emit(build: Builder, function: Op, config: Config, nest: Nest) -> None:
    root, wave = nest.root, wave_size(function)
    combiners = combiners_of(root)
    if not combiners:
        raise root.op.error("its terms cannot be reordered, so lanes cannot share them")
    for value in root.yielded:
        assert value.op
        value.op.attributes = {}  # its flags promise things of the source's order, and nothing of an identity
    require(function, len(config.dims) == 1 and config.dims[0] in root.reductions, "one reduction loop in `dims`")
    (dim,) = config.dims
    length, lanes = config.vector_length(function, dim), config.threads[dim]
    rows = math.prod(config.threads[: len(nest.parallel)])
    whole = lanes.bit_count() == 1 and rows * lanes == config.block(wave) and rows * lanes % wave == 0
    require(function, whole, "whole waves, and a power of two lanes along that loop alone")
    row, lane = build.delinearize(build.thread_id(), [rows, lanes])
    start = dict(enumerate(build.delinearize(row, config.threads[: len(nest.parallel)])))
    offset = build.multiply(lane, length)

    def trip(build: Builder, at: Point, partials: list[Value]) -> list[Value]:
        piece = Piece(config.tile, [{**start, **at, dim: build.add(at[dim], offset)}], dim, length)
        updated = piece.accumulate(build, root, partials)
        return [piece.masked(build, root, new, old, [dim]) for new, old in zip(updated, partials)]

    identities = [
        build.constant(combiner.identity(width_of(view.element)), VectorType((length,), view.element))
        for combiner, view in zip(combiners, root.outputs)
    ]
    partials = build.loops(reduction_trips(build, root, config), identities, trip)
    totals = [_across_lanes(build, *pair, min(lanes, wave)) for pair in zip(combiners, partials)]
    if lanes > wave:
        totals = _across_waves(build, combiners, totals, row, lane, (rows, lanes // wave, wave))
    with build.when(build.compare("eq", lane, 0)) as first:
        piece = Piece(config.tile, [start])
        results = [
            first.binary(combiner.op, initial, first.broadcast(total, 1))
            for combiner, initial, total in zip(combiners, piece.begin(first, nest), totals)
        ]
        piece.finish(first, nest, results)


def _within_lane(build: Builder, combiner: Combiner, vector: Value) -> Value:
    return build.value("vector.reduction", [vector], element_of(vector.type), kind=Opaque("vector.kind", combiner.kind))


def _across_lanes(build: Builder, combiner: Combiner, vector: Value, lanes: int) -> Value:
    share = _within_lane(build, combiner, vector)
    kind = Opaque("gpu.all_reduce_op", combiner.kind)
    return build.value("gpu.subgroup_reduce", [share], share.type, op=kind, cluster_size=i32(lanes))


def _across_waves(
    build: Builder, combiners: list[Combiner], totals: list[Value], row: Index, lane: Index, shape: tuple[int, int, int]
) -> list[Value]:
    rows, waves, wave = shape
    wave_in_row, lane_in_wave = build.delinearize(lane, [waves, wave])
    buffers = [View(build.allocate([rows, waves], total.type, WORKGROUP), (0, 1)) for total in totals]
    with build.when(build.compare("eq", lane_in_wave, 0)) as first:
        for buffer, total in zip(buffers, totals):
            first.op("memref.store", [total, buffer.value, first.index(row), first.index(wave_in_row)])
    build.lds_barrier()
    whole_row = Piece((1, 1), [{0: row, 1: 0}], 1, waves)
    return [_within_lane(build, combiner, whole_row.read(build, view)) for combiner, view in zip(combiners, buffers)]
