"""distribute-parallel: each thread computes a short vector of results, and runs any reduction in the source's order."""

from simgpu.ir.core import Op, Value
from simgpu.lowering.builder import Builder, Point
from simgpu.lowering.config import Config
from simgpu.lowering.pieces import Piece, distribute, reduction_ranges
from simgpu.lowering.structured import Nest


def distribute_parallel(module: Op) -> None:
    distribute(module, "parallel", _emit)


def _emit(build: Builder, function: Op, config: Config, nest: Nest) -> None:
    threads = build.delinearize(build.thread_id(), config.threads)
    start = {dim: build.multiply(threads[dim], config.tile[dim] // config.threads[dim]) for dim in nest.parallel}
    dim = max(nest.parallel, default=None)
    length = 1 if dim is None else config.tile[dim] // config.threads[dim]

    def trip(build: Builder, at: Point, accumulators: list[Value]) -> list[Value]:
        return Piece(config.tile, [{**start, **at}], dim, length).accumulate(build, nest.root, accumulators)

    piece = Piece(config.tile, [start], dim, length)
    piece.finish(build, nest, build.loops(reduction_ranges(nest.root, config), piece.begin(build, nest), trip))
