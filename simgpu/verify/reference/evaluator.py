"""Walks a block, giving each operation the meaning that is registered for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from simgpu.errors import InputError
from simgpu.ir.core import Block, Op, Value
from simgpu.verify.reference.assumptions import broken_assumptions
from simgpu.verify.reference.intervals import Interval
from simgpu.verify.reference.tolerance import Tolerance

MEANINGS: dict[str, Callable[..., Any]] = {}
MAX_ELEMENTS = 1 << 31  # of one tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])


def meaning(*names: str) -> Callable[[_Function], _Function]:
    """Registers `function(evaluator, op, *operands)`, which returns an interval or a list of them."""

    def register(function: _Function) -> _Function:
        MEANINGS.update(dict.fromkeys(names, function))
        return function

    return register


@dataclass
class Evaluator:
    tolerance: Tolerance
    functions: dict[str, Op] = field(default_factory=dict)
    values: dict[Value, Any] = field(default_factory=dict)
    indices: Sequence[Any] = ()  # of the loops of the linalg operation being evaluated
    constants: Sequence[int] = ()  # a dispatch's push constants
    approximates: bool = False  # a function such as exp was evaluated
    reorders: bool = False  # known terms were added, and the order matters
    undefined: bool = False  # an operation gave poison

    def call(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        """What the block yields."""
        self.values.update(zip(block.arguments, arguments, strict=True))
        self.run(block.ops[:-1])
        return [self.values[operand] for operand in block.ops[-1].operands]

    def run(self, ops: Iterable[Op]) -> None:
        for op in ops:
            if op.name not in MEANINGS:
                raise op.error("the NumPy reference does not evaluate it")
            try:
                operands = [self.values[operand] for operand in op.operands]
                results = MEANINGS[op.name](self, op, *operands)
                if op.name.startswith(("arith.", "math.")) and isinstance(results, Interval):
                    for poison in broken_assumptions(op, operands, results):
                        self.undefined |= bool(poison.any())
                        results = results.unless(poison, op.result.type)
                self.values.update(zip(op.results, results if isinstance(results, list) else [results], strict=True))
            except Exception as error:
                raise op.blame(error) from None

    def mixed(self, op: Op, static: str, dynamic: list[Value]) -> list[int]:
        return [int(self.values[entry] if isinstance(entry, Value) else entry) for entry in op.mixed(static, dynamic)]


def shape_with(shape: Sequence[int | None], dynamic: Iterable[Interval | int]) -> tuple[int, ...]:
    """A type's shape, with its dynamic sizes filled in."""
    sizes, total = list(dynamic)[::-1], 1
    filled = tuple(int(sizes.pop()) if size is None else size for size in shape)
    for size in filled:
        total *= size
    if total > MAX_ELEMENTS or min(filled, default=0) < 0:
        raise InputError(f"the NumPy reference takes tensors of up to {MAX_ELEMENTS} elements, not {filled}")
    return filled
