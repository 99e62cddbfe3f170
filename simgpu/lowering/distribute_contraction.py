"""distribute-contraction: the threads put a tile of each operand into LDS, and each wave multiplies its share.

An operand is computed on its way there. So its producers are fused, and a convolution needs no copy of its windows.
"""

import math
from collections.abc import Sequence

from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import WORKGROUP, Builder, Point, Trips
from simgpu.lowering.config import Config
from simgpu.lowering.contraction import Matrix
from simgpu.lowering.fragments import Operand, Wave
from simgpu.lowering.indexing import shifted
from simgpu.lowering.pieces import Piece, distribute, reduction_trips, zero
from simgpu.lowering.select_config import LOAD_BITS
from simgpu.lowering.structured import Nest, View
from simgpu.program.types import width_of


def distribute_contraction(module: Op) -> None:
    distribute(module, "contraction", _emit)


def _emit(build: Builder, function: Op, config: Config, nest: Nest) -> None:
    wave = Wave(build, function, config, nest)
    k = config.dims[2]
    stages = [_allocate_stage(build, wave, operand) for operand in wave.operands]
    origins = [_origins(build, wave, operand) for operand in wave.operands]
    ranges = reduction_trips(build, nest.root, config)

    def step(build: Builder, at: Point, accumulators: list[Value]) -> list[Value]:
        fragments = [
            [
                operand.fragment.piece(build, config.tile, shifted(build, start, at)).read(build, stage)
                for start in starts
            ]
            for operand, stage, starts in zip(wave.operands, stages, origins)
        ]
        return wave.multiply(build, fragments, accumulators)

    def trip(build: Builder, at: Point, accumulators: list[Value]) -> list[Value]:
        if not all(trips.is_single for trips in ranges.values()):
            build.lds_barrier()  # other waves may still be reading the last tile
        for operand, stage in zip(wave.operands, stages):
            _copy(build, wave, operand.matrix, stage, at)
        build.lds_barrier()
        return build.loops({k: Trips(config.tile[k], wave.steps[2])}, accumulators, step)

    wave.finish(build, build.loops(ranges, wave.begin(build), trip))


def _allocate_stage(build: Builder, wave: Wave, operand: Operand) -> View:
    """A tile in LDS, with its axes in the operand's order. A block stays innermost, so no two threads share a byte."""
    block = wave.contraction.block
    dims = [dim for dim in operand.matrix.loops if dim in wave.config.dims]
    dims += [dim for dim in operand.matrix.loops if dim == block]
    shape = [wave.config.tile[dim] for dim in dims]
    return View(build.allocate(shape, operand.matrix.element, WORKGROUP), tuple(dims))


def _origins(build: Builder, wave: Wave, operand: Operand) -> Sequence[Point]:
    lane = dict.fromkeys(operand.matrix.loops, 0) | operand.fragment.origin(build, wave.lane)
    return [shifted(build, lane, origin) for origin in wave.origins(build, operand.side)]


def _copy(build: Builder, wave: Wave, source: Matrix, stage: View, at: Point) -> None:
    """Consecutive threads take consecutive vectors. What lies past an edge arrives as zero, so K needs no tail."""
    tile, threads = wave.config.tile, wave.config.block(wave.size)
    *outer, inner = stage.loops
    length = math.gcd(tile[inner], LOAD_BITS // math.gcd(width_of(stage.element), LOAD_BITS))  # whole bytes
    shape = [*(tile[dim] for dim in outer), tile[inner] // length]

    def move(build: Builder, vector: Value) -> None:
        *rows, column = build.delinearize(vector, shape)
        within = dict(zip(stage.loops, [*rows, build.multiply(column, length)]))
        start = shifted(build, dict.fromkeys(source.loops, 0) | dict(at), within)
        piece = Piece(tile, [start], inner, length)
        (data,) = piece.compute(build, wave.nest.root, wanted=[source.value])
        if not source.view:
            padding = build.broadcast(zero(build, source.element), length)
            data = piece.masked(build, wave.nest.root, data, padding, stage.loops)
        Piece(tile, [within], inner, length).write(build, stage, data)

    def trip(build: Builder, first: Point, _: list[Value]) -> list[Value]:
        vector = build.index(build.add(first[0], wave.thread))
        if math.prod(shape) % threads:
            with build.when(build.compare("ult", vector, math.prod(shape))) as some:
                move(some, vector)
        else:
            move(build, vector)
        return []

    build.loops({0: Trips(math.prod(shape), threads)}, [], trip)
