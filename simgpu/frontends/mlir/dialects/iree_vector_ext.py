"""IREE's iree_vector_ext dialect. Its gathers and scatters are transfers in which vectors give some of the indices."""

from collections.abc import Sequence

import numpy as np

from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.dialects.iree_linalg_ext import ordering
from simgpu.frontends.mlir.dialects.vector.shapes import transposed
from simgpu.frontends.mlir.hints import unchanged
from simgpu.frontends.mlir.structured import tiles
from simgpu.frontends.mlir.tensors import destinations, storage
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.affine import AffineMap, Dim, Sym
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import VectorType, shape_of
from simgpu.program.values import Datum

operation("iree_vector_ext.to_layout")(unchanged)
operation("iree_vector_ext.transfer_scatter", on_tensors=True)(destinations.update)


@operation("iree_vector_ext.transfer_gather")
def transfer_gather(op: Op, build: Translator, view: View, *_: Datum) -> Value:
    corner, lookups, (padding,), masks = map(build.each, op.segments()[1:])
    position, mask = _elements(op, build, shape_of(op.result.type), corner, lookups, masks)
    return indices.select(build, mask, views.read(build, view, position, op.result.type, mask), padding)


@operation("iree_vector_ext.transfer_scatter")
def transfer_scatter(op: Op, build: Translator, view: View, value: Value, *_: Datum) -> None:
    corner, lookups, masks = map(build.each, op.segments()[2:])
    position, mask = _elements(op, build, value.shape, corner, lookups, masks)
    views.write(build, view, position, value, mask)


def _elements(
    op: Op,
    build: Translator,
    shape: tuple[int, ...],
    corner: Sequence[Value],
    lookups: Sequence[Value],
    masks: Sequence[Value],
) -> tuple[list[Value], Value | None]:
    """Each element's indices in memory, and whether it is moved."""
    own, *others = op.attributes["indexing_maps"]
    laid_out = [_laid_out(build, *pair, shape) for pair in zip([*lookups, *masks], others, strict=True)]
    position = []
    for start, result in zip(corner, own.results, strict=True):
        if isinstance(result, Dim):
            result = indices.iota(build, shape, result.position)
        elif isinstance(result, Sym):
            result = laid_out[result.position]
        position.append(indices.spread(build, indices.add(build, start, result), shape))
    return position, laid_out[-1] if masks else None


def _laid_out(build: Translator, vector: Value, map: AffineMap, shape: tuple[int, ...]) -> Value:
    axes = [result.position for result in map.results if isinstance(result, Dim)]
    unbroadcast = tuple(size if axis in axes else 1 for axis, size in enumerate(shape))
    return indices.spread(
        build, indices.reshape(build, transposed(build, vector, np.argsort(axes).tolist()), unbroadcast), shape
    )


@operation("iree_vector_ext.arg_compare")
def arg_compare(op: Op, build: Translator, *operands: Value) -> list[Value]:
    vectors = [
        _in_memory(build, each) for each, value in zip(operands, op.operands) if isinstance(value.type, VectorType)
    ]
    ordering.arg_compare(op, build, *vectors, *operands[len(vectors) :])
    return [tiles.read_whole(build, view) for view in vectors[-2:]]


def _in_memory(build: Translator, vector: Value) -> View:
    view = storage.new(build, vector.element, vector.shape)
    tiles.write_whole(build, view, vector)
    return view
