"""`linalg.pack` and `unpack`: a matrix, and the same as an array of tiles."""

import numpy as np

from simgpu.frontends.mlir.structured import tiles
from simgpu.frontends.mlir.structured.tiles import Tile
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.affine import Dim
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.ssa import Value


class Packing:
    """How the packed array's axes make up the plain one's indices."""

    def __init__(self, op: Op, build: Translator, plain: View, packed: View) -> None:
        self.build, self.plain, self.packed = build, plain, packed
        rank, tiled = len(plain.sizes), op.attributes["inner_dims_pos"]
        self.outer = np.argsort(op.attributes.get("outer_dims_perm") or range(rank)).tolist()  # by plain axis
        self.inner = {axis: rank + at for at, axis in enumerate(tiled)}
        if len(packed.sizes) != rank + len(tiled):
            raise op.error("the ranks of its operands do not fit its tiles")
        self.tile = [packed.sizes[self.inner[axis]] if axis in tiled else build[1] for axis in range(rank)]
        for stated, axis in zip(op.attributes["static_inner_tiles"], tiled, strict=True):
            if stated > 0 and self.tile[axis].integer not in (None, stated):
                raise op.error(f"its tiles are {stated} long, but {self.tile[axis].integer} in the packed type")

    def overhangs(self, axis: int) -> bool:
        """Whether the tiles may cover more than there is."""
        covered = indices.multiply(self.build, self.packed.sizes[self.outer[axis]], self.tile[axis]).integer
        return covered is None or covered != self.plain.sizes[axis].integer

    def as_tiles(self) -> View:
        """The plain array with the packed one's shape."""
        strides = list(self.packed.strides)
        for axis, stride in enumerate(self.plain.strides):
            strides[self.outer[axis]] = indices.multiply(self.build, stride, self.tile[axis])
            if axis in self.inner:
                strides[self.inner[axis]] = stride
        return self.plain._replace(sizes=self.packed.sizes, strides=tuple(strides))

    def inside(self, tile: Tile) -> Value | None:
        """Which of the packed elements have a plain one."""
        build, mask = self.build, None
        for axis in filter(self.overhangs, range(len(self.tile))):
            within = tile.index(Dim(self.inner[axis])) if axis in self.inner else 0
            index = indices.linear(build, (tile.index(Dim(self.outer[axis])), self.tile[axis]), (within,))
            mask = indices.both(build, mask, indices.within(build, index, self.plain.sizes[axis]))
        return mask


@operation("linalg.pack")
def pack(op: Op, build: Translator, plain: View, packed: View, *_: Value) -> None:
    packing, given = Packing(op, build, plain, packed), op.segments()[2]
    source, position = packing.as_tiles(), tiles.identity(len(packed.sizes))

    def move(tile: Tile) -> None:
        inside = packing.inside(tile)
        values = tile.read(source, position, inside)
        if inside:
            padding = build[given[0]] if given else build.undef(plain.element, "it is packed with no padding value")
            values = indices.select(build, indices.spread(build, inside, values.shape), values, padding)
        tile.write(packed, position, values)

    tiles.each_tile(build, packed.sizes, move)


@operation("linalg.unpack")
def unpack(op: Op, build: Translator, packed: View, plain: View, *_: Value) -> None:
    packing, position = Packing(op, build, plain, packed), tiles.identity(len(packed.sizes))
    destination = packing.as_tiles()

    def move(tile: Tile) -> None:
        tile.write(destination, position, tile.read(packed, position), packing.inside(tile))

    tiles.each_tile(build, packed.sizes, move)
