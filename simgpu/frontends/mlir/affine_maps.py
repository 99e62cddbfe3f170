"""Affine expressions as index arithmetic."""

from collections.abc import Callable
from typing import Any, TypeAlias

from simgpu.ir.affine import Expr, fold
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.indices import Index
from simgpu.program.opcodes import Opcode
from simgpu.program.poison import Flag
from simgpu.program.ssa import Value

_Terms: TypeAlias = list[tuple[Index, ...]]  # a sum of products, which is kept open so that its constants can meet
_DIVISIONS = {"mod": Opcode.FLOOR_MOD, "floordiv": Opcode.FLOOR_DIV, "ceildiv": Opcode.CEIL_SDIV}


def index_of(build: Builder, expr: Expr, leaf: Callable[[Any], Index]) -> Value:
    """`leaf` says what each number, dimension and symbol stands for."""

    def binary(operator: str, left: _Terms, right: _Terms) -> _Terms:
        if operator == "+":
            return left + right
        second = indices.linear(build, *right)
        if operator == "*":
            return [(*term, second) for term in left]
        return [(indices.combine(build, _DIVISIONS[operator], indices.linear(build, *left), second, Flag.IN_RANGE),)]

    def term(each: Any) -> _Terms:
        return [(leaf(each),)]

    return indices.linear(build, *fold(expr, term, binary))
