"""The affine dialect."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.steps import Undefined
from simgpu.engine.values import Datum, Register
from simgpu.ir.affine import AffineMap, Binary, Dim, Expr, Sym
from simgpu.ir.core import Op, Value
from simgpu.ir.types import shape_of
from simgpu.ops import indices, views
from simgpu.ops.control import counted_loop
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


@operation("affine.load", "affine.vector_load")
def load(op: Op, code: Code, view: View, *operands: Register) -> Register:
    return views.read_rows(code, view, evaluate(code, op.attributes["map"], operands), op.result.type)


@operation("affine.store", "affine.vector_store")
def store(op: Op, code: Code, value: Register, view: View, *operands: Register) -> None:
    views.write_rows(code, view, evaluate(code, op.attributes["map"], operands), value)
