"""IREE's sorts and searches. Where a comparator leaves some elements' order open, each place may hold any."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array
from simgpu.verify.reference.evaluator import Evaluator, meaning
from simgpu.verify.reference.integers import wrapped
from simgpu.verify.reference.intervals import Interval, chosen, jointly, zeros
from simgpu.verify.reference.shapes import same_shape

Lines = Sequence[Interval]  # an operation's operands, with its dimension last


@dataclass
class Comparator:
    """A region that takes a pair for each of the first operands, and says whether the one comes before the other."""

    evaluator: Evaluator
    op: Op
    by_index: bool = False  # of two that are equal, the one whose last operand is lower comes first

    def __post_init__(self) -> None:
        arguments, seen = self.op.body.arguments, self.evaluator.seen
        used = {operand for inner in self.op.walk() for operand in inner.operands}
        self.count = len(arguments) // 2
        self.keys = [at for at in range(self.count) if used.intersection(arguments[2 * at : 2 * at + 2])]
        seen.ranks = True

    def _holds(self, a: Lines, b: Lines) -> Interval:
        (holds,) = self.evaluator.call(self.op.body, [each for pair in zip(a[: self.count], b) for each in pair])
        return holds.map(lambda end: np.broadcast_to(end, a[0].shape))

    def order(self, a: Lines, b: Lines) -> tuple[Array, Array]:
        """Where `a` surely comes before `b`, and where surely after. A region may say yes or no of equals."""
        forward, backward = self._holds(a, b), self._holds(b, a)
        before, after = (forward.high != 0) & (backward.low == 0), (backward.high != 0) & (forward.low == 0)
        if not self.by_index:
            return before, after
        equal = (forward.low == 0) & (backward.low == 0)
        return before | equal & (a[-1].high < b[-1].low), after | equal & (b[-1].high < a[-1].low)

    def unordered(self, lines: Lines) -> Array:
        """The lines that may have a NaN among their keys, where no order of comparisons agrees with another."""
        doubts = [(lines[at].low != lines[at].low) | lines[at].unbounded for at in self.keys]
        return np.asarray(np.logical_or.reduce([np.zeros(lines[0].shape, bool), *doubts]).any(-1, keepdims=True))


def _lines(op: Op, operands: Sequence[Interval]) -> list[Interval]:
    return [each.wide().map(lambda end: np.moveaxis(end, op.attributes["dimension"], -1)) for each in operands]


def _results(op: Op, lines: Lines) -> list[Interval]:
    return [each.map(lambda end: np.moveaxis(end, -1, op.attributes["dimension"])) for each in lines]


def _part(lines: Lines, where: Any) -> list[Interval]:
    return [each.map(lambda end: end[..., where]) for each in lines]


def _picked(lines: Lines, order: Array) -> list[Interval]:
    return [each.map(lambda end: np.take_along_axis(end, order, -1)) for each in lines]


def _network(length: int) -> Iterator[tuple[Array, Array]]:
    """Batcher's odd-even merge sort: the places that are compared in each round."""
    for merged in (2**power for power in range((length - 1).bit_length())):
        for distance in (merged >> shift for shift in range(merged.bit_length())):
            places = np.arange(distance % merged, length - distance)
            is_left = (places - distance % merged) % (2 * distance) < distance
            places = places[is_left & (places // (2 * merged) == (places + distance) // (2 * merged))]
            yield places, places + distance


def _sorted(comparator: Comparator, lines: Lines) -> tuple[Array, list[Interval]]:
    """One order that the lines may be put in, and what each place may then hold."""
    length = lines[0].shape[-1]
    comparator.evaluator.seen.terms = max(comparator.evaluator.seen.terms, length)
    order = np.broadcast_to(np.arange(length), lines[0].shape).copy()
    if not order.size:
        return order, list(lines)
    points = [Interval.point(each.low) for each in lines]
    for left, right in _network(length):
        first, second = order[..., left], order[..., right]
        _, swaps = comparator.order(_picked(points, first), _picked(points, second))
        order[..., left], order[..., right] = np.where(swaps, second, first), np.where(swaps, first, second)
    lines = _picked(lines, order)
    return order, _mingled(comparator.evaluator, lines, _cuts(comparator, lines))


def _cuts(comparator: Comparator, lines: Lines) -> Array:
    """For each two neighbours in sorted lines: whether all up to the one surely come before all from the other on."""
    left, right = slice(-1), slice(1, None)
    cuts, _ = comparator.order(_part(lines, left), _part(lines, right))
    keys = [lines[at] for at in (*comparator.keys, *[-1] * comparator.by_index)]
    if not all(key.is_point for key in keys):  # then an element may pass more than its neighbour
        so_far, rest = _hulls_so_far(lines), _part(_hulls_so_far(_part(lines, np.s_[::-1])), np.s_[::-1])
        is_exact = np.logical_and.reduce([key.low == key.high for key in keys])
        cuts = cuts & is_exact.all(-1, keepdims=True) | comparator.order(_part(so_far, left), _part(rest, right))[0]
    return np.asarray(cuts & ~comparator.unordered(lines))


def _hulls_so_far(lines: Lines) -> list[Interval]:
    return [Interval.between(np.fmin.accumulate(each.low, -1), np.maximum.accumulate(each.high, -1)) for each in lines]


def _mingled(evaluator: Evaluator, lines: Lines, cuts: Array) -> list[Interval]:
    """Each element may be any of those that no cut parts it from."""
    if cuts.all():
        return list(lines)
    shape = lines[0].shape
    begins = np.concatenate([np.ones((*shape[:-1], 1), bool), cuts], -1).ravel()
    starts, runs = np.flatnonzero(begins), np.cumsum(begins).reshape(shape) - 1
    is_alone = Interval.point(np.diff(starts, append=begins.size)[runs] == 1)

    def hull(each: Interval) -> Interval:
        low, high = np.fmin.reduceat(each.low.ravel(), starts), np.maximum.reduceat(each.high.ravel(), starts)
        return evaluator.unsigned_zeros(Interval.between(low[runs], high[runs]))

    return [chosen(is_alone, each, hull(each)) for each in lines]


def _positions(values: Interval, like: Op, base: int = 0) -> Interval:
    """Along the lines, in the type of an operation's last result."""
    positions = np.broadcast_to(base + np.arange(values.shape[-1]), values.shape)
    return wrapped(Interval.point(positions), like.results[-1].type)


def _empty_results(op: Op, outputs: Sequence[Interval]) -> list[Interval]:
    return [zeros(value.type, output.shape) for value, output in zip(op.results, outputs)]


@meaning("iree_linalg_ext.sort")
def _sort(evaluator: Evaluator, op: Op, *operands: Interval) -> list[Interval]:
    for operand in operands:
        same_shape(operand.shape, operands[0].shape)
    inputs, is_stable = operands[: len(operands) // 2], bool(op.attributes.get("is_stable"))
    if evaluator.sizes_only:
        return _empty_results(op, inputs)
    lines = _lines(op, inputs)
    lines += [Interval.point(np.indices(lines[0].shape)[-1])] * is_stable
    return _results(op, _sorted(Comparator(evaluator, op, is_stable), lines)[1][: len(inputs)])


@meaning("iree_linalg_ext.topk", "iree_linalg_ext.topk_v2")
def _top_k(evaluator: Evaluator, op: Op, *operands: Interval) -> list[Interval]:
    """What the outputs start with takes part too. Only the first version says which of two equals is taken."""
    inputs, outputs = _lines(op, operands[: -len(op.results)]), _lines(op, operands[-len(op.results) :])
    for each in (*inputs, *outputs):
        same_shape(each.shape[:-1], inputs[0].shape[:-1])
    if evaluator.sizes_only:
        return _empty_results(op, operands[-len(op.results) :])
    is_first_version, (*batch, count) = op.name.endswith("topk"), outputs[0].shape
    inputs += [_positions(inputs[0], op)] * (len(outputs) - len(inputs))
    joined = [jointly(lambda *ends: np.concatenate(ends, -1), *pair) for pair in zip(outputs, inputs)]
    order, lines = _sorted(Comparator(evaluator, op, is_first_version), joined)
    if is_first_version:
        return _results(op, _picked(lines, _sunk(order, count)))
    cuts = np.full((*batch, max(count - 1, 0)), "is_sorted" in op.attributes)
    return _results(op, _mingled(evaluator, _part(lines, slice(count)), cuts))


def _sunk(order: Array, count: int) -> Array:
    """Each input sinks through the outputs, so each gets the best that is left of the inputs and the outputs so far."""
    order, taken = order[..., : 2 * count].copy(), np.zeros((*order.shape[:-1], count), int)
    is_left = np.ones(order.shape, bool)
    for place in range(count):
        taken[..., place] = (is_left & ((order <= place) | (order >= count))).argmax(-1)
        np.put_along_axis(is_left, taken[..., place, None], False, -1)
    return taken


@meaning("iree_linalg_ext.arg_compare")
def _arg_compare(evaluator: Evaluator, op: Op, *operands: Interval) -> list[Interval]:
    """A tournament. Of two equals, a loop keeps the earlier and a GPU's lanes the lower index, so both are allowed."""
    values, indices, best, where, base = ([evaluator.values[value] for value in group] for group in op.segments())
    inputs, outputs = _lines(op, values + indices), best + where
    for output in outputs:
        same_shape(output.shape, inputs[0].shape[:-1])
    if evaluator.sizes_only:
        return _empty_results(op, outputs)
    inputs += [] if indices else [_positions(inputs[0], op, *map(int, base))]
    lines = [
        jointly(lambda first, rest: np.concatenate([first[..., None], rest], -1), output.wide(), each)
        for output, each in zip(outputs, inputs)
    ]
    comparator = Comparator(evaluator, op, by_index=True)
    evaluator.seen.terms = max(evaluator.seen.terms, lines[0].shape[-1])
    unordered = comparator.unordered(lines)
    while (length := lines[0].shape[-1]) > 1:
        left, right = _part(lines, slice(0, length - 1, 2)), _part(lines, slice(1, length, 2))
        stays, _ = comparator.order(left, right)
        _, yields = Comparator(evaluator, op).order(left, right)
        winners = [chosen(Interval.between(-1 * ~yields, -1 * stays), *pair) for pair in zip(left, right)]
        odd = _part(lines, slice(length - length % 2, None))
        lines = [jointly(lambda *ends: np.concatenate(ends, -1), *pair) for pair in zip(winners, odd)]
    return _part([each.unless(unordered, value.type) for each, value in zip(lines, op.results)], 0)
