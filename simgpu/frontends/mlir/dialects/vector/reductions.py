"""Reductions and contractions within a lane. As IREE lowers them, they start from the accumulator and ascend."""

from collections.abc import Sequence
from math import prod

from simgpu.fidelity import Level
from simgpu.frontends.mlir.combiners import combine, combiner, identity
from simgpu.frontends.mlir.dialects.vector.shapes import extract_at, stacked, transposed
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.opcodes import Opcode
from simgpu.program.reductions import Combiner
from simgpu.program.ssa import Value
from simgpu.program.types import FloatType, Type, shape_of, vector_of


def _kind(op: Op) -> str:
    return (op.flags("kind") or ["add"])[0]


def _fold(build: Translator, combiner: Combiner, start: Value, *rows: Value, mask: Value | None) -> Value:
    """Along the last axis of one row, or of the products of two, leaving out what the mask does."""
    opcode = Opcode.FOLD if len(rows) == 1 else Opcode.CONTRACT
    if mask is not None:
        rows = (*(indices.select(build, mask, row, build.zeros(row.element)) for row in rows), mask)
    return build.reduce(opcode, start, *rows, type=start.type, immediate=combiner)


def _as_rows(build: Translator, source: Value, kept: Sequence[int], reduced: Sequence[int]) -> Value:
    """The kept axes, then one that runs over all the reduced ones."""
    shape = (*(source.shape[axis] for axis in kept), prod(source.shape[axis] for axis in reduced))
    return indices.reshape(build, transposed(build, source, [*kept, *reduced]), shape)


@operation("vector.reduction")
def reduction(op: Op, build: Translator, source: Value, start: Value | None = None, mask: Value | None = None) -> Value:
    row, kind = indices.reshape(build, source, source.shape or (1,)), _kind(op)
    step = combiner(build, kind, source.element)
    if start is None:
        start = identity(build, kind, source.element)
    return _fold(build, step, start, row, mask=mask)


@operation("vector.multi_reduction")
def multi_reduction(op: Op, build: Translator, source: Value, start: Value, mask: Value | None = None) -> Value:
    reduced = sorted(op.attributes["reduction_dims"])
    kept = [axis for axis in range(len(source.shape)) if axis not in reduced]
    step, rows = combiner(build, _kind(op), start.type), _as_rows(build, source, kept, reduced)
    return _fold(build, step, start, rows, mask=mask and _as_rows(build, mask, kept, reduced))


def _accumulate(build: Translator, kind: str, total: Value, left: Value, right: Value) -> Value:
    if kind == "add" and isinstance(total.element, FloatType):
        return build.emit("vector.fma", left, right, total)
    return combine(build, kind, total, combine(build, "mul", left, right))


def _widened(build: Translator, value: Value, element: Type) -> Value:
    if value.element == element:
        return value
    name = "arith.extf" if isinstance(element, FloatType) else "arith.extsi"
    return build.emit(name, value, type=vector_of(value.shape, element))


@operation("vector.contract")
def contract(op: Op, build: Translator, left: Value, right: Value, start: Value, mask: Value | None = None) -> Value:
    *factor_axes, kept = ([dim.position for dim in map.results] for map in op.attributes["indexing_maps"])
    sizes = {axis: size for axes, value in zip(factor_axes, (left, right)) for axis, size in zip(axes, value.shape)}
    reduced = sorted(sizes.keys() - set(kept))
    depth = prod(sizes[axis] for axis in reduced)

    def rows(value: Value, axes: list[int]) -> Value:
        value = transposed(build, value, [axes.index(axis) for axis in (*kept, *reduced) if axis in axes])
        own = tuple(sizes[axis] if axis in axes else 1 for axis in (*kept, *reduced))
        full = own[: len(kept)] + tuple(sizes[axis] for axis in reduced)
        value = indices.spread(build, indices.reshape(build, value, own), full)
        return indices.spread(build, indices.reshape(build, value, (*own[: len(kept)], depth)), (*start.shape, depth))

    if isinstance(start.element, FloatType):
        build.inexact(Level.ORDER_DEPENDENT)
    step = combiner(build, _kind(op), start.type)
    factors = [rows(_widened(build, value, start.element), axes) for value, axes in zip((left, right), factor_axes)]
    return _fold(build, step, start, *factors, mask=mask and rows(mask, sorted(sizes)))


@operation("vector.outerproduct")
def outer_product(
    op: Op, build: Translator, left: Value, right: Value, start: Value | None = None, mask: Value | None = None
) -> Value:
    shape = shape_of(op.result.type)
    column = indices.reshape(build, left, left.shape + (1,) * len(right.shape))
    factors = indices.spread(build, column, shape), indices.spread(build, right, shape)
    if start is None:
        return combine(build, "mul", *factors)
    return indices.select(build, mask, _accumulate(build, _kind(op), start, *factors), start)


@operation("vector.fma")
def fma(op: Op, build: Translator, *operands: Value) -> Value:
    """It is lowered to `fmuladd`, which the backend need not fuse."""
    return build.emit("llvm.intr.fmuladd", *operands)


@operation("vector.scan")
def scan(op: Op, build: Translator, source: Value, initial: Value) -> list[Value]:
    """An inclusive scan starts from the first element and ignores `initial`, as MLIR's lowering does."""
    axis, inclusive = op.attributes["reduction_dim"], op.attributes["inclusive"]
    outer, rank = [slice(None)] * axis, len(source.shape)
    parts = [extract_at(build, source, [*outer, position], initial.type) for position in range(source.shape[axis])]
    totals = [parts[0] if inclusive else initial]
    for part in parts[1:] if inclusive else parts[:-1]:
        totals.append(combine(build, _kind(op), totals[-1], part))
    last = stacked(build, totals, vector_of((*initial.shape, len(totals)), source.element))
    return [transposed(build, last, [*range(axis), rank - 1, *range(axis, rank - 1)]), totals[-1]]
