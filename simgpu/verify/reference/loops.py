"""Evaluates a nest of loops around a body, a block of iterations at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np

from simgpu.errors import InputError
from simgpu.ir import affine
from simgpu.ir.affine import Dim, Expr
from simgpu.ir.core import Block, Op, Value
from simgpu.numerics.dtypes import Array
from simgpu.program.types import width_of
from simgpu.verify.reference import integers
from simgpu.verify.reference.evaluator import Evaluator
from simgpu.verify.reference.floats import EXTREMES, negative, picked, power_of_two
from simgpu.verify.reference.intervals import Interval, dtype_of, format_of, jointly, widen, wrap, zeros
from simgpu.verify.reference.shapes import agree, reach, same_shape
from simgpu.verify.reference.sums import Factor, integer_dot, sum_of_products

Indexing = Sequence[Expr]  # an index for each axis of an operand

_BLOCK_ELEMENTS = 1 << 20  # of any array that one block needs
_MAX_SEQUENTIAL_STEPS = 1 << 20
_FOLDS: dict[str, Any] = EXTREMES | {f"arith.{name}": integers.SIGNED[name] for name in ("maxsi", "minsi")}
_EXACT_FOLDS = ("arith.andi", "arith.ori", "arith.xori", "arith.muli", "arith.maxui", "arith.minui")
_INTEGER_FOLDS: dict[str, Any] = integers.SIGNED | integers.UNSIGNED
_ADDS = ("arith.addf", "arith.subf", "arith.addi", "math.fma")


def loops_in(expr: Expr) -> set[int]:
    return set(affine.dims_in(expr))


def loop_sizes(operands: Sequence[Interval], maps: Sequence[Indexing]) -> list[int]:
    sizes: dict[int, int] = {}
    axes: list[tuple[Expr, int]] = []
    for operand, indexing in zip(operands, maps, strict=True):
        same_shape(operand.shape, [None] * len(indexing))
        axes += zip(indexing, operand.shape)
    agree((size, sizes.setdefault(expr.position, size)) for expr, size in axes if isinstance(expr, Dim))
    if any(not loops_in(expr) <= sizes.keys() for expr, _ in axes) or max(sizes, default=-1) >= len(sizes):
        raise InputError("no operand gives the size of one of its loops")
    loops = [sizes[loop] for loop in range(len(sizes))]
    if 0 not in loops:
        reach((size, affine.evaluate(expr, [length - 1 for length in loops]) + 1) for expr, size in axes)
    return loops


def grid(box: Sequence[range]) -> tuple[Array, ...]:
    return np.ix_(*(np.arange(side.start, side.stop) for side in box))


def spread(operand: Interval, indexing: Indexing, box: Sequence[range]) -> Interval:
    """The operand's elements in a box of iterations, with an axis for each loop."""
    loops = [expr.position for expr in indexing if isinstance(expr, Dim)]
    if len(set(loops)) < len(indexing):
        indices = grid(box)
        where = tuple(affine.evaluate(expr, indices) + np.zeros((1,) * len(box), int) for expr in indexing)
        if any(((index < 0) | (index >= size)).any() for index, size in zip(where, operand.shape)):
            raise InputError("an index leaves its operand")
        return operand.map(lambda end: end[where])
    window: Any = (*(slice(box[loop].start, box[loop].stop) for loop in loops), ...)
    absent = tuple(loop for loop in range(len(box)) if loop not in loops)
    return operand.map(lambda end: np.expand_dims(end[window].transpose(np.argsort(loops)), absent))


def gather(result: Interval, indexing: Indexing, sizes: Sequence[int]) -> Interval:
    """The inverse of `spread`, for a result."""
    loops = [expr.position for expr in indexing if isinstance(expr, Dim)]
    if len(set(loops)) + list(indexing).count(0) != len(indexing):
        raise InputError("each index of a result must be 0, or a loop that appears once")
    order = loops + [loop for loop in range(len(sizes)) if loop not in loops]
    whole = [size if loop in loops else 1 for loop, size in enumerate(sizes)]
    shape = [sizes[expr.position] if isinstance(expr, Dim) else 1 for expr in indexing]
    return result.map(lambda end: np.broadcast_to(end, whole).transpose(order).reshape(shape))


def in_blocks(
    compute: Callable[[list[range]], list[Interval]], box: list[range], parallel: set[int], arrays: Sequence[set[int]]
) -> list[Interval]:
    """Halves the parallel loops until every array, given as the loops that it varies with, is small."""
    widest = max(arrays, key=lambda loops: prod(len(box[loop]) for loop in loops))
    loop = max(widest & parallel, key=lambda loop: len(box[loop]), default=None)
    if loop is None or len(box[loop]) < 2 or prod(len(box[loop]) for loop in widest) <= _BLOCK_ELEMENTS:
        shape = [len(side) if loop in parallel else 1 for loop, side in enumerate(box)]
        return [result.map(lambda end: np.broadcast_to(end, shape)) for result in compute(box)]
    middle = len(box[loop]) // 2
    halves = [
        in_blocks(compute, [*box[:loop], half, *box[loop + 1 :]], parallel, arrays)
        for half in (box[loop][:middle], box[loop][middle:])
    ]
    return [jointly(lambda *ends: np.concatenate(ends, loop), *pair) for pair in zip(*halves)]


@dataclass
class Nest:
    evaluator: Evaluator
    body: Block
    operands: Sequence[Interval]  # the inputs, then what the results start as
    maps: Sequence[Indexing]

    def __post_init__(self) -> None:
        self.yielded = self.body.ops[-1].operands
        self.inputs = len(self.operands) - len(self.yielded)
        self.sizes = loop_sizes(self.operands, self.maps)
        self.parallel = {loop for expr in self.maps[-1] for loop in loops_in(expr)}
        self.reductions = {loop: size for loop, size in enumerate(self.sizes) if loop not in self.parallel}
        self.accumulators = self.body.arguments[self.inputs :]
        self.carried = set(self.accumulators)
        self.varies = {
            argument: {loop for expr in indexing for loop in loops_in(expr)}
            for argument, indexing in zip(self.body.arguments, self.maps)
        }
        if any(self.varies[accumulator] != self.parallel for accumulator in self.accumulators):
            raise InputError("its results are indexed by different loops")
        for op in self.body.ops[:-1]:
            used = [operand for inner in op.walk() for operand in inner.operands]
            loops = {op.attributes["dim"]} if op.name == "linalg.index" else set()
            self.varies |= dict.fromkeys(op.results, loops.union(*(self.varies.get(value, ()) for value in used)))
            if self.carried.intersection(used):
                self.carried.update(op.results)

    def results(self) -> list[Interval]:
        starts = self.operands[self.inputs :]
        if 0 in self.sizes:
            return list(starts)
        if self.evaluator.sizes_only:
            return [zeros(value.type, start.shape) for value, start in zip(self.yielded, starts)]
        # Products that go straight into a sum are never made one by one.
        combiners = [self._combiner(index) for index in range(len(self.yielded))] if self.reductions else []
        fused = {op for combiner in combiners if combiner for op in self._multiplications(*combiner)}
        self.ops = [op for op in self.body.ops[:-1] if not self.carried.intersection(op.results)]
        if all(combiners):
            self.ops = [op for op in self.ops if op not in fused or self._uses(op.result) > 1]
        self.combiners = combiners
        arrays = [self.varies[value] for value in (*self.body.arguments, *(r for op in self.ops for r in op.results))]
        box = [range(size) for size in self.sizes]
        results = in_blocks(self._block, box, self.parallel, [self.parallel, *arrays])
        return [gather(result, indexing, self.sizes) for result, indexing in zip(results, self.maps[self.inputs :])]

    def _block(self, box: list[range]) -> list[Interval]:
        evaluator = self.evaluator
        elements = [spread(operand, indexing, box) for operand, indexing in zip(self.operands, self.maps)]
        evaluator.indices = grid(box)
        if not self.reductions:
            results = evaluator.call(self.body, elements[: len(self.body.arguments)])
            return [result.narrow(dtype_of(value.type)) for result, value in zip(results, self.yielded)]
        evaluator.values.update(zip(self.body.arguments, elements))
        evaluator.run(self.ops)
        starts = elements[self.inputs :]
        folded = [combiner and self._fold(*combiner, start) for combiner, start in zip(self.combiners, starts)]
        stepped = starts if all(folded) else self._step_by_step(starts)
        return [fold or step for fold, step in zip(folded, stepped)]

    def _uses(self, value: Value) -> int:
        return sum(inner.operands.count(value) for op in self.body.ops for inner in op.walk())

    def _combiner(self, index: int) -> tuple[Op, list[Value]] | None:
        """The operation that folds terms into a result in any order, and its other operands."""
        op, accumulator = self.yielded[index].op, self.accumulators[index]
        if op is None or op.name not in (*_ADDS, *_FOLDS, *_EXACT_FOLDS, "arith.mulf"):
            return None
        terms = [operand for operand in op.operands if operand not in self.carried]
        place = {"arith.subf": op.operands[:1], "math.fma": op.operands[2:]}.get(op.name, op.operands)
        return (op, terms) if accumulator in place and len(terms) == len(op.operands) - 1 else None

    def _multiplications(self, combiner: Op, terms: list[Value]) -> list[Op]:
        op = terms[0].op
        is_product = op in self.body.ops and op is not None and op.name in ("arith.mulf", "arith.muli")
        return [op] if op and is_product and combiner.name in _ADDS and len(terms) == 1 else []

    def _term(self, value: Value) -> Interval:
        rank = len(self.sizes)
        return self.evaluator.values[value].map(lambda end: end.reshape(end.shape or (1,) * rank))

    def _factor(self, value: Value) -> Factor:
        if value.op and value.op.name == "arith.scaling_extf":
            values, scale = map(self._term, value.op.operands)
            if (scale := power_of_two(scale)).is_point:
                return Factor(values.narrow(dtype_of(value.op.operands[0].type)), scale.low)
        return Factor(self._term(value))

    def _fold(self, op: Op, terms: list[Value], start: Interval) -> Interval:
        seen, multiplications = self.evaluator.seen, self._multiplications(op, terms)
        if op.name not in ("arith.addi", "arith.xori"):
            seen.terms = max(seen.terms, prod(self.reductions.values()))
        if op.name not in (*_ADDS, "arith.mulf", "arith.muli", "arith.xori"):
            seen.folds.add(op.name)
        terms = multiplications[0].operands if multiplications else terms
        result = self.evaluator.unsigned_zeros(self._folded(op, terms, start))
        for each in op, *multiplications:
            result = self.evaluator.under_flags(each, [*map(self._term, terms), start], result)
        return result

    def _folded(self, op: Op, terms: list[Value], start: Interval) -> Interval:
        type, axes = op.result.type, tuple(self.reductions)
        if op.name in _ADDS and op.name != "arith.addi":
            factors, flip = (
                [self._factor(term) for term in terms],
                negative if op.name == "arith.subf" else Interval.wide,
            )
            return flip(sum_of_products(self.evaluator, factors, flip(start), self.reductions, dtype_of(type)))
        intervals = [self._term(term).wide() for term in terms]
        start = start.wide()
        if op.name in _FOLDS:
            fold, (term,) = _FOLDS[op.name], intervals
            extreme = jointly(lambda terms, first: fold(fold.reduce(terms, axes, keepdims=True), first), term, start)
            return picked(self.evaluator, extreme).unless(term.unbounded.any(axes, keepdims=True) | start.unbounded)
        if op.name == "arith.addi":
            other = intervals[1].low if len(intervals) == 2 else np.ones((1,) * len(self.sizes), np.int64)
            total = integer_dot(intervals[0].low, other, self.reductions) + start.low
        else:
            whole = [self.reductions.get(loop, size) for loop, size in enumerate(intervals[0].shape)]
            term = intervals[0].map(lambda end: np.broadcast_to(end, whole))
            if op.name == "arith.mulf":
                return self._product(term, start, op)
            name, width = op.name.removeprefix("arith."), width_of(type)
            fold = _INTEGER_FOLDS[name]
            first, rest = (integers.unsigned(interval.low, width) for interval in (start, term))
            total = fold(fold.reduce(rest, axes, keepdims=True), first).astype(np.int64)
        doubt = start.low != start.high
        for interval in intervals:
            if not interval.is_point:
                doubt = doubt | (interval.low != interval.high).any(axes, keepdims=True)
        return Interval.point(wrap(total, width_of(type))).unless(doubt, type)

    def _product(self, term: Interval, start: Interval, op: Op) -> Interval:
        """Relative errors add up, unless some order leaves the format's range."""
        axes, dtype = tuple(self.reductions), dtype_of(op.result.type)
        format, sizes = format_of(dtype), np.abs(term.low)
        doubt = np.nan_to_num((term.high - term.low) / sizes).sum(axes, keepdims=True)
        relative = np.expm1(doubt + prod(self.reductions.values()) * 2 * format.unit)
        most, least = (
            bound(sizes, 1).prod(axes, keepdims=True) * bound(np.abs(start.low), 1) for bound in (np.fmax, np.fmin)
        )
        total = Interval.around(*(term.low.prod(axes, keepdims=True) * end for end in start.ends))
        lost = np.where(least < format.normal, format.normal * most, 0)
        return total.blurred(relative, lost).unless(most > format.largest).maybe_rounded(dtype)

    def _step_by_step(self, accumulators: list[Interval]) -> list[Interval]:
        """In the source's own order, as for an arg max. Among NaNs, no order of comparisons agrees with another."""
        if prod(self.reductions.values()) > _MAX_SEQUENTIAL_STEPS:
            raise InputError(f"a reduction with no single combiner may take up to {_MAX_SEQUENTIAL_STEPS} steps")
        values, seen = self.evaluator.values, self.evaluator.seen
        seen.terms = max(seen.terms, prod(self.reductions.values()))
        ops = [op for op in self.body.ops[:-1] if op not in self.ops]
        read = {operand for op in (*ops, self.body.ops[-1]) for inner in op.walk() for operand in inner.operands}
        terms = {value: values[value].map(widen) for value in read - self.carried if self.varies.get(value)}
        for point in product(*map(range, self.reductions.values())):
            at = dict(zip(self.reductions, point))
            for value, term in terms.items():
                window = tuple(
                    slice(at[loop], at[loop] + 1) if loop in at and size > 1 else slice(None)
                    for loop, size in enumerate(term.shape)
                )
                values[value] = term.map(itemgetter(window))
            values.update(zip(self.accumulators, accumulators))
            self.evaluator.run(ops)
            accumulators = [values[value] for value in self.yielded]
        for term in terms.values() if any(op.name == "arith.cmpf" for op in ops) else ():
            unordered = (term.low != term.low).any(tuple(self.reductions), keepdims=True)
            accumulators = [each.unless(unordered, value.type) for each, value in zip(accumulators, self.yielded)]
        return accumulators
