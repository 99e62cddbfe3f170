"""Index arithmetic for meanings to build on. Indices are 64 bits wide and wrap."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.values import THREAD_AXES, Register, vector_of
from simgpu.ir.types import I1, INDEX
from simgpu.numerics.dtypes import Array

Index: TypeAlias = Register | int

_WRAP = 1 << 64


def signed(indices: Array) -> Array:
    return indices.view(np.int64)


def as_register(code: Code, index: Index) -> Register:
    return index if isinstance(index, Register) else code.constant(int(index))


def spread(code: Code, value: Register, shape: tuple[int, ...]) -> Register:
    """Broadcasts to a vector shape, aligning the last axes."""
    if value.shape == shape:
        return value
    padded = (1,) * (len(shape) - len(value.shape)) + value.shape
    if np.broadcast_shapes(padded, shape) != shape:
        raise code.op.error(f"{value.type} does not broadcast to the shape {list(shape)}")

    def broadcast(values: Array) -> Array:
        threads = values.shape[:THREAD_AXES]
        values = values.reshape(threads + padded)
        return values if padded == shape else np.broadcast_to(values, threads + shape)

    return code.move(broadcast, value, type=vector_of(shape, value.element))


def reshape(code: Code, value: Register, shape: tuple[int, ...]) -> Register:
    if value.shape == shape:
        return value
    if np.prod(shape) != np.prod(value.shape):
        raise code.op.error(f"{value.type} cannot take the shape {list(shape)}")
    type = vector_of(shape, value.element)
    return code.move(lambda values: values.reshape(values.shape[:THREAD_AXES] + shape), value, type=type)


def iota(code: Code, shape: tuple[int, ...], axis: int) -> Register:
    """Each element's position along one axis."""
    positions = np.arange(shape[axis]).reshape((-1,) + (1,) * (len(shape) - axis - 1))
    return code.constant(positions, vector_of(shape, INDEX))


def linear(code: Code, *terms: Sequence[Index]) -> Register:
    """The sum of the terms, each the product of its factors. Scalars spread to the shape of any vectors.

    All that is known is added up now, so that at most one step is left for run time.
    """
    constant = 0
    known: list[tuple[int, list[Register]]] = []
    varying: list[tuple[int, list[Register]]] = []
    for term in terms:
        coefficient, factors = 1, []
        for factor in term:
            if not isinstance(factor, Register):
                coefficient *= int(factor)
            elif factor.shape or factor.integer is None:
                factors.append(factor)
            else:
                coefficient *= factor.integer
        if not factors:
            constant += coefficient
        elif coefficient or factors[0].shape:
            (known if all(factor.known is not None for factor in factors) else varying).append((coefficient, factors))
    if known and varying:
        return _sum(code, [*varying, (1, [_sum(code, known, constant)])], 0)
    return _sum(code, known or varying, constant)


def _sum(code: Code, terms: list[tuple[int, list[Register]]], constant: int) -> Register:
    if not terms:
        return code.constant(constant)
    if not constant and len(terms) == 1 and terms[0][0] == 1 and len(terms[0][1]) == 1:
        return terms[0][1][0]
    shape = np.broadcast_shapes(*(factor.shape for _, factors in terms for factor in factors))
    if shape:  # scalars first, so that only their total is spread
        scalars = [term for term in terms if not any(factor.shape for factor in term[1])]
        if scalars:
            terms = [(1, [_sum(code, scalars, constant)]), *(term for term in terms if term not in scalars)]
            constant = 0
    recipe = [(None if scale == 1 else np.uint64(scale % _WRAP), len(factors)) for scale, factors in terms]
    offset = np.uint64(constant % _WRAP) if constant else None

    def compute(*factors: Array) -> Array:
        total: Any = offset
        position = 0
        for scale, count in recipe:
            product = factors[position] if count == 1 else reduce(np.multiply, factors[position : position + count])
            if scale is not None:
                product = product * scale
            total, position = product if total is None else total + product, position + count
        return total

    operands = [spread(code, factor, shape) for _, factors in terms for factor in factors]
    return code.elementwise(compute, *operands, type=vector_of(shape, INDEX))


def add(code: Code, *indices: Index) -> Register:
    return linear(code, *((index,) for index in indices))


def multiply(code: Code, *indices: Index) -> Register:
    return linear(code, indices)


def combine(code: Code, function: np.ufunc, left: Index, right: Index) -> Register:
    """A NumPy function of two indices, read as signed: `floor_divide`, `mod`, `minimum`, `less`, ..."""
    first, second = as_register(code, left), as_register(code, right)
    shape = np.broadcast_shapes(first.shape, second.shape)
    operands = spread(code, first, shape), spread(code, second, shape)
    if function(0, 1).dtype == bool:
        return code.elementwise(lambda a, b: function(signed(a), signed(b)), *operands, type=vector_of(shape, I1))
    type = vector_of(shape, INDEX)
    return code.elementwise(lambda a, b: function(signed(a), signed(b)).view(np.uint64), *operands, type=type)


def ceil_divide(code: Code, dividend: Index, divisor: Index) -> Register:
    return multiply(code, -1, combine(code, np.floor_divide, multiply(code, -1, dividend), divisor))


def within(code: Code, index: Register, size: Index) -> Register:
    """0 <= index < size."""
    limit = spread(code, combine(code, np.maximum, size, 0), index.shape)
    return code.elementwise(np.less, index, limit, type=vector_of(index.shape, I1))


def both(code: Code, first: Register | None, second: Register | None) -> Register | None:
    """The `and` of two masks. None is, and stands for, one that is known to be all true."""
    masks = [mask for mask in (first, second) if mask is not None and (mask.known is None or not mask.known.all())]
    if len(masks) < 2:
        return masks[0] if masks else None
    shape = np.broadcast_shapes(masks[0].shape, masks[1].shape)
    return code.elementwise(np.logical_and, *(spread(code, mask, shape) for mask in masks), type=vector_of(shape, I1))


def delinearize(code: Code, index: Register, basis: Sequence[Index]) -> list[Register]:
    """One more digit than the basis has entries, most significant first; the first is unbounded."""
    digits = []
    for size in reversed(basis):
        if as_register(code, size).integer == 1:
            digits.append(code.constant(0, index.type))
        else:
            digits.append(combine(code, np.mod, index, size))
            index = combine(code, np.floor_divide, index, size)
    return [index, *reversed(digits)]


def row_major(code: Code, sizes: Sequence[Index]) -> tuple[Register, ...]:
    """The strides of a dense array."""
    return tuple(multiply(code, *sizes[axis + 1 :]) for axis in range(len(sizes)))


def to_index(code: Code, value: Register, *, is_signed: bool = True) -> Register:
    if value.element == INDEX:
        return value
    cast = "arith.index_cast" if is_signed else "arith.index_castui"
    return code.emit(cast, value, type=vector_of(value.shape, INDEX))
