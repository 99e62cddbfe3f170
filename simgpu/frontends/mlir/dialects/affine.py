"""The affine dialect."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import islice

import numpy as np

from simgpu.fidelity import Level
from simgpu.frontends.mlir import views
from simgpu.frontends.mlir.affine_maps import index_of
from simgpu.frontends.mlir.combiners import combine, identity, kind_named
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir import core as ir
from simgpu.ir.affine import AffineMap, IntegerSet, substitute
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.conditions import is_false
from simgpu.program.control import conditional, counted_loop
from simgpu.program.indices import Index
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Undefined
from simgpu.program.ssa import Value
from simgpu.program.types import I1, shape_of
from simgpu.program.values import Datum


def evaluate(build: Translator, map: AffineMap, operands: Sequence[Index]) -> list[Value]:
    """The map's results. Operands may be vectors."""
    if len(operands) != map.dims + map.symbols:
        raise build.op.error(f"its map takes {map.dims + map.symbols} operands, not {len(operands)}")
    leaf = partial(substitute, dims=operands[: map.dims], symbols=operands[map.dims :])
    return [index_of(build, expr, leaf) for expr in map.results]


def _extreme(build: Translator, function: Opcode, map: AffineMap, operands: Sequence[Index]) -> Value:
    return reduce(lambda a, b: indices.combine(build, function, a, b), evaluate(build, map, operands))


@operation("affine.apply", "affine.min", "affine.max")
def apply(op: Op, build: Translator, *operands: Value) -> Value:
    result = _extreme(build, Opcode.SMIN if op.name == "affine.min" else Opcode.SMAX, op.attributes["map"], operands)
    return indices.spread(build, result, shape_of(op.result.type))


def _inner_basis(op: Op, build: Translator, dynamic: list[ir.Value], digits: int) -> list[Value]:
    """The basis may have an entry for the first digit, which is only a hint."""
    basis = build.each(op.mixed("static_basis", dynamic))
    if len(basis) not in (digits, digits - 1):
        raise op.error(f"a basis of {len(basis)} entries cannot go with {digits} indices")
    return basis[len(basis) - digits + 1 :]


@operation("affine.delinearize_index")
def delinearize(op: Op, build: Translator, index: Value, *_: Value) -> list[Value]:
    return indices.delinearize(build, index, _inner_basis(op, build, op.operands[1:], len(op.results)))


@operation("affine.linearize_index")
def linearize(op: Op, build: Translator, *_: Value) -> Value:
    values, dynamic = op.segments()
    digits = build.each(values)
    basis = _inner_basis(op, build, dynamic, len(digits))
    flat = indices.linear(build, *((digit, *basis[axis:]) for axis, digit in enumerate(digits)))
    if op.attributes.get("disjoint"):
        kept = None
        for digit, size in zip(digits[1:], basis):
            kept = indices.both(build, kept, indices.within(build, digit, size))
        if kept is not None:
            broken = Undefined(is_false(1), "an index is outside its basis, though they are `disjoint`")
            return build.promise(flat, broken, indices.spread(build, kept, flat.shape))
    return flat


@operation("affine.for")
def for_loop(op: Op, build: Translator, *_: Datum) -> list[Datum]:
    lower, upper, carried = map(build.each, op.segments())
    start = _extreme(build, Opcode.SMAX, op.attributes["lowerBoundMap"], lower)
    stop = _extreme(build, Opcode.SMIN, op.attributes["upperBoundMap"], upper)
    step = build[op.attributes["step"]]
    return counted_loop(build, start, stop, step, carried, lambda *data: build.inline(op.regions[0], data))


@operation("affine.if")
def if_else(op: Op, build: Translator, *operands: Value) -> list[Datum]:
    points: IntegerSet = op.attributes["condition"]
    inside = None
    values = evaluate(build, AffineMap(points.dims, points.symbols, points.constraints), operands)
    for value, is_equality in zip(values, points.equalities):
        holds = indices.compare(build, "eq" if is_equality else "sge", value, 0)
        inside = indices.both(build, inside, holds)
    sides = (partial(build.inline, region) for region in op.regions if region.blocks)
    return conditional(build, inside or build.constant(1, I1), *sides)


@operation("affine.parallel")
def parallel(op: Op, build: Translator, *operands: Value) -> list[Datum]:
    """Each thread runs all of it, in row-major order."""
    steps, kinds = build.each(op.attributes["steps"]), [kind_named(kind) for kind in op.attributes["reductions"]]
    split = op.attributes["lowerBoundsMap"].dims + op.attributes["lowerBoundsMap"].symbols

    def bounds(side: str, function: Opcode, operands: Sequence[Value]) -> list[Value]:
        values = iter(evaluate(build, op.attributes[f"{side}BoundsMap"], operands))
        groups = np.broadcast_to(op.attributes[f"{side}BoundsGroups"].elements, len(steps))
        return [reduce(partial(indices.combine, build, function), islice(values, size)) for size in groups]

    starts, stops = bounds("lower", Opcode.SMAX, operands[:split]), bounds("upper", Opcode.SMIN, operands[split:])
    if any(kind in ("addf", "mulf") for kind in kinds):
        build.inexact(Level.ORDER_DEPENDENT)

    def nest(counters: list[Value], *totals: Datum) -> list[Datum]:
        if (axis := len(counters)) == len(steps):
            return [combine(build, *each) for each in zip(kinds, totals, build.inline(op.regions[0], counters))]
        span = starts[axis], stops[axis], steps[axis]
        return counted_loop(build, *span, totals, lambda counter, *totals: nest([*counters, counter], *totals))

    return nest([], *(identity(build, kind, result.type) for kind, result in zip(kinds, op.results, strict=True)))


@operation("affine.load", "affine.vector_load")
def load(op: Op, build: Translator, view: View, *operands: Value) -> Value:
    return views.read_rows(build, view, evaluate(build, op.attributes["map"], operands), op.result.type)


@operation("affine.store", "affine.vector_store")
def store(op: Op, build: Translator, value: Value, view: View, *operands: Value) -> None:
    views.write_rows(build, view, evaluate(build, op.attributes["map"], operands), value)


@operation("affine.prefetch")
def prefetch(op: Op, build: Translator, *_: Datum) -> None:
    """Changes nothing that a kernel can see."""
