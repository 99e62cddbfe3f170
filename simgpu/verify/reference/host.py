"""What a whole program has around its tensors: fences, globals, and statements about sizes."""

import re
from typing import Any

from simgpu.ir.core import Op
from simgpu.verify.reference.evaluator import Evaluator, meaning
from simgpu.verify.reference.floats import literal
from simgpu.verify.reference.intervals import Interval
from simgpu.verify.reference.shapes import Misfit, SizeError


@meaning("hal.tensor.barrier", "util.optimization_barrier")
def _same_values(_: Evaluator, op: Op, *values: Any) -> list[Any]:
    return list(values[: len(op.results)])


@meaning("util.global.load")
def _load_global(evaluator: Evaluator, op: Op) -> Any:
    """What the program's first call sees."""
    name = op.attributes["global"].name
    if name not in evaluator.globals:
        definition = evaluator.symbols.get(name)
        if definition and definition.name == "util.initializer":
            evaluator.call(definition.body, ())
        elif definition and "initial_value" in definition.attributes:
            evaluator.globals[name] = literal(definition.attributes["initial_value"], op.result.type)
    if name not in evaluator.globals:
        raise op.error(f"the value of @{name} is not in the file")
    return evaluator.globals[name]


@meaning("util.global.store")
def _store_global(evaluator: Evaluator, op: Op, value: Any) -> list[Any]:
    evaluator.globals[op.attributes["global"].name] = value
    return []


@meaning("cf.assert")
def _assert(evaluator: Evaluator, op: Op, condition: Interval) -> list[Any]:
    """PyTorch's exports assert that sizes agree, and that indices lie within their tensors."""
    if (condition.high == 0).any():
        test = op.operands[0].op
        sides = [evaluator.values[value] for value in test.operands] if test and test.name == "arith.cmpi" else []
        misfits = [Misfit(*map(int, sides))] if sides and not condition.shape else []
        raise SizeError(f"it fails on these inputs: {op.attributes.get('msg')}", misfits)
    return []


@meaning("util.assume.int")
def _assume(evaluator: Evaluator, op: Op, *values: Interval) -> list[Interval]:
    """Made-up sizes keep to what the first caller is known to pass."""
    misfits = []
    for number, value in enumerate(values) if evaluator.sizes_only else ():
        assumption = assumptions(op, number)[0]
        if not value.shape and (size := int(value.low)) >= 0 and (wanted := allowed(assumption, size)) != size:
            misfits.append(Misfit(size, wanted, assumption.get("udiv") or 1))
    if misfits:
        raise SizeError(f"{misfits[0].size} is not among the values that it assumes", misfits)
    return list(values)


def assumptions(op: Op, number: int) -> list[dict[str, int]]:
    """What `util.assume.int` assumes of an operand: umin, umax and udiv, for each caller."""
    rows = op.attributes["assumptions"][number]
    return [{name: int(value) for name, value in re.findall(r"(\w+) = (\d+)", str(row))} for row in rows] or [{}]


def allowed(assumption: dict[str, int], wanted: int) -> int:
    """The value nearest to `wanted` that keeps an assumption."""
    step = assumption.get("udiv") or 1
    least, most = -(-assumption.get("umin", 0) // step), assumption.get("umax", 2**63) // step
    return min(max(-(-wanted // step), least), most) * step
