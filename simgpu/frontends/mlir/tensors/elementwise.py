"""Arithmetic on whole tensors."""

from simgpu.frontends.mlir.structured import tiles
from simgpu.frontends.mlir.structured.tiles import Tile
from simgpu.frontends.mlir.tensors import storage
from simgpu.frontends.mlir.tensors.storage import tensor_type
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.core import Op
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import vector_of


def on_each_element(op: Op, build: Translator, *operands: View | Value) -> View:
    element, like = tensor_type(op.result).element, next(each for each in operands if isinstance(each, View))
    result, position = storage.new(build, element, like.sizes), tiles.identity(len(like.sizes))

    def compute(tile: Tile) -> None:
        values = [tile.read(each, position) if isinstance(each, View) else each for each in operands]
        values = [indices.spread(build, value, tile.shape) for value in values]
        tile.write(result, position, build.emit(op.name, *values, type=vector_of(tile.shape, element), **op.attributes))

    tiles.each_tile(build, like.sizes, compute)
    return result
