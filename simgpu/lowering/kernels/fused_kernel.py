"""Writes one kernel of one thread on memrefs, as at most three generics: see `Nest`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from simgpu.errors import InputError
from simgpu.ir.affine import Expr, Sym, fold, substitute
from simgpu.ir.attributes import Dense
from simgpu.ir.core import Block, Op, Value
from simgpu.ir.types import MemRefType, TensorType
from simgpu.lowering.builder import Builder, Index, constant_of
from simgpu.lowering.indexing import Axis, Dims, compose, index_at, window_of
from simgpu.lowering.kernels.fusion import Group
from simgpu.lowering.kernels.sizes import Sizes
from simgpu.lowering.kernels.storage import Storage, buffer_type
from simgpu.lowering.kernels.supported import BITCASTS, RESHAPES
from simgpu.lowering.structured import Structured, View, generic, static_shape
from simgpu.program.types import I8, INDEX, element_of, width_of

MAX_CHAIN = 120  # of values that are each computed from the last, since fusion recurses through them
MAX_FUSED_OPS = 20_000
_INDEX_OPS = {"+": "arith.addi", "*": "arith.muli", "floordiv": "arith.floordivsi", "ceildiv": "arith.ceildivsi"}


def _computed(build: Builder, expr: Expr, leaf: Callable[[Any], Index]) -> Value:
    def apply(operator: str, left: Index, right: Index) -> Index:
        if operator == "mod":  # which is never negative
            return build.subtract(left, build.multiply(apply("floordiv", left, right), right))
        return build.binary(_INDEX_OPS[operator], left, right)

    return build.index(fold(expr, leaf, apply))


def _is_table(value: Value) -> bool:
    """Whether it is a constant tensor, and no splat."""
    contents = constant_of(value) if isinstance(value.type, TensorType) else None
    return len(contents.elements) > 1 if isinstance(contents, Dense) else contents is not None


class FusedKernel:
    def __init__(
        self, build: Builder, sizes: Sizes, storage: Storage, place: Callable[[Value], int], group: Group | None
    ) -> None:
        """`place` gives the buffer of a tensor, once it has made sure that an earlier kernel stores it."""
        self.build, self.sizes, self.storage, self.place, self.group = build, sizes, storage, place, group
        self.arguments: dict[int, Value] = {}  # by the number of their buffer
        self.accumulators: dict[Value, View] = {}  # for each of the root's results
        self._views: dict[Value, Value] = {}

    def emit(self, stores: Sequence[tuple[Value, int]]) -> None:
        """Takes tensors, each with the buffer for it. The parallel loops are the axes of the first."""
        first = stores[0][0]
        parallel = tuple(range(len(static_shape(first))))
        dims = self.group.dims if self.group else dict.fromkeys(dict(stores), parallel)
        loops: dict[int, Axis] = dict(zip(View(first, dims[first]).loops, parallel))
        outputs = [View(self.argument(number), compose(dims[tensor], loops)) for tensor, number in stores]
        if self.group:
            results = self.group.root.op.results
            if is_direct := dict(stores).keys() == set(results):
                self.accumulators = dict(zip(dict(stores), outputs))
            else:
                self.accumulators = {result: self._accumulator(result, outputs[0]) for result in results}
            self._emit_root(self.group.root, loops)
            if is_direct:
                return
        last, reader = _Body(self), first.op or Op("func.return", line=self.build.line)
        yielded = [last.element(tensor, view.dims, reader) for (tensor, _), view in zip(stores, outputs)]
        last.emit(outputs, yielded, reader.line)

    def argument(self, number: int) -> Value:
        if number not in self.arguments:
            self.arguments[number] = self.storage.new_argument(number)
        return self.arguments[number]

    def buffer(self, tensor: Value) -> Value:
        """An argument, a constant, or the bytes of one of those seen as another type."""
        op = tensor.op
        if not op or not (op.name in BITCASTS or _is_table(tensor)):
            return self.argument(self.place(tensor))
        if tensor not in self._views:
            self._views[tensor] = self._bitcast(op) if op.name in BITCASTS else self._constant(op)
        return self._views[tensor]

    def _constant(self, op: Op) -> Value:
        build = self.build.into(self.build.ops, op.line)
        return build.value("memref.get_global", [], buffer_type(op.result.type), name=self.storage.global_of(op))

    def _bitcast(self, op: Op) -> Value:
        source, tensor = op.operands[0], op.result
        count, own = (math.prod(size or 0 for size in static_shape(each)) for each in (source, tensor))
        rank = len(static_shape(source))
        if element_of(source.type) != I8 or not rank or own * width_of(tensor.type) != 8 * count:
            raise op.error("only a tensor of i8 can be bitcast, and only to a tensor of as many bits")
        flat = self.buffer(source)
        if rank > 1:
            axes = (tuple(range(rank)),)
            flat = self.build.value("memref.collapse_shape", [flat], MemRefType((count,), I8), reassociation=axes)
        return self.build.value("memref.view", [flat, self.build.index(0)], buffer_type(tensor.type))

    def size(self, size: Expr) -> Value:
        def leaf(leaf: Any) -> Index:
            if not isinstance(leaf, Sym):
                return int(leaf)
            argument, axis = self.sizes.symbols[leaf.position]
            return self.build.dim(self.buffer(argument), axis)

        return _computed(self.build, size, leaf)

    def _accumulator(self, result: Value, like: View) -> View:
        shape = [self.build.dim(like.value, axis) for axis in range(len(like.dims))]
        return View(self.build.allocate(shape, element_of(result.type)), like.dims)

    def _emit_root(self, root: Structured, loops: dict[int, Axis]) -> None:
        loops = loops | {dim: len(loops) + place for place, dim in enumerate(root.reductions)}
        accumulators = [self.accumulators[result] for result in root.op.results]
        first = _Body(self)
        starts = [first.element(view.value, compose(view.dims, loops), root.op) for view in root.outputs]
        first.emit(accumulators, starts, root.op.line)
        body = _Body(self)
        carried = [Value(view.element) for view in root.outputs]
        yielded = body.inline(root, loops, dict(zip(root.op.body.arguments[len(root.inputs) :], carried)))
        for dim in root.reductions:
            if not any(loops[dim] in view.dims for view in body.inputs):  # as in pooling, whose window is never read
                size = self.sizes.loops[root.op][dim]
                ruler = self.storage.add(MemRefType((size if isinstance(size, int) else None,), I8), (size,))
                body.input(View(self.argument(ruler), (loops[dim],)))
        body.emit(accumulators, yielded, root.op.line, carried)


class _Body:
    """The body of one fused operation, built by asking for the elements of tensors."""

    def __init__(self, kernel: FusedKernel) -> None:
        self.kernel = kernel
        self.build = kernel.build.into([])
        self.inputs: dict[View, Value] = {}
        self._known: dict[tuple[Value, Dims], Value] = {}
        self._depth = 0

    def element(self, value: Value, dims: Dims, reader: Op) -> Value:
        """The element of a tensor at the current trip of `dims`; or a scalar from outside the linalg operations."""
        if (value, dims) not in self._known:
            self._depth += 1
            if self._depth > MAX_CHAIN:
                raise reader.error(f"a chain of more than {MAX_CHAIN} elementwise operations is not compiled")
            self._known[value, dims] = self._compute(value, dims, reader)
            self._depth -= 1
        return self._known[value, dims]

    def input(self, view: View) -> Value:
        return self.inputs.setdefault(view, Value(view.element))

    def _compute(self, value: Value, dims: Dims, reader: Op) -> Value:
        op, kernel = value.op, self.kernel
        if value in kernel.accumulators:
            return self.input(kernel.accumulators[value])
        if op is None or op.name in (*BITCASTS, *RESHAPES) or value in kernel.storage.places or _is_table(value):
            buffer = kernel.buffer(value)
            return self.input(View(buffer, dims)) if isinstance(value.type, TensorType) else buffer
        if op.name == "tensor.empty":
            raise reader.error(f"it reads {value.name}, a tensor.empty that nothing has filled")
        if not isinstance(value.type, TensorType):
            return self._copy(op, lambda operand: self.element(operand, (), op))[op.results.index(value)]
        if op.name == "tensor.from_elements":
            raise op.error("it is compiled only as the shape of a `tensor.reshape`")
        if op.name == "arith.constant":
            return self.build.constant(op.attributes["value"].elements[0], value.type.element)
        producer, number = Structured.of(op), op.results.index(value)
        return self.inline(producer, dict(zip(producer.outputs[number].loops, dims)), {})[number]

    def inline(self, source: Structured, loops: Mapping[int, Axis], local: dict[Value, Value]) -> list[Value]:
        """Copies the body of `source`, whose loops are ours by `loops`, and gives what it yields."""

        def ours(operand: Value) -> Value:
            if operand not in local:
                view = source.view_of(operand) or View(operand, ())
                local[operand] = self.element(view.value, compose(view.dims, loops), source.op)
            return local[operand]

        for op in source.op.body.ops[:-1]:
            if op.name == "linalg.index":
                axis = loops[op.attributes["dim"]]
                point = {dim: self.build.value(op.name, [], INDEX, dim=dim) for dim, _ in window_of(axis).strides}
                local[op.result] = self.build.index(index_at(self.build, axis, point))
            else:
                local.update(zip(op.results, self._copy(op, ours)))
        return [ours(value) for value in source.yielded]

    def _copy(self, op: Op, ours: Callable[[Value], Value]) -> list[Value]:
        if op.name == "arith.constant":
            return [self.build.attribute(op.attributes["value"], op.result.type)]
        if op.name == "tensor.dim":
            return [self.kernel.size(self.kernel.sizes.of(op.result, op))]
        if len(self.build.ops) > MAX_FUSED_OPS:
            raise InputError(f"fusing this function takes more than {MAX_FUSED_OPS} operations", op.line)
        build, types = self.build.into(self.build.ops, op.line), [result.type for result in op.results]
        if op.name == "affine.apply":
            affine, operands = op.attributes["map"], list(map(ours, op.operands))
            leaf = partial(substitute, dims=operands[: affine.dims], symbols=operands[affine.dims :])
            return [_computed(build, affine.results[0], leaf)]
        if op.name == "tensor.extract":
            return build.op(
                "memref.load", [self.kernel.buffer(op.operands[0]), *map(ours, op.operands[1:])], types
            ).results
        return build.op(op.name, [ours(operand) for operand in op.operands], types, **op.attributes).results

    def emit(self, outputs: list[View], yielded: list[Value], line: int, carried: Sequence[Value] = ()) -> None:
        self.build.op("linalg.yield", yielded)
        arguments = [*self.inputs.values(), *(carried or [Value(view.element) for view in outputs])]
        build = self.kernel.build.into(self.kernel.build.ops, line)
        generic(build, list(self.inputs), outputs, Block(arguments, self.build.ops))
