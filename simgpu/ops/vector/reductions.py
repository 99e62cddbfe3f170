"""Reductions and contractions within a lane. As IREE lowers them, they start from the accumulator and ascend."""

from collections.abc import Sequence
from math import prod

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.steps import Compute
from simgpu.engine.values import Register, vector_of
from simgpu.fidelity import Level
from simgpu.ir.core import Op
from simgpu.ir.types import FloatType, Type, shape_of
from simgpu.numerics.dtypes import Array
from simgpu.ops import indices, views
from simgpu.ops.combiners import combine, combiner, identity
from simgpu.ops.registry import operation
from simgpu.ops.vector.shapes import extract_at, stacked, transposed


def _kind(op: Op) -> str:
    return (op.flags("kind") or ["add"])[0]


def _fold(code: Code, step: Compute, start: Register, *rows: Register, mask: Register | None) -> Register:
    """`total = step(total, *elements)` along the rows' last axis, leaving out what the mask does."""

    def fold(total: Array, *arrays: Array) -> Array:
        for position in range(arrays[0].shape[-1]):
            following = step(total, *(values[..., position] for values in arrays[: len(rows)]))
            total = following if mask is None else np.where(arrays[-1][..., position], following, total)
        return total

    if mask is None:
        return code.reduce(fold, start, *rows, type=start.type)
    wanted = [views.select(code, mask, row, code.zeros(row.element)) for row in rows]
    return code.reduce(fold, start, *wanted, mask, type=start.type)


def _as_rows(code: Code, source: Register, kept: Sequence[int], reduced: Sequence[int]) -> Register:
    """The kept axes, then one that runs over all the reduced ones."""
    shape = (*(source.shape[axis] for axis in kept), prod(source.shape[axis] for axis in reduced))
    return indices.reshape(code, transposed(code, source, [*kept, *reduced]), shape)


@operation("vector.reduction")
def reduction(
    op: Op, code: Code, source: Register, start: Register | None = None, mask: Register | None = None
) -> Register:
    row, kind = indices.reshape(code, source, source.shape or (1,)), _kind(op)
    step = combiner(code, kind, source.element)
    if start is None:
        start = identity(code, kind, source.element)
    return _fold(code, step, start, row, mask=mask)


@operation("vector.multi_reduction")
def multi_reduction(op: Op, code: Code, source: Register, start: Register, mask: Register | None = None) -> Register:
    reduced = sorted(op.attributes["reduction_dims"])
    kept = [axis for axis in range(len(source.shape)) if axis not in reduced]
    step, rows = combiner(code, _kind(op), start.type), _as_rows(code, source, kept, reduced)
    return _fold(code, step, start, rows, mask=mask and _as_rows(code, mask, kept, reduced))


def _accumulate(code: Code, kind: str, total: Register, left: Register, right: Register) -> Register:
    if kind == "add" and isinstance(total.element, FloatType):
        return code.emit("math.fma", left, right, total)
    return combine(code, kind, total, combine(code, "mul", left, right))


def _widened(code: Code, value: Register, element: Type) -> Register:
    if value.element == element:
        return value
    name = "arith.extf" if isinstance(element, FloatType) else "arith.extsi"
    return code.emit(name, value, type=vector_of(value.shape, element))


@operation("vector.contract")
def contract(
    op: Op, code: Code, left: Register, right: Register, start: Register, mask: Register | None = None
) -> Register:
    *factor_axes, kept = ([dim.position for dim in map.results] for map in op.attributes["indexing_maps"])
    sizes = {axis: size for axes, value in zip(factor_axes, (left, right)) for axis, size in zip(axes, value.shape)}
    reduced = sorted(sizes.keys() - set(kept))
    depth = prod(sizes[axis] for axis in reduced)

    def rows(value: Register, axes: list[int]) -> Register:
        value = transposed(code, value, [axes.index(axis) for axis in (*kept, *reduced) if axis in axes])
        own = tuple(sizes[axis] if axis in axes else 1 for axis in (*kept, *reduced))
        full = own[: len(kept)] + tuple(sizes[axis] for axis in reduced)
        value = indices.spread(code, indices.reshape(code, value, own), full)
        return indices.spread(code, indices.reshape(code, value, (*own[: len(kept)], depth)), (*start.shape, depth))

    if isinstance(start.element, FloatType):
        code.inexact(Level.ORDER_DEPENDENT)
    step = code.function(lambda *terms: _accumulate(code, _kind(op), *terms), *[start.type] * 3)
    factors = [rows(_widened(code, value, start.element), axes) for value, axes in zip((left, right), factor_axes)]
    return _fold(code, step, start, *factors, mask=mask and rows(mask, sorted(sizes)))


@operation("vector.outerproduct")
def outer_product(
    op: Op, code: Code, left: Register, right: Register, start: Register | None = None, mask: Register | None = None
) -> Register:
    shape = shape_of(op.result.type)
    column = indices.reshape(code, left, left.shape + (1,) * len(right.shape))
    factors = indices.spread(code, column, shape), indices.spread(code, right, shape)
    if start is None:
        return combine(code, "mul", *factors)
    return views.select(code, mask, _accumulate(code, _kind(op), start, *factors), start)


@operation("vector.fma")
def fma(op: Op, code: Code, *operands: Register) -> Register:
    return code.emit("math.fma", *operands)


@operation("vector.scan")
def scan(op: Op, code: Code, source: Register, initial: Register) -> list[Register]:
    """An inclusive scan starts from the first element and ignores `initial`, as MLIR's lowering does."""
    axis, inclusive = op.attributes["reduction_dim"], op.attributes["inclusive"]
    outer, rank = [slice(None)] * axis, len(source.shape)
    parts = [extract_at(code, source, [*outer, position], initial.type) for position in range(source.shape[axis])]
    totals = [parts[0] if inclusive else initial]
    for part in parts[1:] if inclusive else parts[:-1]:
        totals.append(combine(code, _kind(op), totals[-1], part))
    last = stacked(code, totals, vector_of((*initial.shape, len(totals)), source.element))
    return [transposed(code, last, [*range(axis), rank - 1, *range(axis, rank - 1)]), totals[-1]]
