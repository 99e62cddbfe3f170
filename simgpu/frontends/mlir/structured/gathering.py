"""Reading at computed indices, some of which may lie outside."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from simgpu.frontends.mlir.structured.tiles import Position, Tile
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.program import indices
from simgpu.program.ssa import Value


def all_of(build: Translator, masks: Sequence[Value | None]) -> Value | None:
    return reduce(lambda first, second: indices.both(build, first, second), masks, None)


def inside(build: Translator, view: View, position: Sequence[Value]) -> Value | None:
    return all_of(build, [indices.within(build, *pair) for pair in zip(position, view.sizes, strict=True)])


def read_or(tile: Tile, view: View, position: Position, mask: Value | None, otherwise: Value) -> Value:
    values, build = tile.read(view, position, mask), tile.build
    if mask is None:
        return values
    values = indices.spread(build, values, np.broadcast_shapes(values.shape, otherwise.shape))
    return indices.select(build, indices.spread(build, mask, values.shape), values, otherwise)
