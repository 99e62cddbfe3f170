"""What each opcode that only copies elements gives, as a function of arrays of any dtype."""

from bisect import bisect
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array
from simgpu.program.opcodes import Compute, Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import I1, Type, shape_of
from simgpu.program.values import THREAD_AXES, per_element, threads_of

_THREADS = (slice(None),) * THREAD_AXES


def function_of(opcode: Opcode, operands: Sequence[Value], type: Type, immediate: Any = None) -> Compute:
    """Verifies the shapes too."""
    source, shape = operands[0], shape_of(type)
    match opcode:
        case Opcode.CALL:
            return immediate
        case Opcode.COPY:
            return lambda values, *_: values
        case Opcode.RESHAPE:
            if prod(shape) != prod(source.shape):
                raise InputError(f"{source.type} cannot take the shape {list(shape)}")
            return lambda values: values.reshape(values.shape[:THREAD_AXES] + shape)
        case Opcode.BROADCAST:
            return _broadcast(source, shape)
        case Opcode.TRANSPOSE:
            if sorted(immediate) != list(range(len(source.shape))):
                raise InputError(f"{list(immediate)} is not an order of the axes of {source.type}")
            axes = (*range(THREAD_AXES), *(THREAD_AXES + axis for axis in immediate))
            return lambda values: values.transpose(axes)
        case Opcode.EXTRACT:
            if _shape_at(source.shape, immediate) != shape:
                raise InputError(f"that part of {source.type} is not a {type}")
            key = (*_THREADS, *immediate)
            return lambda values: values[key]
        case Opcode.INSERT:
            if _shape_at(shape, immediate) != source.shape:
                raise InputError(f"{source.type} does not fit there in {type}")
            return _insert((*_THREADS, *immediate))
        case Opcode.CONCATENATE:
            shapes = tuple(operand.shape for operand in operands)
            return _shuffle(shapes, tuple(range(sum(map(prod, shapes)))), shape)
        case Opcode.SHUFFLE:
            return _shuffle(tuple(operand.shape for operand in operands), tuple(immediate), shape)
        case Opcode.EXTRACT_AT:
            if not source.shape or source.shape[1:] != shape or operands[1].shape:
                raise InputError(f"{operands[1].type} cannot pick a {type} from {source.type}")
            return _extract_at
        case Opcode.INSERT_AT:
            if not shape or source.shape != shape[1:] or operands[1].shape != shape or operands[2].shape:
                raise InputError(f"{operands[2].type} cannot place {source.type} in {type}")
            return _insert_at
        case Opcode.READ_LANE:
            return _read_lane
        case Opcode.FIRST_LANE:
            return lambda values, active: gather_lanes(values, active.argmax(axis=2, keepdims=True))
        case Opcode.TRANSPOSE_LANES:
            return partial(_transpose_lanes, immediate)
        case Opcode.LANE_BITS:
            return partial(_lane_bits, slice(immediate, immediate + shape[0]))
        case Opcode.SELECT:
            chosen, otherwise, mask = operands
            covers = len(mask.shape) <= len(shape) and all(own in (1, size) for own, size in zip(mask.shape, shape))
            if mask.element != I1 or not covers or not chosen.shape == otherwise.shape == shape:
                raise InputError(f"{mask.type} cannot choose between {chosen.type} and {otherwise.type}")
            return _select
    raise AssertionError(f"{opcode} is not a move")


def gather_lanes(values: Array, lanes: Array) -> Array:
    if values.shape[2] == 1:
        return values
    lanes = lanes & (values.shape[2] - 1)
    if lanes.size == lanes.shape[2]:
        return values.take(lanes[0, 0], axis=2)
    return np.take_along_axis(values, per_element(lanes, values), axis=2)


def names_inactive_lane(values: Array, *others: Array) -> Array:
    """Of the operands of a `READ_LANE`."""
    lanes, active = others[-2].view(np.int32), others[-1]
    return per_element((lanes >= 0) & ~gather_lanes(active, lanes), values)


def reads_inactive_lanes(lanes: Array, active: Array) -> bool:
    """Whether any active lane names one."""
    return not active.all() and bool((active & names_inactive_lane(active, lanes, active)).any())


@cache
def transposed_places(wave: int, group: int, count: int) -> tuple[Array, Array]:
    """The lane and the element that each comes from, when a group's elements make rows and each lane takes a column."""
    lane, element = np.ogrid[:wave, :count]
    place = element * group + lane % group
    return lane - lane % group + place // count, place % count


def _broadcast(source: Value, shape: tuple[int, ...]) -> Compute:
    """It aligns the last axes."""
    padded = (1,) * (len(shape) - len(source.shape)) + source.shape
    if len(padded) > len(shape) or any(own not in (1, size) for own, size in zip(padded, shape)):
        raise InputError(f"{source.type} does not broadcast to the shape {list(shape)}")

    def broadcast(values: Array) -> Array:
        threads = values.shape[:THREAD_AXES]
        values = values.reshape(threads + padded)
        return values if padded == shape else np.broadcast_to(values, threads + shape)

    return broadcast


def _shape_at(shape: tuple[int, ...], where: Sequence[int | slice]) -> tuple[int, ...] | None:
    """That of a part of a vector. None if it has no such part."""
    if len(where) > len(shape):
        return None
    kept = []
    for index, size in zip(where, shape):
        if isinstance(index, slice) and index.step != 0:
            kept.append(len(range(size)[index]))
        elif isinstance(index, slice) or not 0 <= index < size:
            return None
    return (*kept, *shape[len(where) :])


def _insert(key: tuple[int | slice, ...]) -> Compute:
    def insert(part: Array, whole: Array) -> Array:
        result = np.empty(threads_of(part, whole) + whole.shape[THREAD_AXES:], whole.dtype)
        result[...] = whole
        result[key] = part
        return result

    return insert


def _select(chosen: Array, otherwise: Array, mask: Array) -> Array:
    return np.where(per_element(mask, chosen), chosen, otherwise)


@lru_cache(maxsize=4096)
def _shuffle(shapes: tuple[tuple[int, ...], ...], order: tuple[int, ...], shape: tuple[int, ...]) -> Compute:
    starts = list(accumulate(map(prod, shapes), initial=0))
    if len(order) != prod(shape) or min(order) < 0 or max(order) >= starts[-1]:
        raise InputError(f"its operands do not have the elements for a vector of shape {list(shape)}")
    if len(shapes) == 1:
        where = _selector(list(order))
        if len(shapes[0]) == len(shape) == 1:
            return lambda values: values[:, :, :, where]
        return lambda values: _flat(values)[:, :, :, where].reshape(values.shape[:THREAD_AXES] + shape)
    if len(set(shapes)) == 1 and starts[1] > 1 and order == tuple(range(starts[-1])):
        return partial(_concatenate, shape)
    routes: list[tuple[list[int], list[int]]] = [([], []) for _ in shapes]
    for destination, place in enumerate(order):
        operand = bisect(starts, place) - 1
        routes[operand][0].append(destination)
        routes[operand][1].append(place - starts[operand])
    copies = [
        (operand, _selector(to), _selector(at) if shapes[operand] else None)
        for operand, (to, at) in enumerate(routes)
        if to
    ]

    def shuffle(*arrays: Array) -> Array:
        threads = threads_of(*arrays)
        result = np.empty((*threads, len(order)), arrays[0].dtype)
        for operand, to, at in copies:
            values = arrays[operand]
            result[:, :, :, to] = (_flat(values) if values.ndim > THREAD_AXES + 1 else values)[:, :, :, at]
        return result.reshape(threads + shape)

    return shuffle


def _selector(places: list[int]) -> slice | Array:
    """A slice where one will do, since it copies nothing."""
    step = places[1] - places[0] if len(places) > 1 else 1
    if step > 0 and places == list(range(places[0], places[-1] + 1, step)):
        return slice(places[0], places[-1] + 1, step)
    return np.array(places)


def _flat(values: Array) -> Array:
    return values.reshape(*values.shape[:THREAD_AXES], -1)


def _concatenate(shape: tuple[int, ...], *parts: Array) -> Array:
    """Copying a lane's elements as one item is several times faster than one by one."""
    item = f"V{prod(parts[0].shape[THREAD_AXES:]) * parts[0].itemsize}"
    items = [_flat(np.ascontiguousarray(part)).view(item) for part in parts]
    joined = np.concatenate(np.broadcast_arrays(*items), axis=-1).view(parts[0].dtype)
    return joined.reshape(joined.shape[:THREAD_AXES] + shape)


def _extract_at(values: Array, index: Array) -> Array:
    rows = per_element(index.astype(np.intp) % values.shape[THREAD_AXES], values)
    return np.take_along_axis(values, rows, THREAD_AXES).squeeze(THREAD_AXES)


def _insert_at(part: Array, whole: Array, index: Array) -> Array:
    here = index[..., None] == np.arange(whole.shape[THREAD_AXES])
    return np.where(per_element(here, whole), np.expand_dims(part, THREAD_AXES), whole)


def _read_lane(values: Array, *others: Array) -> Array:
    *fallbacks, lanes, active = others
    lanes = lanes.view(np.int32)
    found = lanes >= 0
    if not active.all():
        found = found & gather_lanes(active, lanes)
    if found.all():
        return gather_lanes(values, lanes)
    otherwise = fallbacks[0] if fallbacks else np.zeros((), values.dtype)
    return np.where(per_element(found, values), gather_lanes(values, lanes), otherwise)


def _lane_bits(lanes: slice, values: Array) -> Array:
    if values.shape[2] == 1:
        return np.broadcast_to(values[..., None], (*values.shape, lanes.stop - lanes.start))
    return values[:, :, None, lanes]


def _transpose_lanes(group: int, values: Array, active: Array) -> Array:
    wave, count = active.shape[2], values.shape[-1]
    lanes, elements = transposed_places(wave, group, count)
    moved = np.broadcast_to(values, (*values.shape[:2], wave, count))[:, :, lanes, elements]
    return moved if active.all() else np.where(active[:, :, lanes], moved, np.zeros_like(moved))
