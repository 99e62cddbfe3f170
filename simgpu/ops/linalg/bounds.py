"""The most that a dynamic size can be, so that tiles and buffers can be sized while decoding."""

from collections.abc import Sequence
from math import inf, isinf
from typing import TypeAlias

from simgpu.engine.decoder import Code
from simgpu.engine.values import Register
from simgpu.ir.affine import Binary, Dim, Expr, Sym
from simgpu.ir.core import Value
from simgpu.ops.indices import signed

Range: TypeAlias = tuple[float, float]  # both ends included

_ANY: Range = (-inf, inf)
_OPERATORS = {
    "arith.addi": "+", "arith.subi": "-", "arith.muli": "*",
    "arith.minsi": "min", "arith.minui": "min", "arith.maxsi": "max", "arith.maxui": "max",
    "arith.divsi": "floordiv", "arith.divui": "floordiv", "arith.floordivsi": "floordiv",
    "arith.ceildivsi": "ceildiv", "arith.ceildivui": "ceildiv", "arith.remsi": "mod", "arith.remui": "mod",
}  # fmt: skip


def largest(code: Code, size: Register) -> int | None:
    """None if nothing bounds it."""
    most = _of_register(code, size)[1]
    return None if isinf(most) else max(int(most), 0)


def limit(code: Code, index: Register, most: int | None) -> None:
    """Records that an index lies between 0 and `most`, in any kernel that is right."""
    if index.known is None and most is not None:
        least, known = _of_register(code, index)
        _ranges(code)[index] = (max(least, 0), min(known, most))


def _ranges(code: Code) -> dict[Register, Range]:
    return code.memo.setdefault(largest, {})


def _of_register(code: Code, index: Register) -> Range:
    if index.known is not None:
        values = signed(index.known) if index.known.itemsize == 8 else index.known
        return int(values.min()), int(values.max())
    ranges = _ranges(code)
    if index not in ranges:
        ranges[index] = _ANY
        op = index.step.op if index.step else None
        if op and len(op.results) == 1 and op is not code.op and code.get(op.result) is index:
            ranges[index] = _of_result(code, op.result)
    return ranges[index]


def _of_result(code: Code, value: Value) -> Range:
    op = value.op
    assert op is not None
    if op.name in ("affine.apply", "affine.min", "affine.max"):
        operands, map = [_of_register(code, each) for each in code.each(op.operands)], op.attributes["map"]
        lows, highs = zip(*(_of_expression(result, operands, map.dims) for result in map.results))
        pick = max if op.name == "affine.max" else min
        return pick(lows), pick(highs)
    if op.name in _OPERATORS:
        return _combine(_OPERATORS[op.name], *(_of_register(code, each) for each in code.each(op.operands)))
    if op.name == "arith.select":
        lows, highs = zip(*(_of_register(code, each) for each in code.each(op.operands[1:])))
        return min(lows), max(highs)
    return _ANY


def _of_expression(expression: Expr, operands: Sequence[Range], dims: int) -> Range:
    match expression:
        case Dim(position):
            return operands[position]
        case Sym(position):
            return operands[dims + position]
        case Binary(operator, left, right):
            return _combine(operator, _of_expression(left, operands, dims), _of_expression(right, operands, dims))
    return expression, expression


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
