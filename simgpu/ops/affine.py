"""The affine dialect."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import islice

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.steps import Undefined
from simgpu.engine.values import Datum, Register
from simgpu.fidelity import Level
from simgpu.ir.affine import AffineMap, Binary, Dim, Expr, IntegerSet, Sym
from simgpu.ir.core import Op, Value
from simgpu.ir.types import I1, shape_of
from simgpu.ops import indices, views
from simgpu.ops.combiners import combine, identity, kind_named
from simgpu.ops.control import conditional, counted_loop
from simgpu.ops.indices import Index
from simgpu.ops.registry import operation
from simgpu.ops.views import View


def evaluate(code: Code, map: AffineMap, operands: Sequence[Index]) -> list[Register]:
    """The map's results. Operands may be vectors."""
    if len(operands) != map.dims + map.symbols:
        raise code.op.error(f"its map takes {map.dims + map.symbols} operands, not {len(operands)}")

    def terms(expr: Expr) -> list[tuple[Index, ...]]:
        match expr:
            case Dim(position):
                return [(operands[position],)]
            case Sym(position):
                return [(operands[map.dims + position],)]
            case Binary("+", left, right):
                return terms(left) + terms(right)
            case Binary("*", left, right):
                factor = value(right)
                return [(*term, factor) for term in terms(left)]
            case Binary("ceildiv", left, right):
                return [(indices.ceil_divide(code, value(left), value(right)),)]
            case Binary(operator, left, right):
                function = {"mod": np.mod, "floordiv": np.floor_divide}[operator]
                return [(indices.combine(code, function, value(left), value(right)),)]
        return [(expr,)]

    def value(expr: Expr) -> Register:
        return indices.linear(code, *terms(expr))

    return [value(expr) for expr in map.results]


def _extreme(code: Code, function: np.ufunc, map: AffineMap, operands: Sequence[Index]) -> Register:
    return reduce(lambda a, b: indices.combine(code, function, a, b), evaluate(code, map, operands))


@operation("affine.apply", "affine.min", "affine.max")
def apply(op: Op, code: Code, *operands: Register) -> Register:
    result = _extreme(code, np.minimum if op.name == "affine.min" else np.maximum, op.attributes["map"], operands)
    return indices.spread(code, result, shape_of(op.result.type))


def _inner_basis(op: Op, code: Code, dynamic: list[Value], digits: int) -> list[Register]:
    """The basis may have an entry for the first digit, which is only a hint."""
    basis = code.each(op.mixed("static_basis", dynamic))
    if len(basis) not in (digits, digits - 1):
        raise op.error(f"a basis of {len(basis)} entries cannot go with {digits} indices")
    return basis[len(basis) - digits + 1 :]


@operation("affine.delinearize_index")
def delinearize(op: Op, code: Code, index: Register, *_: Register) -> list[Register]:
    return indices.delinearize(code, index, _inner_basis(op, code, op.operands[1:], len(op.results)))


@operation("affine.linearize_index")
def linearize(op: Op, code: Code, *_: Register) -> Register:
    values, dynamic = op.segments()
    digits = code.each(values)
    basis = _inner_basis(op, code, dynamic, len(digits))
    flat = indices.linear(code, *((digit, *basis[axis:]) for axis, digit in enumerate(digits)))
    if op.attributes.get("disjoint"):
        kept = None
        for digit, size in zip(digits[1:], basis):
            kept = indices.both(code, kept, indices.within(code, digit, size))
        if kept is not None:
            broken = Undefined(lambda _, kept: ~kept, "an index is outside its basis, though they are `disjoint`")
            return code.promise(flat, broken, indices.spread(code, kept, flat.shape))
    return flat


@operation("affine.for")
def for_loop(op: Op, code: Code, *_: Datum) -> list[Datum]:
    lower, upper, carried = map(code.each, op.segments())
    start = _extreme(code, np.maximum, op.attributes["lowerBoundMap"], lower)
    stop = _extreme(code, np.minimum, op.attributes["upperBoundMap"], upper)
    step = code[op.attributes["step"]]
    return counted_loop(code, start, stop, step, carried, lambda *data: code.inline(op.regions[0], data))


@operation("affine.if")
def if_else(op: Op, code: Code, *operands: Register) -> list[Datum]:
    points: IntegerSet = op.attributes["condition"]
    inside = None
    values = evaluate(code, AffineMap(points.dims, points.symbols, points.constraints), operands)
    for value, is_equality in zip(values, points.equalities):
        holds = indices.combine(code, np.equal if is_equality else np.greater_equal, value, 0)
        inside = indices.both(code, inside, holds)
    sides = (partial(code.inline, region) for region in op.regions if region.blocks)
    return conditional(code, inside or code.constant(1, I1), *sides)


@operation("affine.parallel")
def parallel(op: Op, code: Code, *operands: Register) -> list[Datum]:
    """Each thread runs all of it, in row-major order."""
    steps, kinds = code.each(op.attributes["steps"]), [kind_named(kind) for kind in op.attributes["reductions"]]
    split = op.attributes["lowerBoundsMap"].dims + op.attributes["lowerBoundsMap"].symbols

    def bounds(side: str, function: np.ufunc, operands: Sequence[Register]) -> list[Register]:
        values = iter(evaluate(code, op.attributes[f"{side}BoundsMap"], operands))
        groups = np.broadcast_to(op.attributes[f"{side}BoundsGroups"].elements, len(steps))
        return [reduce(partial(indices.combine, code, function), islice(values, size)) for size in groups]

    starts, stops = bounds("lower", np.maximum, operands[:split]), bounds("upper", np.minimum, operands[split:])
    if any(kind in ("addf", "mulf") for kind in kinds):
        code.inexact(Level.ORDER_DEPENDENT)

    def nest(counters: list[Register], *totals: Datum) -> list[Datum]:
        if (axis := len(counters)) == len(steps):
            return [combine(code, *each) for each in zip(kinds, totals, code.inline(op.regions[0], counters))]
        span = starts[axis], stops[axis], steps[axis]
        return counted_loop(code, *span, totals, lambda counter, *totals: nest([*counters, counter], *totals))

    return nest([], *(identity(code, kind, result.type) for kind, result in zip(kinds, op.results, strict=True)))


@operation("affine.load", "affine.vector_load")
def load(op: Op, code: Code, view: View, *operands: Register) -> Register:
    return views.read_rows(code, view, evaluate(code, op.attributes["map"], operands), op.result.type)


@operation("affine.store", "affine.vector_store")
def store(op: Op, code: Code, value: Register, view: View, *operands: Register) -> None:
    views.write_rows(code, view, evaluate(code, op.attributes["map"], operands), value)
