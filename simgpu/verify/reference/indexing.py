"""IREE's operations that move elements to or from computed places: gather, scatter, map_load and map_store."""

from collections.abc import Sequence
from math import prod

import numpy as np

from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array
from simgpu.verify.reference.evaluator import Evaluator, meaning
from simgpu.verify.reference.floats import magnitude
from simgpu.verify.reference.intervals import Interval, chosen, dtype_of, jointly, zeros
from simgpu.verify.reference.loops import grid
from simgpu.verify.reference.shapes import same_shape
from simgpu.verify.reference.sums import in_any_order, is_sum
from simgpu.verify.reference.tensors import check_bounds, elements_at


def _places(
    evaluator: Evaluator, op: Op, table: Interval, indices: Interval, slices: Interval, masks: Sequence[Interval]
) -> tuple[list[Interval], Interval]:
    """For each element of `slices`: its index along each axis of `table`, and whether it is moved."""
    axes = list(op.attributes["dimension_map"])
    batch = slices.shape[: len(slices.shape) - len(table.shape) + len(axes)]
    same_shape(indices.shape[: len(batch)], batch)
    same_shape(slices.shape[len(batch) :], table.shape[len(axes) :])
    evaluator.seen.extents[op] = tuple(table.shape[axis] for axis in axes)

    def by_batch(values: Interval) -> Interval:
        shape = [*batch, *[1] * (len(slices.shape) - len(batch))]
        return values.map(lambda end: np.broadcast_to(end.reshape(shape), slices.shape))

    inner = grid([range(size) for size in slices.shape])[len(batch) :]
    starts = [np.zeros((), int)] * len(axes)
    places = [Interval.point(np.broadcast_to(index, slices.shape)) for index in (*starts, *inner)]
    rows = indices.wide().map(lambda end: end.reshape(*batch, len(axes)))
    for column, axis in enumerate(axes):
        places[axis] = jointly(np.add, places[axis], by_batch(rows.map(lambda end: end[..., column])))  # noqa: B023
    if not masks:
        return places, Interval.point(np.broadcast_to(-1, slices.shape))
    (mask,) = masks
    same_shape(mask.shape, batch)
    is_known = mask.low == mask.high  # a mask may be stored as bytes, of which the low bit counts
    return places, by_batch(Interval.between(np.where(is_known, -(mask.low & 1), -1), -(mask.low & 1) * is_known))


@meaning("iree_linalg_ext.gather")
def _gather(evaluator: Evaluator, op: Op, table: Interval, indices: Interval, *others: Interval) -> Interval:
    *masks, output = others
    places, wanted = _places(evaluator, op, table, indices, output, masks)
    if evaluator.sizes_only:
        return zeros(op.result.type, output.shape)
    places = [place.map(lambda end: np.where(wanted.low, end, 0)) for place in places]
    return chosen(wanted, elements_at(op, table, places), output)


@meaning("iree_linalg_ext.scatter")
def _scatter(evaluator: Evaluator, op: Op, updates: Interval, indices: Interval, *others: Interval) -> Interval:
    """Updates that meet are made in order, unless the operation promises that none do."""
    *masks, table = others
    places, wanted = _places(evaluator, op, table, indices, updates, masks)
    if evaluator.sizes_only:
        return zeros(op.result.type, table.shape)
    flat, is_sure, doubt = _targets(op, table, places, wanted)
    new, old = updates.wide().map(lambda end: end[is_sure]), table.wide().map(np.ravel)
    counts = np.bincount(flat, minlength=old.low.size)
    low, high = np.array(old.low), np.array(old.high)
    for turn in _turns(flat):
        at = flat[turn]
        (combined,) = evaluator.call(op.body, [new.map(lambda end: end[turn]), Interval.between(low[at], high[at])])  # noqa: B023
        low[at], high[at] = combined.wide().low, combined.wide().high
    result = Interval.between(low, high)
    if op.attributes.get("unique_indices", True):
        evaluator.seen.collides |= bool((counts > 1).any())
        doubt |= counts > 1
    elif is_sum(op.body) and not result.is_integer:
        reach = magnitude(old).high + np.bincount(flat, magnitude(new).high, len(counts))
        summed = in_any_order(evaluator, result, [old, new], reach, counts + 1, dtype_of(op.result.type))
        result = chosen(Interval.point(counts > 1), summed, result)
    return result.unless(doubt, op.result.type).map(lambda end: end.reshape(table.shape))


def _targets(op: Op, table: Interval, places: Sequence[Interval], wanted: Interval) -> tuple[Array, Array, Array]:
    """The flat places of the updates that are sure, a mask of those updates, and a flat mask of what others may hit."""
    possible = [place.map(lambda end: end[wanted.low != 0]) for place in places]
    check_bounds(op, possible, table.shape)
    is_sure = np.logical_and.reduce([wanted.high != 0, *(place.low == place.high for place in places)])
    doubt, unsure = np.zeros(table.shape, bool), (wanted.low != 0) & ~is_sure
    for box in set(zip(*(zip(place.low[unsure], place.high[unsure] + 1) for place in places))):
        doubt[tuple(slice(*side) for side in box)] = True
    return np.ravel_multi_index([place.low[is_sure] for place in places], table.shape), is_sure, doubt.ravel()


def _turns(places: Array) -> list[Array]:
    """The numbers of the updates that are the first at their places, then of those that are the second, and so on."""
    order = np.argsort(places, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    return np.split(order[np.argsort(turns, kind="stable")], np.cumsum(np.bincount(turns))[:-1])


def _mapped(evaluator: Evaluator, op: Op, shape: Sequence[int]) -> list[Interval]:
    """What the region yields for each index of a shape."""
    results = evaluator.call(op.body, [Interval.point(index) for index in grid([range(size) for size in shape])])
    return [result.map(lambda end: np.broadcast_to(end, shape)) for result in results]


@meaning("iree_linalg_ext.map_load", "iree_linalg_ext.map_gather")
def _map_load(evaluator: Evaluator, op: Op, source: Interval, output: Interval) -> Interval:
    *places, padding = _mapped(evaluator, op, output.shape)
    axes = list(zip(places, source.shape))
    surely = np.logical_and.reduce([(place.low >= 0) & (place.high < size) for place, size in axes])
    maybe = np.logical_and.reduce([(place.high >= 0) & (place.low < size) for place, size in axes])
    inside = [jointly(np.clip, place, Interval.point(0), Interval.point(size - 1)) for place, size in axes]
    return chosen(Interval.between(-1 * maybe, -1 * surely), elements_at(op, source, inside), padding)


@meaning("iree_linalg_ext.map_store", "iree_linalg_ext.map_scatter")
def _map_store(evaluator: Evaluator, op: Op, source: Interval, output: Interval) -> Interval:
    if evaluator.sizes_only:
        return zeros(op.result.type, output.shape)
    *places, wanted = _mapped(evaluator, op, source.shape)
    flat, is_sure, doubt = _targets(op, output, places, wanted)

    def store(new: Array, old: Array) -> Array:
        copy = old.flatten()
        copy[flat] = new[is_sure]
        return copy

    stored, doubt = jointly(store, source, output), doubt | (np.bincount(flat, minlength=prod(output.shape)) > 1)
    stored = Interval.between(stored.low, stored.high).unless(doubt, op.result.type)
    return stored.map(lambda end: end.reshape(output.shape))
