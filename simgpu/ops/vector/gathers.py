"""IREE's `transfer_gather` and `transfer_scatter`: transfers in which vectors give some of the indices."""

from collections.abc import Sequence

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.values import Datum, Register
from simgpu.ir.affine import AffineMap, Dim, Sym
from simgpu.ir.core import Op
from simgpu.ir.types import shape_of
from simgpu.ops import indices, views
from simgpu.ops.registry import operation
from simgpu.ops.vector.shapes import transposed
from simgpu.ops.views import View


@operation("iree_vector_ext.transfer_gather")
def transfer_gather(op: Op, code: Code, view: View, *_: Datum) -> Register:
    corner, lookups, (padding,), masks = map(code.each, op.segments()[1:])
    position, mask = _elements(op, code, shape_of(op.result.type), corner, lookups, masks)
    return views.select(code, mask, views.read(code, view, position, op.result.type, mask), padding)


@operation("iree_vector_ext.transfer_scatter")
def transfer_scatter(op: Op, code: Code, view: View, value: Register, *_: Datum) -> None:
    corner, lookups, masks = map(code.each, op.segments()[2:])
    position, mask = _elements(op, code, value.shape, corner, lookups, masks)
    views.write(code, view, position, value, mask)


def _elements(
    op: Op,
    code: Code,
    shape: tuple[int, ...],
    corner: Sequence[Register],
    lookups: Sequence[Register],
    masks: Sequence[Register],
) -> tuple[list[Register], Register | None]:
    """Each element's indices in memory, and whether it is moved."""
    own, *others = op.attributes["indexing_maps"]
    laid_out = [_laid_out(code, *pair, shape) for pair in zip([*lookups, *masks], others, strict=True)]
    position = []
    for start, result in zip(corner, own.results, strict=True):
        if isinstance(result, Dim):
            result = indices.iota(code, shape, result.position)
        elif isinstance(result, Sym):
            result = laid_out[result.position]
        position.append(indices.spread(code, indices.add(code, start, result), shape))
    return position, laid_out[-1] if masks else None


def _laid_out(code: Code, vector: Register, map: AffineMap, shape: tuple[int, ...]) -> Register:
    axes = [result.position for result in map.results if isinstance(result, Dim)]
    unbroadcast = tuple(size if axis in axes else 1 for axis, size in enumerate(shape))
    return indices.spread(
        code, indices.reshape(code, transposed(code, vector, np.argsort(axes).tolist()), unbroadcast), shape
    )
