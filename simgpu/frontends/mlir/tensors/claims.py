"""Iterations of an `scf.forall` run in any order, so no two may insert into the same element, whoever runs them.

Beside each shared output stands a tensor of *claims*, which says of each element which iteration has inserted it.
"""

from collections.abc import Sequence

from simgpu.frontends.mlir import workers
from simgpu.frontends.mlir.structured import tiles
from simgpu.frontends.mlir.structured.tiles import Tile
from simgpu.frontends.mlir.tensors import shapes, storage
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import I32


class _Open(dict[ir.Value, tuple[Op, View]]):
    """By the argument that stands for a shared output: its loop, and its claims."""


def watch(loop: Op, build: Translator, outputs: Sequence[View]) -> None:
    """Call it before the loop."""
    if not build.observed or indices.multiply(build, *workers.trip_counts(loop, build)).integer in (0, 1):
        return
    inserted = {op.operands[1] for op in loop.body.ops[-1].walk() if op.name == "tensor.parallel_insert_slice"}
    for argument, output in zip(loop.body.arguments[-len(outputs) :], outputs):
        if argument in inserted:
            claims = storage.new(build, I32, output.sizes, name=argument.name)
            tiles.fill(build, claims, build.constant(0, I32))
            build.state(_Open)[argument] = loop, claims


def claim(insertion: Op, build: Translator) -> None:
    if not (watched := build.state(_Open).get(insertion.operands[1])):
        return
    loop, claims = watched
    part = shapes.slice_in(insertion, build, claims, storage.tensor_type(insertion.operands[0]), 2)
    own, position = _iteration(loop, build), tiles.identity(len(part.sizes))
    message = f"two iterations of the scf.forall at line {loop.line} insert into the same element, and either may win"

    def mark(tile: Tile) -> None:
        before = tile.read(part, position)
        tile.write(part, position, own)
        after = tile.read(part, position)  # of the iterations that run at once, all but one find another's mark
        mine, nobody = (indices.spread(build, each, before.shape) for each in (own, build.constant(0, I32)))
        first = indices.select(build, indices.compare(build, "eq", before, nobody), after, before)
        build.require(indices.compare(build, "eq", first, mine), kind="race", message=message)

    tiles.each_tile(build, part.sizes, mark)


def _iteration(loop: Op, build: Translator) -> Value:
    """A number of its own, from 1."""
    bounds = workers.bounds_of(loop)
    spans = [indices.linear(build, (build[stop],), (build[start], -1)) for start, stop, _ in bounds]
    passed = (
        indices.linear(build, (build[counter],), (build[start], -1))
        for counter, (start, _, _) in zip(loop.body.arguments, bounds)
    )
    return indices.resize(build, indices.linear(build, (1,), *zip(passed, indices.row_major(build, spans))), I32)
