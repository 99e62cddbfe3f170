"""Finds elements of a tensor that are written twice where the IR leaves the order open, whoever runs the writes.

Beside the tensor stands one of *claims*, which says of each element who has written it: an iteration of an
`scf.forall`, or an element of a scatter's source.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from simgpu.frontends.mlir import workers
from simgpu.frontends.mlir.structured import tiles
from simgpu.frontends.mlir.structured.tiles import Position, Tile
from simgpu.frontends.mlir.tensors import shapes, storage
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.frontends.mlir.workers import Worker
from simgpu.ir import core as ir
from simgpu.ir.affine import Dim
from simgpu.ir.core import Op
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import I32, vector_of

Visit: TypeAlias = Callable[[Tile, Position, Value | None], None]  # of a tile, where it goes, and which of it does


class _Watched(NamedTuple):
    loop: Op
    output: View
    claims: View
    worker: Worker  # who has a copy of each


class _Open(dict[ir.Value, _Watched]):
    """By the argument that stands for a shared output; outer loops come first."""


def watch(loop: Op, build: Translator, outputs: Sequence[View]) -> None:
    """Call it before the loop, and `release` after it."""
    if not build.observed or indices.multiply(build, *workers.trip_counts(loop, build)).integer in (0, 1):
        return
    inserted = {op.operands[1] for op in loop.body.ops[-1].walk() if op.name == "tensor.parallel_insert_slice"}
    for argument, output in zip(loop.body.arguments[-len(outputs) :], outputs):
        # A scatter takes the whole output. The race check watches a binding, without a copy for each workgroup.
        if argument in inserted and not (storage.cooperates(loop) and _can_race(build, output)):
            claims = storage.new(build, I32, output.sizes, name=argument.name)
            tiles.fill(build, claims, build.constant(0, I32))
            build.state(_Open)[argument] = _Watched(loop, output, claims, workers.worker_here(build))


def release(loop: Op, build: Translator) -> None:
    for argument in loop.body.arguments:
        build.state(_Open).pop(argument, None)


def claim_slice(insertion: Op, build: Translator) -> None:
    if watched := build.state(_Open).get(insertion.operands[1]):
        part = shapes.slice_in(insertion, build, watched.claims, storage.tensor_type(insertion.operands[0]), 2)
        mark, position = _marking(watched.loop, build, part), tiles.identity(len(part.sizes))
        tiles.each_tile(build, part.sizes, lambda tile: mark(tile, position, None))


def claim_scattered(op: Op, build: Translator, destination: View, sweep: Callable[[Visit], None]) -> None:
    """For an operation that promises each element a place of its own. `sweep` visits all of its source."""
    if not build.observed or not op.results:
        return
    around = [each for each in build.state(_Open).values() if storage.same(build, each.output, destination)]
    for watched in around:
        sweep(_marking(watched.loop, build, watched.claims))
    if not around and (storage.is_shared(op, build, destination) or _can_race(build, destination)):
        return
    claims = storage.new(build, I32, destination.sizes, worker=around[-1].worker if around else None)

    def confirm(tile: Tile, position: Position, wanted: Value | None) -> None:
        message = "two elements are stored in the same place, though each must have its own, and either may win"
        _require_own(build, tile.read(claims, position, wanted), _element(tile), wanted, message)

    sweep(lambda tile, position, wanted: tile.write(claims, position, _element(tile), wanted))
    sweep(confirm)


def _can_race(build: Translator, view: View) -> bool:
    buffer = storage.buffer_of(view)
    return buffer is None or build.buffers[buffer].can_race


def _marking(loop: Op, build: Translator, claims: View) -> Visit:
    own = _iteration(loop, build)
    message = f"two iterations of the scf.forall at line {loop.line} write the same element, and either may win"

    def mark(tile: Tile, position: Position, wanted: Value | None) -> None:
        before = tile.read(claims, position, wanted)
        tile.write(claims, position, own, wanted)
        after = tile.read(claims, position, wanted)  # of the iterations that run at once, all but one find another's
        is_first = indices.compare(build, "eq", before, build.constant(0, I32))
        _require_own(build, indices.select(build, is_first, after, before), own, wanted, message)

    return mark


def _require_own(build: Translator, found: Value, own: Value, wanted: Value | None, message: str) -> None:
    own = indices.spread(build, own, found.shape)
    found = indices.select(build, wanted and indices.spread(build, wanted, found.shape), found, own)
    build.require(indices.compare(build, "eq", found, own), kind="race", message=message)


def _element(tile: Tile) -> Value:
    """A number of its own for each element of a tile."""
    build, position = tile.build, (tile.index(Dim(loop)) for loop in range(len(tile.sizes)))
    number = indices.linear(build, *zip(position, indices.row_major(build, tile.sizes)))
    return indices.resize(build, number, vector_of(number.shape, I32))


def _iteration(loop: Op, build: Translator) -> Value:
    """A number of its own, from 1."""
    bounds = workers.bounds_of(loop)
    spans = [indices.linear(build, (build[stop],), (build[start], -1)) for start, stop, _ in bounds]
    passed = (
        indices.linear(build, (build[counter],), (build[start], -1))
        for counter, (start, _, _) in zip(loop.body.arguments, bounds)
    )
    return indices.resize(build, indices.linear(build, (1,), *zip(passed, indices.row_major(build, spans))), I32)
