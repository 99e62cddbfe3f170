"""bufferize: turns a function on tensors into a kernel of one thread, with an argument for each result.

Elementwise operations are fused into whatever reads them, which leaves at most three: see `Nest`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from simgpu.errors import InputError
from simgpu.ir.attributes import Dense
from simgpu.ir.core import Block, Op, Value
from simgpu.ir.types import FunctionType, MemRefType, TensorType
from simgpu.lowering import structured
from simgpu.lowering.builder import Builder, constant_of, editing
from simgpu.lowering.config import choose_target, set_launch, set_target
from simgpu.lowering.rewriter import functions, remove_dead_code
from simgpu.lowering.structured import Dims, Structured, View, generic
from simgpu.program.types import I8, INDEX, FloatType, IndexType, IntegerType, Type, element_of, width_of

MAX_LINALG_OPS = 100  # fusion recurses through them
MAX_FUSED_OPS = 20_000
_SCALAR_DIALECTS = ("arith.", "math.")
_BITCASTS = ("iree_tensor_ext.bitcast", "flow.tensor.bitcast")
_RETURNS = ("func.return", "util.return")
_TENSOR_OPS = (*structured.NAMES, *_BITCASTS, "arith.constant", "tensor.empty", *_RETURNS)


def bufferize(module: Op, *, chipset: str = "") -> None:
    for function in functions(module):
        target = choose_target(function, chipset)
        _check(function)
        source = function.body
        results = source.ops[-1].operands
        arguments = [Value(_buffer_type(value.type), value.name) for value in source.arguments]
        outputs = [Value(_buffer_type(value.type), f"%result{number}") for number, value in enumerate(results)]
        function.regions[0].blocks = [Block(arguments + outputs)]
        with editing(function) as build:
            _Fusion(build, dict(zip(source.arguments, arguments))).emit(source.ops[-1], outputs)
            build.op("func.return")
        remove_dead_code(function)
        type = FunctionType(tuple(value.type for value in arguments + outputs), ())
        function.name = "func.func"
        function.attributes = {"sym_name": function.attributes["sym_name"], "function_type": type}
        set_target(function, target)
        set_launch(function, grid=1, block=1)


def _check(function: Op) -> None:
    ops = function.body.ops
    for value in function.body.arguments:
        _check_type(function, value.type)
    for op in ops:
        _check_op(op)
    if len(function.regions[0].blocks) > 1 or not ops or ops[-1].name not in _RETURNS or not ops[-1].operands:
        raise function.error("only a function of one block that returns tensors is compiled")
    for result in ops[-1].operands:
        if not isinstance(result.type, TensorType) or width_of(result.type) in range(2, 8):
            raise ops[-1].error(f"a result must be a tensor of whole bytes or of i1, not {result.type}")
    if sum(op.name in structured.NAMES for op in ops) > MAX_LINALG_OPS:
        raise function.error(f"it has more than {MAX_LINALG_OPS} linalg operations")


def _check_op(op: Op) -> None:
    scalar = op.name.startswith(_SCALAR_DIALECTS) and not any(isinstance(v.type, TensorType) for v in op.results)
    if not scalar and op.name not in _TENSOR_OPS:
        names = ", ".join(name.removeprefix("linalg.") for name in structured.NAMES)
        raise op.error(f"this operation is not compiled; those that are: linalg.{{{names}}}")
    for value in op.operands + op.results:
        _check_type(op, value.type)
    if op.name in structured.NAMES:
        for inner in op.body.ops:
            if not inner.name.startswith(_SCALAR_DIALECTS) and inner.name not in ("linalg.index", "linalg.yield"):
                raise inner.error("only arith and math operations are compiled in the body of a linalg operation")
            for value in inner.results:
                _check_type(inner, value.type)
        found = Structured.of(op)
        if [view.value.type for view in found.outputs] != [result.type for result in op.results]:
            raise op.error("its results must have the types of its `outs`")
        if [value.type for value in op.body.arguments] != [view.element for view in found.views]:
            raise op.error("the arguments of its body must have the element types of its operands")
        if not op.body.ops or [value.type for value in found.yielded] != [view.element for view in found.outputs]:
            raise op.error("its body must yield an element of each result")


def _check_type(op: Op, type: Type) -> None:
    element = type.element if isinstance(type, TensorType) else type
    signless = isinstance(element, IntegerType) and not element.signedness and element.width <= 64
    if not signless and not isinstance(element, FloatType | IndexType):
        raise op.error(f"{type} is not compiled: only floats, signless integers and tensors of them are")
    if isinstance(type, TensorType) and (not all(type.shape) or type.encoding is not None):
        raise op.error(f"{type} is not compiled: a tensor needs static sizes above 0, and no encoding")


def _buffer_type(type: Type) -> Type:
    return MemRefType(type.shape, type.element) if isinstance(type, TensorType) else type


@dataclass
class _Fusion:
    build: Builder
    buffers: dict[Value, Value]  # where each tensor that is in memory lies
    root: Structured | None = None
    loops: tuple[int, ...] = ()  # the parallel ones: the axes of the results
    accumulators: list[Value] = field(default_factory=list)
    root_loops: dict[int, int] = field(default_factory=dict)  # the kernel's loop for each of the root's

    def emit(self, end: Op, outputs: list[Value]) -> None:
        results = end.operands
        shape = View(results[0], ()).shape
        if any(View(result, ()).shape != shape for result in results):
            raise end.error("results of different shapes are not compiled")
        self.loops = tuple(range(len(shape)))
        direct = bool(results[0].op and results == results[0].op.results and _reduces(results[0].op))
        self.accumulators = outputs if direct else []
        last = _Body(self, reads_root=True)
        yielded = [last.element(result, self.loops, end) for result in results]
        if self.root:
            self._emit_root(self.root)
        if not direct:
            last.emit(outputs, yielded, (results[0].op or end).line)

    def accumulator(self, tensor: Value, dims: Dims, reader: Op) -> Value:
        """The buffer for a result of the reduction, which `reader` indexes by `dims`."""
        assert tensor.op
        if self.root is None:
            self.root = Structured.of(tensor.op)
            self.accumulators = self.accumulators or [
                self.build.allocate(self._shape(tensor, dims, reader), view.element) for view in self.root.outputs
            ]
        if tensor.op is not self.root.op:
            raise tensor.op.error("a function with more than one reduction is not compiled")
        number = tensor.op.results.index(tensor)
        loops = dict(zip(self.root.outputs[number].loops, self._permutation(dims, reader)))
        if self.root_loops not in ({}, loops):
            raise reader.error("reading a reduction's results in two different orders is not compiled")
        self.root_loops = loops
        return self.accumulators[number]

    def _permutation(self, dims: Dims, reader: Op) -> list[int]:
        if set(dims) != set(self.loops):
            raise reader.error("broadcasting or slicing the result of a reduction is not compiled")
        return [dim for dim in dims if dim is not None]

    def _shape(self, tensor: Value, dims: Dims, reader: Op) -> list[int]:
        sizes = dict(zip(self._permutation(dims, reader), View(tensor, dims).shape))
        return [sizes[dim] or 0 for dim in self.loops]

    def _emit_root(self, root: Structured) -> None:
        loops = self.root_loops | {dim: len(self.loops) + place for place, dim in enumerate(root.reductions)}
        first = _Body(self)
        starts = [first.element(view.value, _renumber(view.dims, loops), root.op) for view in root.outputs]
        first.emit(self.accumulators, starts, root.op.line)
        body = _Body(self)
        carried = [Value(view.element) for view in root.outputs]
        yielded = body.inline(root, loops, dict(zip(root.op.body.arguments[len(root.inputs) :], carried)))
        indexed = {dim for view in body.inputs for dim in view.loops}
        if any(loops[dim] not in indexed for dim in root.reductions):
            raise root.op.error(
                "a reduction along a loop that indexes none of the function's arguments is not compiled"
            )
        body.emit(self.accumulators, yielded, root.op.line, carried, len(loops))

    def buffer(self, tensor: Value) -> Value:
        """An argument, or an argument's bytes seen as another type."""
        op = tensor.op
        if op and tensor not in self.buffers:
            source = op.operands[0]
            shape = [size or 0 for size in View(source, ()).shape]
            bits = math.prod(size or 0 for size in View(tensor, ()).shape) * width_of(tensor.type)
            if source.op or element_of(source.type) != I8 or not shape or bits != 8 * math.prod(shape):
                raise op.error("only an i8 argument can be bitcast, and only to a tensor of as many bits")
            flat = self.buffers[source]
            if len(shape) > 1:
                axes = (tuple(range(len(shape))),)
                flat = self.build.value(
                    "memref.collapse_shape", [flat], MemRefType((bits // 8,), I8), reassociation=axes
                )
            self.buffers[tensor] = self.build.value(
                "memref.view", [flat, self.build.index(0)], _buffer_type(tensor.type)
            )
        return self.buffers[tensor]


def _reduces(op: Op) -> bool:
    return op.name in structured.NAMES and bool(Structured.of(op).reductions)


def _renumber(dims: Dims, loops: Mapping[int, int | None]) -> Dims:
    return tuple(None if dim is None else loops[dim] for dim in dims)


class _Body:
    """The body of one fused operation, built by asking for the elements of tensors."""

    def __init__(self, fusion: _Fusion, *, reads_root: bool = False) -> None:
        self.fusion = fusion
        self.reads_root = reads_root
        self.build = fusion.build.into([])
        self.inputs: dict[View, Value] = {}
        self.known: dict[tuple[Value, Dims], Value] = {}

    def element(self, value: Value, dims: Dims, reader: Op) -> Value:
        """The element of a tensor at the current trip of `dims`; or a scalar from outside the linalg operations."""
        if (value, dims) not in self.known:
            self.known[value, dims] = self._compute(value, dims, reader)
        return self.known[value, dims]

    def _compute(self, value: Value, dims: Dims, reader: Op) -> Value:
        op = value.op
        if op is None or op.name in _BITCASTS:
            buffer = self.fusion.buffer(value)
            return self._input(buffer, dims) if isinstance(value.type, TensorType) else buffer
        if op.name == "tensor.empty":
            raise reader.error(f"it reads {value.name}, a tensor.empty that nothing has filled")
        if not isinstance(value.type, TensorType):
            operands = [self.element(operand, (), op) for operand in op.operands]
            return self._copy(op, operands)[op.results.index(value)]
        if op.name == "arith.constant":
            dense = constant_of(value)
            if not isinstance(dense, Dense) or len(set(map(repr, dense.elements))) != 1:
                raise op.error("a constant tensor whose elements differ is not compiled: pass it as an argument")
            return self.build.constant(dense.elements[0], value.type.element)
        if _reduces(op):
            if not self.reads_root:
                raise op.error("a function with more than one reduction is not compiled")
            return self._input(self.fusion.accumulator(value, dims, reader), self.fusion.loops)
        producer, number = Structured.of(op), op.results.index(value)
        return self.inline(producer, dict(zip(producer.outputs[number].loops, dims)), {})[number]

    def _input(self, buffer: Value, dims: Dims) -> Value:
        return self.inputs.setdefault(View(buffer, dims), Value(element_of(buffer.type)))

    def inline(self, source: Structured, loops: Mapping[int, int | None], local: dict[Value, Value]) -> list[Value]:
        """Copies the body of `source`, whose loops are ours by `loops`, and gives what it yields."""
        for op in source.op.body.ops:
            for operand in op.operands:
                if operand not in local:
                    view = source.view_of(operand) or View(operand, ())
                    local[operand] = self.element(view.value, _renumber(view.dims, loops), source.op)
            if op.name == "linalg.index":
                if op.attributes["dim"] not in loops:
                    raise op.error(f"there is no loop {op.attributes['dim']}")
                dim = loops[op.attributes["dim"]]
                local[op.result] = self.build.index(0) if dim is None else self.build.value(op.name, [], INDEX, dim=dim)
            elif op.name != "linalg.yield":
                local.update(zip(op.results, self._copy(op, [local[operand] for operand in op.operands])))
        return [local[value] for value in source.yielded]

    def _copy(self, op: Op, operands: list[Value]) -> list[Value]:
        if op.name == "arith.constant":
            return [self.build.attribute(op.attributes["value"], op.result.type)]
        if len(self.build.ops) > MAX_FUSED_OPS:
            raise InputError(f"fusing this function takes more than {MAX_FUSED_OPS} operations", op.line)
        build = self.build.into(self.build.ops, op.line)
        return build.op(op.name, operands, [result.type for result in op.results], **op.attributes).results

    def emit(
        self, buffers: list[Value], yielded: list[Value], line: int, carried: Sequence[Value] = (), rank: int = 0
    ) -> None:
        outputs = [View(buffer, self.fusion.loops) for buffer in buffers]
        self.build.op("linalg.yield", yielded)
        arguments = [*self.inputs.values(), *(carried or [Value(view.element) for view in outputs])]
        build = self.fusion.build.into(self.fusion.build.ops, line)
        generic(build, list(self.inputs), outputs, rank or len(self.fusion.loops), Block(arguments, self.build.ops))
