"""`linalg.pack` and `unpack`: a matrix, and the same as an array of tiles."""

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.values import Register
from simgpu.ir.affine import Dim
from simgpu.ir.core import Op
from simgpu.ops import indices, views
from simgpu.ops.linalg import tiles
from simgpu.ops.linalg.tiles import Tile
from simgpu.ops.registry import operation
from simgpu.ops.views import View


class Packing:
    """How the packed array's axes make up the plain one's indices."""

    def __init__(self, op: Op, code: Code, plain: View, packed: View) -> None:
        self.code, self.plain, self.packed = code, plain, packed
        rank, tiled = len(plain.sizes), op.attributes["inner_dims_pos"]
        self.outer = np.argsort(op.attributes.get("outer_dims_perm") or range(rank)).tolist()  # by plain axis
        self.inner = {axis: rank + at for at, axis in enumerate(tiled)}
        if len(packed.sizes) != rank + len(tiled):
            raise op.error("the ranks of its operands do not fit its tiles")
        self.tile = [packed.sizes[self.inner[axis]] if axis in tiled else code[1] for axis in range(rank)]
        for stated, axis in zip(op.attributes["static_inner_tiles"], tiled, strict=True):
            if stated > 0 and self.tile[axis].integer not in (None, stated):
                raise op.error(f"its tiles are {stated} long, but {self.tile[axis].integer} in the packed type")

    def overhangs(self, axis: int) -> bool:
        """Whether the tiles may cover more than there is."""
        covered = indices.multiply(self.code, self.packed.sizes[self.outer[axis]], self.tile[axis]).integer
        return covered is None or covered != self.plain.sizes[axis].integer

    def as_tiles(self) -> View:
        """The plain array with the packed one's shape."""
        strides = list(self.packed.strides)
        for axis, stride in enumerate(self.plain.strides):
            strides[self.outer[axis]] = indices.multiply(self.code, stride, self.tile[axis])
            if axis in self.inner:
                strides[self.inner[axis]] = stride
        return self.plain._replace(sizes=self.packed.sizes, strides=tuple(strides))

    def inside(self, tile: Tile) -> Register | None:
        """Which of the packed elements have a plain one."""
        code, mask = self.code, None
        for axis in filter(self.overhangs, range(len(self.tile))):
            within = tile.index(Dim(self.inner[axis])) if axis in self.inner else 0
            index = indices.linear(code, (tile.index(Dim(self.outer[axis])), self.tile[axis]), (within,))
            mask = indices.both(code, mask, indices.within(code, index, self.plain.sizes[axis]))
        return mask


@operation("linalg.pack", "tensor.pack")
def pack(op: Op, code: Code, plain: View, packed: View, *_: Register) -> None:
    packing, given = Packing(op, code, plain, packed), op.segments()[2]
    source, position = packing.as_tiles(), tiles.identity(len(packed.sizes))

    def move(tile: Tile) -> None:
        inside = packing.inside(tile)
        values = tile.read(source, position, inside)
        if inside:
            padding = code[given[0]] if given else code.poison(plain.element, "it is packed with no padding value")
            values = views.select(code, indices.spread(code, inside, values.shape), values, padding)
        tile.write(packed, position, values)

    tiles.each_tile(code, packed.sizes, move)


@operation("linalg.unpack", "tensor.unpack")
def unpack(op: Op, code: Code, packed: View, plain: View, *_: Register) -> None:
    packing, position = Packing(op, code, plain, packed), tiles.identity(len(packed.sizes))
    destination = packing.as_tiles()

    def move(tile: Tile) -> None:
        tile.write(destination, position, tile.read(packed, position), packing.inside(tile))

    tiles.each_tile(code, packed.sizes, move)
