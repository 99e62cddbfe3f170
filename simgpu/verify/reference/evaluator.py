"""Walks a block, giving each operation the meaning that is registered for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from simgpu.errors import InputError
from simgpu.ir.core import Block, Op, Value
from simgpu.ir.types import TensorType
from simgpu.verify.reference import fast_math
from simgpu.verify.reference.assumptions import broken_assumptions
from simgpu.verify.reference.intervals import Interval, dtype_of
from simgpu.verify.reference.shapes import SizeError, agree, same_shape
from simgpu.verify.reference.tolerance import Tolerance

MAX_CALLS = 100
MEANINGS: dict[str, Callable[..., Any]] = {}
# These fix the sign of a zero. Other arithmetic may be done in another order, or approximately.
_SIGNED = (
    "constant", "addf", "subf", "mulf", "divf", "fma", "negf", "absf", "copysign", "extf", "truncf", "sitofp", "uitofp",
    "bitcast", "select", "maximumf", "minimumf", "floor", "ceil", "trunc", "round", "roundeven",
)  # fmt: skip

_Function = TypeVar("_Function", bound=Callable[..., Any])


def meaning(*names: str) -> Callable[[_Function], _Function]:
    """Registers `function(evaluator, op, *operands)`, which returns an interval or a list of them."""

    def register(function: _Function) -> _Function:
        MEANINGS.update(dict.fromkeys(names, function))
        return function

    return register


@dataclass
class Seen:
    """What an evaluation met, which tells what other inputs are worth trying."""

    approximates: bool = False  # a function such as exp was evaluated
    reorders: bool = False  # known terms were added, and the order matters
    undefined: bool = False  # an operation gave poison
    terms: int = 1  # of the longest reduction, other than a sum of integers
    folds: set[str] = field(default_factory=set)  # the operations of reductions that pick among their terms
    ranks: bool = False  # elements were put in order
    collides: bool = False  # indices repeated in a scatter that promises that they do not
    extents: dict[Op, tuple[int, ...]] = field(default_factory=dict)  # of the axes that a gather or a scatter indexes


@dataclass
class Evaluator:
    tolerance: Tolerance
    symbols: dict[str, Op] = field(default_factory=dict)  # functions, and what gives each global its value
    globals: dict[str, Any] = field(default_factory=dict)
    values: dict[Value, Any] = field(default_factory=dict)
    indices: Sequence[Any] = ()  # of the loops of the linalg operation being evaluated
    constants: Sequence[int] = ()  # a dispatch's push constants
    sizes_only: bool = False  # to see whether sizes fit, nothing costly is computed
    operations: int = 0  # begun so far
    calling: list[str] = field(default_factory=list)
    seen: Seen = field(default_factory=Seen)

    def call(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        """What the block yields."""
        self.values.update(zip(block.arguments, arguments, strict=True))
        self.run(block.ops[:-1])
        return [self.values[operand] for operand in block.ops[-1].operands]

    def call_function(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        function = self.symbols.get(name)
        if not (function and function.regions and len(function.regions[0].blocks) == 1):
            raise InputError(f"the NumPy reference needs @{name} as a function of one block")
        if name in self.calling or len(self.calling) >= MAX_CALLS:
            raise InputError(f"the NumPy reference does not evaluate recursion, or calls more than {MAX_CALLS} deep")
        self.calling.append(name)
        results = self.call(function.body, arguments)
        self.calling.pop()
        return results

    def run(self, ops: Iterable[Op]) -> None:
        for op in ops:
            if op.name not in MEANINGS:
                raise op.error("the NumPy reference does not evaluate it")
            try:
                operands = [self.values[operand] for operand in op.operands]
                self.operations += 1
                is_arithmetic = op.name.startswith(("arith.", "math."))
                results = self._arithmetic(op, operands) if is_arithmetic else MEANINGS[op.name](self, op, *operands)
                for value, result in zip(op.results, results if isinstance(results, list) else [results], strict=True):
                    if isinstance(value.type, TensorType):
                        same_shape(result.shape, value.type.shape)
                        result = self._sampled(result, value.type)
                    self.values[value] = result
            except SizeError as error:
                if not error.line:
                    error.line, error.cause, error.operations = op.line, f"{op.name}: {error.cause}", self.operations
                raise
            except Exception as error:
                raise op.blame(error) from None

    def _sampled(self, result: Interval, type: TensorType) -> Interval:
        if (sample := self.tolerance.sample) is None or result.is_point or result.is_integer:
            return result
        shares = np.random.default_rng([sample, self.operations]).random(result.shape) if sample else 0.5
        return result.at(shares, dtype_of(type))

    def _arithmetic(self, op: Op, operands: list[Interval]) -> list[Interval]:
        tensors = [each for each, value in zip(operands, op.operands) if isinstance(value.type, TensorType)]
        agree(pair for other in tensors[1:] for pair in zip(other.shape, tensors[0].shape))
        if self.tolerance.flushes:
            operands = list(map(fast_math.maybe_flushed, operands))
        results = MEANINGS[op.name](self, op, *operands)
        if isinstance(results, list):  # these compute on integers, and are never poison
            return results
        result: Interval = results
        for poison in broken_assumptions(op, operands):
            self.seen.undefined |= bool(poison.any())
            result = result.unless(poison, op.result.type)
        if self.seen.undefined:  # poison is no value of its type, so nothing that is computed from it has a bound
            for operand, value in zip(operands[:1] if op.name == "arith.select" else operands, op.operands):
                result = result.unless(operand.is_anything(value.type), op.result.type)
        if op.name.partition(".")[2] not in _SIGNED:
            result = self.unsigned_zeros(result)
        return [self.under_flags(op, operands, result)]

    def under_flags(self, op: Op, operands: Sequence[Interval], result: Interval) -> Interval:
        """The result of `op`, or of a reduction by it, less what fast-math flags and flushing leave open."""
        tolerance, own, type = self.tolerance, fast_math.flags_of(op), op.result.type
        self.seen.undefined |= any(mask.any() for mask in fast_math.excluded(own, (*operands, result)))
        flags = tolerance.fast_math | own if tolerance.own_flags else tolerance.fast_math
        if flags and op.name not in ("arith.constant", "arith.select"):
            masks = list(fast_math.excluded(flags, (*operands, result)))
            for value in (*operands, result) if not result.is_integer else ():
                masks += fast_math.extreme(flags, value, dtype_of(type)) if not value.is_integer else ()
            for mask in masks:
                reduced = tuple(axis for axis, size in enumerate(result.shape) if size == 1 and mask.ndim)
                result = result.unless(mask.any(reduced, keepdims=True), type)
            result = self.unsigned_zeros(result) if flags - {"nnan", "ninf"} else result
        return fast_math.maybe_flushed(result) if tolerance.flushes else result

    def unsigned_zeros(self, result: Interval) -> Interval:
        """For a result whose zeros may have either sign. Unless signs are compared, it can stay a point."""
        return result.either_zero() if self.tolerance.signed_zeros else result

    def mixed(self, op: Op, static: str, dynamic: list[Value]) -> list[int]:
        return [int(self.values[entry] if isinstance(entry, Value) else entry) for entry in op.mixed(static, dynamic)]
