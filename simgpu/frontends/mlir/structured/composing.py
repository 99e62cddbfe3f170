"""Writes the `linalg.generic`s that a composite operation stands for."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from simgpu.frontends.mlir.structured import tiles
from simgpu.frontends.mlir.structured.nests import Nest
from simgpu.frontends.mlir.tensors import storage
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir import core as ir
from simgpu.ir.affine import Dim
from simgpu.ir.attributes import Attribute, Float
from simgpu.ir.core import Block, Op
from simgpu.program.ssa import Value
from simgpu.program.types import F32, Type, width_of


class Operand(NamedTuple):
    datum: View | Value
    loops: Sequence[int] = ()  # that index it


class Body:
    """The scalar operations of one generic."""

    def __init__(self, line: int) -> None:
        self.ops: list[Op] = []
        self.line = line

    def __call__(self, name: str, *operands: ir.Value, type: Type | None = None, **attributes: Attribute) -> ir.Value:
        self.ops.append(Op(name, list(operands), [ir.Value(type or operands[-1].type)], attributes, line=self.line))
        return self.ops[-1].result

    def constant(self, number: float, type: Type) -> ir.Value:
        return self("arith.constant", type=type, value=Float(number, type))

    def convert(self, value: ir.Value, type: Type) -> ir.Value:
        """Between float types."""
        if value.type != type and width_of(value.type) == width_of(type):
            value = self.convert(value, F32)
        if value.type == type:
            return value
        return self("arith.extf" if width_of(value.type) < width_of(type) else "arith.truncf", value, type=type)

    def inline(self, block: Block, *arguments: ir.Value) -> list[ir.Value]:
        """What one of the user's regions yields."""
        renamed = dict(zip(block.arguments, arguments, strict=True))
        for op in block.ops[:-1]:
            if op.regions:
                raise op.error("control flow is not modelled in this region")
            operands, results = [renamed.get(x, x) for x in op.operands], [ir.Value(x.type, x.name) for x in op.results]
            self.ops.append(Op(op.name, operands, results, op.attributes, line=op.line))
            renamed.update(zip(op.results, results))
        return [renamed.get(value, value) for value in block.ops[-1].operands]


def generic(
    build: Translator, sizes: Sequence[Value], *operands: Operand, body: Callable[..., ir.Value | list[ir.Value]]
) -> None:
    """`body(builder, *elements)` gives the last operands' elements. Loops that no operand uses are left out."""
    builder = Body(build.op.line)
    arguments = [ir.Value(operand.datum.element) for operand in operands]
    yielded = body(builder, *arguments)
    end = Op("linalg.yield", yielded if isinstance(yielded, list) else [yielded], line=builder.line)
    used = {loop for operand in operands for loop in operand.loops}
    trips = [size if loop in used else build[1] for loop, size in enumerate(sizes)]
    maps = [[Dim(loop) for loop in operand.loops] for operand in operands]
    Nest(build, Block(arguments, [*builder.ops, end]), [operand.datum for operand in operands], maps, trips).translate()


def new_operand(
    build: Translator, sizes: Sequence[Value], loops: Sequence[int], element: Type, initial: float | None = None
) -> Operand:
    view = storage.new(build, element, [sizes[loop] for loop in loops])
    if initial is not None:
        tiles.fill(build, view, build.constant(initial, element))
    return Operand(view, loops)


def accumulating(name: str) -> Callable[..., ir.Value]:
    return lambda do, value, total: do(name, do.convert(value, total.type), total)
