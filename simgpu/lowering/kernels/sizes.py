"""The shape of each tensor of a function, in terms of its arguments' dynamic sizes: the symbols s0, s1 and so on."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import cycle, islice

from simgpu.ir.affine import Expr, Sym, fold, substitute
from simgpu.ir.attributes import DYNAMIC, Dense
from simgpu.ir.core import Op, Value
from simgpu.ir.enumerations import INTEGER_PREDICATES
from simgpu.ir.types import TensorType
from simgpu.lowering.builder import constant_of
from simgpu.lowering.indexing import Window
from simgpu.lowering.kernels import symbolic
from simgpu.lowering.plan import Requirement
from simgpu.lowering.structured import Structured, is_structured, static_shape
from simgpu.program.types import I1, width_of

_CASTS = ("index_cast", "index_castui", "extsi", "extui", "trunci")
_MAX_DEPTH, _MAX_TERMS = 64, 256  # of the expression of one size
_NO_SIZE = "a size must be a little arithmetic on `tensor.dim` and constants"


class Sizes:
    def __init__(self, function: Op) -> None:
        self.symbols: list[tuple[Value, int]] = []  # the argument and the axis that each one is the size of
        self.shapes: dict[Value, tuple[Expr, ...]] = {}
        self.loops: dict[Op, list[Expr]] = {}
        self.requirements: list[Requirement] = []  # those that only a launch can check
        self._values: dict[Value, Expr] = {}
        for value in function.body.arguments:
            self.shapes[value] = tuple(size or self._symbol(value, at) for at, size in enumerate(static_shape(value)))
        for op in function.body.ops:
            if is_structured(op):
                self._visit_loops(Structured.of(op))
            elif op.name == "cf.assert":
                self._require(op, 1, self.of(op.operands[0], op), message=op.attributes["msg"])
            elif op.results and isinstance(op.results[0].type, TensorType):
                self._visit(op)

    def of(self, value: Value, reader: Op, depth: int = 0) -> Expr:
        """An SSA value that stands for a size, or for a statement about sizes."""
        if value not in self._values:
            found = self._expression(value.op, reader, depth + 1) if value.op and depth < _MAX_DEPTH else None
            if found is None or fold(found, lambda _: 1, lambda _, left, right: left + right) > _MAX_TERMS:
                raise reader.error(_NO_SIZE)
            self._values[value] = found
        return self._values[value]

    def _expression(self, op: Op, reader: Op, depth: int) -> Expr | None:
        if op.name == "arith.constant":
            return int(number) if isinstance(number := constant_of(op.result), int) else None
        if op.name == "tensor.dim":
            shape, axis = self.shapes[op.operands[0]], constant_of(op.operands[1])
            return shape[axis] if isinstance(axis, int) and 0 <= axis < len(shape) else None
        operands = [self.of(operand, reader, depth) for operand in op.operands]
        if op.name == "affine.apply":
            map = op.attributes["map"]
            leaf = partial(substitute, dims=operands[: map.dims], symbols=operands[map.dims :])
            return fold(map.results[0], leaf, symbolic.apply)
        name = op.name.removeprefix("arith.")
        name = INTEGER_PREDICATES[op.attributes["predicate"]] if name == "cmpi" else name
        if name in symbolic.LOGICAL and op.operands[0].type == I1:
            return symbolic.LOGICAL[name](*operands)
        if name in _CASTS:
            return operands[0] if min(width_of(op.operands[0].type), width_of(op.result.type)) >= 32 else None
        if name in symbolic.UNSIGNED:
            for operand in operands:
                self._require(op, 0, operand, equal=False)
            return symbolic.UNSIGNED[name](*operands)
        return symbolic.SIGNED[name](*operands) if name in symbolic.SIGNED else None

    def _symbol(self, argument: Value, axis: int) -> Sym:
        self.symbols.append((argument, axis))
        return Sym(len(self.symbols) - 1)

    def _visit(self, op: Op) -> None:
        static, source = static_shape(op.result), self.shapes.get(op.operands[0], ()) if op.operands else ()
        shape: Sequence[Expr]
        if op.name == "tensor.cast":
            shape = source
        elif op.name == "tensor.collapse_shape":
            shape = [symbolic.product([source[axis] for axis in group]) for group in op.attributes["reassociation"]]
        elif op.name == "tensor.reshape":
            shape = self._elements(op.operands[1], op)
            self._require(op, symbolic.product(source), symbolic.product(shape))
        else:
            dynamic = iter(op.operands[op.name == "tensor.expand_shape" :])
            stated = op.attributes.get("static_output_shape", static)
            shape = [self.of(next(dynamic), op) if size in (None, DYNAMIC) else size for size in stated]
        for own, size in zip(static, shape):
            self._require(op, own or size, size)
        self.shapes[op.result] = shape = tuple(own or size for own, size in zip(static, shape))
        for size, group in zip(source, op.attributes["reassociation"]) if op.name == "tensor.expand_shape" else ():
            self._require(op, size, symbolic.product([shape[axis] for axis in group]))
        for size in shape:
            self._require(op, 1, size, equal=False)

    def _elements(self, shape: Value, reader: Op) -> list[Expr]:
        if shape.op and shape.op.name == "tensor.from_elements":
            return [self.of(element, reader) for element in shape.op.operands]
        if isinstance(dense := constant_of(shape), Dense):
            return [int(size) for size in islice(cycle(dense.elements), static_shape(shape)[0])]
        raise reader.error(_NO_SIZE)

    def _visit_loops(self, found: Structured) -> None:
        axes = [pair for view in found.views for pair in zip(view.dims, self.shapes.get(view.value, ()))]
        loops = [static or next(size for axis, size in axes if axis == dim) for dim, static in enumerate(found.sizes)]
        for axis, size in axes:
            if isinstance(axis, Window):
                reach = (symbolic.multiply(symbolic.add(loops[dim], -1), stride) for dim, stride in axis.strides)
                self._require(found.op, reduce(symbolic.add, [*reach, axis.offset + 1]), size, equal=False)
            else:
                self._require(found.op, loops[axis], size)
        self.loops[found.op] = loops
        self.shapes |= {result: self.shapes[view.value] for result, view in zip(found.op.results, found.outputs)}

    def _require(self, op: Op, needed: Expr, size: Expr, *, equal: bool = True, message: str = "") -> None:
        requirement = Requirement(op.line, needed, size, equal, message)
        if isinstance(needed, int) and isinstance(size, int):
            if cause := requirement.failure(()):
                raise op.error(cause)
        elif (needed != size if equal else symbolic.less(size, needed) != 0) and requirement not in self.requirements:
            self.requirements.append(requirement)
