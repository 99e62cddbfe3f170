"""distribute-parallel: each thread computes a short vector of results, and runs any reduction in the source's order."""

from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import Builder, Point
from simgpu.lowering.config import Config, require
from simgpu.lowering.pieces import Piece, distribute, reduction_trips
from simgpu.lowering.structured import Nest


def distribute_parallel(module: Op) -> None:
    distribute(module, "parallel", _emit)


def _emit(build: Builder, function: Op, config: Config, nest: Nest) -> None:
    dim = max(nest.parallel, default=None)
    length = config.vector_length(function, dim)
    require(function, all(config.tile[each] == 1 for each in nest.root.reductions), "steps of 1 along reductions")
    threads = build.delinearize(build.thread_id(), config.threads)
    start = {each: build.multiply(threads[each], length if each == dim else 1) for each in nest.parallel}

    def trip(build: Builder, at: Point, accumulators: list[Value]) -> list[Value]:
        return Piece(config.tile, [{**start, **at}], dim, length).accumulate(build, nest.root, accumulators)

    piece = Piece(config.tile, [start], dim, length)
    piece.finish(build, nest, build.loops(reduction_trips(build, nest.root, config), piece.begin(build, nest), trip))
