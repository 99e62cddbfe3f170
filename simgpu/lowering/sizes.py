"""The shape of each tensor of a function, in terms of its arguments' dynamic sizes: the symbols s0, s1 and so on."""

from collections.abc import Sequence
from functools import partial, reduce

from simgpu.ir.affine import Binary, Expr, Sym, evaluate, fold, substitute
from simgpu.ir.core import Op, Value
from simgpu.ir.mlir.maps import combined
from simgpu.ir.types import TensorType
from simgpu.lowering.builder import constant_of
from simgpu.lowering.indexing import Window
from simgpu.lowering.plan import Requirement
from simgpu.lowering.structured import Structured, is_structured, static_shape

_OPERATORS = {
    "arith.addi": "+", "arith.muli": "*", "arith.divui": "floordiv", "arith.divsi": "floordiv",
    "arith.floordivsi": "floordiv", "arith.ceildivsi": "ceildiv", "arith.ceildivui": "ceildiv",
}  # fmt: skip
_MAX_SIZE_OPS = 64  # in the expression of one size


class Sizes:
    def __init__(self, function: Op) -> None:
        self.symbols: list[tuple[Value, int]] = []  # the argument and the axis that each one is the size of
        self.shapes: dict[Value, tuple[Expr, ...]] = {}
        self.loops: dict[Op, list[Expr]] = {}
        self.requirements: list[Requirement] = []  # those that only a launch can check
        for value in function.body.arguments:
            self.shapes[value] = tuple(size or self._symbol(value, at) for at, size in enumerate(static_shape(value)))
        for op in function.body.ops:
            if is_structured(op):
                self._visit_loops(Structured.of(op))
            elif op.results and isinstance(op.results[0].type, TensorType):
                self._visit(op)

    def of(self, index: Value, reader: Op) -> Expr:
        """An SSA value that stands for a size."""
        budget = iter(range(_MAX_SIZE_OPS))

        def expression(value: Value) -> Expr:
            op, constant = value.op, constant_of(value)
            if isinstance(constant, int):
                return int(constant)
            if op and next(budget, None) is not None:
                if op.name == "tensor.dim":
                    shape, axis = self.shapes[op.operands[0]], constant_of(op.operands[1])
                    if isinstance(axis, int) and 0 <= axis < len(shape):
                        return shape[axis]
                elif op.name == "affine.apply":
                    map, operands = op.attributes["map"], [expression(operand) for operand in op.operands]
                    leaf = partial(substitute, dims=operands[: map.dims], symbols=operands[map.dims :])
                    return fold(map.results[0], leaf, _apply)
                elif op.name == "arith.subi":
                    return _apply("+", expression(op.operands[0]), _apply("*", expression(op.operands[1]), -1))
                elif op.name in _OPERATORS:
                    return _apply(_OPERATORS[op.name], *[expression(operand) for operand in op.operands])
            raise reader.error("a size must be a few sums, products and quotients of `tensor.dim` and constants")

        return expression(index)

    def _symbol(self, argument: Value, axis: int) -> Sym:
        self.symbols.append((argument, axis))
        return Sym(len(self.symbols) - 1)

    def _visit(self, op: Op) -> None:
        static, source = static_shape(op.result), self.shapes.get(op.operands[0], ()) if op.operands else ()
        shape: Sequence[Expr]
        if op.name == "tensor.cast":
            shape = source
        elif op.name == "tensor.collapse_shape":
            shape = [_product([source[axis] for axis in group]) for group in op.attributes["reassociation"]]
        else:
            dynamic = iter(op.operands[op.name == "tensor.expand_shape" :])
            stated = op.attributes.get("static_output_shape", static)
            shape = [size if size and size > 0 else self.of(next(dynamic), op) for size in stated]
        for own, size in zip(static, shape):
            self._require(op, own or size, size)
        self.shapes[op.result] = shape = tuple(own or size for own, size in zip(static, shape))
        for size, group in zip(source, op.attributes["reassociation"]) if op.name == "tensor.expand_shape" else ():
            self._require(op, size, _product([shape[axis] for axis in group]))
        for size in shape:
            if not isinstance(size, Sym):
                self._require(op, 1, size, equal=False)

    def _visit_loops(self, found: Structured) -> None:
        axes = [pair for view in found.views for pair in zip(view.dims, self.shapes.get(view.value, ()))]
        loops = [static or next(size for axis, size in axes if axis == dim) for dim, static in enumerate(found.sizes)]
        for axis, size in axes:
            if isinstance(axis, Window):
                reach = (_apply("*", _apply("+", loops[dim], -1), stride) for dim, stride in axis.strides)
                self._require(found.op, reduce(partial(_apply, "+"), [*reach, axis.offset + 1]), size, equal=False)
            else:
                self._require(found.op, loops[axis], size)
        self.loops[found.op] = loops
        self.shapes |= {result: self.shapes[view.value] for result, view in zip(found.op.results, found.outputs)}

    def _require(self, op: Op, needed: Expr, size: Expr, *, equal: bool = True) -> None:
        requirement = Requirement(op.line, needed, size, equal)
        if isinstance(needed, int) and isinstance(size, int):
            if cause := requirement.failure(()):
                raise op.error(cause)
        elif needed != size and requirement not in self.requirements:
            self.requirements.append(requirement)


def _apply(operator: str, left: Expr, right: Expr) -> Expr:
    if isinstance(left, int) and isinstance(right, int) and right:
        return int(evaluate(Binary(operator, left, right), ()))
    return combined(operator, left, right)


def _product(sizes: Sequence[Expr]) -> Expr:
    return reduce(partial(_apply, "*"), [1, *sizes])
