"""The dot instructions: c plus the products of the elements along the last axis of a and b."""

import numpy as np

from simgpu.machine.matrix import MatrixInstruction
from simgpu.numerics.convert import convert, widen, with_default_nans
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.numerics.matrix import matrices
from simgpu.numerics.rounding import to_odd


def integer_dot(a: Array, b: Array, c: Array, clamp: bool) -> Array:
    """Each operand is as signed as its dtype. `clamp` saturates once, at the end, to the range of c's."""
    total = (a.astype(np.int64) * b).sum(axis=-1) + c
    if clamp:
        total = np.clip(total, np.iinfo(c.dtype).min, np.iinfo(c.dtype).max)
    return total.astype(np.uint32)


def matrix_step(instruction: MatrixInstruction, a: Array, b: Array, c: Array) -> Array:
    """With the arithmetic of a matrix instruction, each dot being a product of a row and a column."""
    shape = np.broadcast_shapes(a.shape[:-1], b.shape[:-1], c.shape)
    rows, columns = (np.broadcast_to(factor, shape + factor.shape[-1:]) for factor in (a, b))
    addends = np.broadcast_to(c, shape)[..., None, None]
    return matrices.multiply(instruction, rows[..., None, :], columns[..., None], addends)[..., 0, 0]


@np.errstate(all="ignore")
def exact_dot(a: Array, b: Array, c: Array) -> Array:
    """Rounds the exact sum once, to c's format."""
    products = convert(a, np.float64) * convert(b, np.float64)
    terms = list(np.broadcast_arrays(convert(c, np.float64), *np.moveaxis(products, -1, 0)))
    rough = sum(terms[1:], terms[0])
    *_, error, nearest = _distil([np.where(np.isfinite(rough), term, 0) for term in terms])
    special = ~np.isfinite(rough) | ((nearest == 0) & (rough == 0))  # only `rough` knows the sign of a zero
    total = np.where(special, rough, to_odd(nearest, error))
    return convert(with_default_nans(total), c.dtype)


def truncated_dot(a: Array, b: Array, c: Array) -> Array:
    """For a bf16 sum: the upper half of the f32 one."""
    upper = bits_of(exact_dot(a, b, widen(c))) >> 16
    return np.asarray(upper).astype(np.uint16).view(c.dtype)


def _distil(terms: list[Array]) -> list[Array]:
    """Terms with the same exact sum, each too small to change the next. Two-sums are repeated until none moves."""
    moved = True
    while moved:
        moved = False
        for i in range(len(terms) - 1):
            low, high = terms[i], terms[i + 1]
            total = low + high
            part = total - high
            terms[i], terms[i + 1] = (high - (total - part)) + (low - part), total
            moved |= bool((total != high).any())
    return terms
