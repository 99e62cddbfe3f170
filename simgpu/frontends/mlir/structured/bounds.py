"""The most that a dynamic size can be, so that tiles and buffers can be sized while translating."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf, isinf
from typing import TypeAlias

from simgpu.frontends.mlir.translator import Translator
from simgpu.ir import core as ir
from simgpu.ir.affine import Dim, Expr, Sym, fold, substitute
from simgpu.program.indices import signed
from simgpu.program.ssa import Value

Range: TypeAlias = tuple[float, float]  # both ends included
_ANY: Range = (-inf, inf)
_OPERATORS = {
    "arith.addi": "+", "arith.subi": "-", "arith.muli": "*",
    "arith.minsi": "min", "arith.minui": "min", "arith.maxsi": "max", "arith.maxui": "max",
    "arith.divsi": "floordiv", "arith.divui": "floordiv", "arith.floordivsi": "floordiv",
    "arith.ceildivsi": "ceildiv", "arith.ceildivui": "ceildiv", "arith.remsi": "mod", "arith.remui": "mod",
}  # fmt: skip


@dataclass
class _Ranges:
    ranges: dict[Value, Range] = field(default_factory=dict)


def largest(build: Translator, size: Value) -> int | None:
    """None if nothing bounds it."""
    most = _of_value(build, size)[1]
    return None if isinf(most) else max(int(most), 0)


def limit(build: Translator, index: Value, most: int | None) -> None:
    """Records that an index lies between 0 and `most`, in any kernel that is right."""
    if index.constant is None and most is not None:
        least, so_far = _of_value(build, index)
        _ranges(build)[index] = (max(least, 0), min(so_far, most))


def _ranges(build: Translator) -> dict[Value, Range]:
    return build.state(_Ranges).ranges


def _of_value(build: Translator, index: Value) -> Range:
    build.fix(index)
    if index.constant is not None:
        values = signed(index.constant) if index.constant.itemsize == 8 else index.constant
        return int(values.min()), int(values.max())
    ranges = _ranges(build)
    if index not in ranges:
        ranges[index] = _ANY
        op = build.op_at(index.step.location) if index.step else None
        if op and len(op.results) == 1 and op is not build.op and build.get(op.result) is index:
            ranges[index] = _of_result(build, op.result)
    return ranges[index]


def _of_result(build: Translator, value: ir.Value) -> Range:
    op = value.op
    assert op is not None
    if op.name in ("affine.apply", "affine.min", "affine.max"):
        operands, map = [_of_value(build, each) for each in build.each(op.operands)], op.attributes["map"]
        lows, highs = zip(*(_of_expression(result, operands, map.dims) for result in map.results))
        pick = max if op.name == "affine.max" else min
        return pick(lows), pick(highs)
    if op.name in _OPERATORS:
        return _combine(_OPERATORS[op.name], *(_of_value(build, each) for each in build.each(op.operands)))
    if op.name == "arith.select":
        lows, highs = zip(*(_of_value(build, each) for each in build.each(op.operands[1:])))
        return min(lows), max(highs)
    return _ANY


def _of_expression(expression: Expr, operands: Sequence[Range], dims: int) -> Range:
    def leaf(each: int | Dim | Sym) -> Range:
        found = substitute(each, operands[:dims], operands[dims:])
        return (found, found) if isinstance(found, int) else found

    return fold(expression, leaf, _combine)


def _combine(operator: str, left: Range, right: Range) -> Range:
    match operator:
        case "+":
            return left[0] + right[0], left[1] + right[1]
        case "-":
            return left[0] - right[1], left[1] - right[0]
        case "*":
            corners = [a * b if a and b else 0 for a in left for b in right]
            return min(corners), max(corners)
        case "min":
            return min(left[0], right[0]), min(left[1], right[1])
        case "max":
            return max(left[0], right[0]), max(left[1], right[1])
        case "mod" if right[0] > 0:
            return 0, right[1] - 1
        case "floordiv" | "ceildiv" if right[0] == right[1] > 0:
            bias = right[0] - 1 if operator == "ceildiv" else 0
            low, high = (end if isinf(end) else (end + bias) // right[0] for end in left)
            return low, high
    return _ANY
