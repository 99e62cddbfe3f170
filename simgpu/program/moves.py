"""What each opcode that only copies elements gives, as a function of arrays of any dtype."""

from collections.abc import Sequence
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
            if shape != (sum(prod(operand.shape) for operand in operands),):
                raise InputError(f"those parts do not make a {type}")
            return _concatenate([prod(operand.shape) for operand in operands])
        case Opcode.SELECT:
            chosen, otherwise, mask = operands
            covers = len(mask.shape) <= len(shape) and all(own in (1, size) for own, size in zip(mask.shape, shape))
            if mask.element != I1 or not covers or not chosen.shape == otherwise.shape == shape:
                raise InputError(f"{mask.type} cannot choose between {chosen.type} and {otherwise.type}")
            return _select
    raise AssertionError(f"{opcode} is not a move")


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


def _concatenate(counts: Sequence[int]) -> Compute:
    places = [slice(end - count, end) for count, end in zip(counts, accumulate(counts))]

    def concatenate(*parts: Array) -> Array:
        result = np.empty((*threads_of(*parts), places[-1].stop), parts[0].dtype)
        for place, part in zip(places, parts):
            result[..., place] = part if part.ndim > THREAD_AXES else part[..., None]
        return result

    return concatenate


def _select(chosen: Array, otherwise: Array, mask: Array) -> Array:
    return np.where(per_element(mask, chosen), chosen, otherwise)
