"""Writes generics on tensors, from formulas of their elements."""

from collections.abc import Callable, Sequence

from simgpu.ir.core import Block, Value
from simgpu.ir.types import TensorType
from simgpu.lowering.builder import Builder, Index
from simgpu.lowering.formulas import Term
from simgpu.lowering.indexing import Dims, compose
from simgpu.lowering.structured import View, generic
from simgpu.program.types import Type

Formula = Callable[..., Term]


class Loops:
    """Makes generics that number their loops alike. Each runs along those of the loops that its operands have."""

    def __init__(self, build: Builder, operands: Sequence[View]) -> None:
        self.build = build
        self.sizes = {dim: build.dim(view.value, axis) for view in operands for axis, dim in enumerate(view.dims)}

    def empty(self, dims: Dims, element: Type) -> View:
        return View(empty_tensor(self.build, [self.sizes[dim] for dim in dims], element), dims)

    def filled(self, dims: Dims, element: Type, number: float) -> View:
        return self.map([], self.empty(dims, element), lambda out: out.like(number))

    def map(self, inputs: Sequence[View], output: View, formula: Formula) -> View:
        """`formula` takes an element of each input, and then of the output."""
        views = [*inputs, output]
        loops = {dim: at for at, dim in enumerate(sorted({dim for view in views for dim in view.loops}))}
        *own, out = (View(view.value, compose(view.dims, loops)) for view in views)
        return View(generic_of(self.build, own, out, formula), output.dims)


def empty_tensor(build: Builder, shape: Sequence[Index], element: Type) -> Value:
    type = TensorType(tuple(size if isinstance(size, int) else None for size in shape), element)
    return build.value("tensor.empty", [size for size in shape if isinstance(size, Value)], type)


def generic_of(build: Builder, inputs: Sequence[View], output: View, formula: Formula) -> Value:
    block = Block([Value(view.element) for view in (*inputs, output)])
    inner = build.into(block.ops)
    inner.op("linalg.yield", [formula(*(Term(inner, value) for value in block.arguments)).value])
    return generic(build, inputs, [output], block).result


def inlined(block: Block, *arguments: Term) -> Term:
    """What a block yields. Its operations are moved, not copied."""
    given = {old: new.value for old, new in zip(block.arguments, arguments)}
    for op in block.ops:
        op.operands = [given.get(operand, operand) for operand in op.operands]
    arguments[0].build.ops += block.ops[:-1]
    return Term(arguments[0].build, block.ops[-1].operands[0])
