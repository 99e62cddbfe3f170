"""A tensor's elements under another shape, or a part of them."""

from collections.abc import Sequence
from itertools import pairwise

from simgpu.frontends.mlir import slices
from simgpu.frontends.mlir.structured import tiles
from simgpu.frontends.mlir.structured.tiles import Tile
from simgpu.frontends.mlir.tensors import storage
from simgpu.frontends.mlir.tensors.storage import tensor_type
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.frontends.mlir.workers import Worker
from simgpu.ir.core import Op
from simgpu.ir.types import TensorType
from simgpu.program import indices
from simgpu.program.ssa import Value


def cast(op: Op, build: Translator, view: View, *_: Value) -> View:
    shape = tensor_type(op.result).shape
    sizes = [own if size in (None, own.integer) else build[size] for own, size in zip(view.sizes, shape, strict=True)]
    refined = view._replace(sizes=tuple(sizes))
    storage.require_sizes(build, view, refined)
    return refined


def slice_in(op: Op, build: Translator, view: View, type: TensorType, first_segment: int) -> View:
    return storage.sliced(build, view, slices.slice_of(op, build, first_segment), op.attributes["static_sizes"], type)


def reshaped(build: Translator, view: View, sizes: Sequence[Value]) -> View:
    """The same elements, in row-major order."""
    if storage.is_empty(build, view):
        return storage.empty(build, view.element, sizes)
    if is_dense(view):
        return view._replace(sizes=tuple(sizes), strides=indices.row_major(build, sizes))
    result, position = storage.new(build, view.element, sizes), tiles.identity(len(sizes))
    if is_dense(result):
        tiles.copy(build, view, result._replace(sizes=view.sizes, strides=indices.row_major(build, view.sizes)))
        return result

    def gather(tile: Tile) -> None:
        flat = indices.linear(build, *zip(map(tile.index, position), indices.row_major(build, sizes)))
        tile.write(result, position, tile.read(view, indices.delinearize(build, flat, view.sizes[1:])))

    tiles.each_tile(build, sizes, gather)
    return result


def is_dense(view: View) -> bool:
    axes = [axis for axis, size in enumerate(view.sizes) if size.integer != 1]
    return is_even(view, axes) and (not axes or view.strides[axes[-1]].integer == 1)


def is_even(view: View, axes: Sequence[int]) -> bool:
    """Whether one stride leads through all of those axes."""
    for outer, inner in pairwise(axis for axis in axes if view.sizes[axis].integer != 1):
        size, stride = view.sizes[inner].integer, view.strides[inner].integer
        if size is None or stride is None or view.strides[outer].integer != size * stride:
            return False
    return True


def in_workgroup_memory(build: Translator, type: TensorType, sizes: Sequence[Value]) -> View:
    view = storage.new(build, type.element, sizes, worker=Worker.WORKGROUP)
    storage.ledger(build).workgroup.add(storage.buffer_of(view))
    return view
