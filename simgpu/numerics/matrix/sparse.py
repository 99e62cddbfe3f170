"""The sparse instructions. Their products are assumed to be summed as a dense instruction would sum as many."""

from math import prod

import numpy as np

from simgpu.machine.matrix import MatrixInstruction
from simgpu.numerics.dtypes import Array
from simgpu.numerics.matrix.matrices import multiply
from simgpu.numerics.matrix.plans import Mode

_PICKED_AT_A_TIME = 1 << 24  # elements of B


def multiply_sparse(
    instruction: MatrixInstruction, a: Array, b: Array, c: Array, index: Array, *, mode: Mode, threads: int = 1
) -> Array:
    """D from A and its index [..., M, K/2], B [..., K, N] and C [..., M, N].

    Each row of A picks its own rows of B, so each is a product of its own.
    """
    batch = np.broadcast_shapes(*(each.shape[:-2] for each in (a, b, c, index)))
    b, ks = np.broadcast_to(b, batch + b.shape[-2:]), index + np.arange(a.shape[-1]) // 2 * 4
    ks, d = np.broadcast_to(ks, batch + ks.shape[-2:]), np.empty(batch + c.shape[-2:], c.dtype)
    count = max(_PICKED_AT_A_TIME // max(prod(b.shape), 1), 1)
    for start in range(0, a.shape[-2], count):
        rows = np.s_[..., start : start + count, None, :]
        picked = np.take_along_axis(b[..., None, :, :], ks[rows].swapaxes(-1, -2), axis=-2)
        d[rows] = multiply(instruction, a[rows], picked, c[rows], mode=mode, threads=threads)
    return d


def multiply_registers(instruction: MatrixInstruction, wave: int, mode: Mode, *operands: Array) -> Array:
    """Likewise, where the operands and D are [..., lane, slot]."""

    def matrix(name: str, values: Array) -> Array:
        layout = instruction.layout(name, wave)
        slots = np.broadcast_to(values, (*values.shape[:-2], wave, layout.slot_count))
        return slots.reshape(*values.shape[:-2], -1)[..., layout.places[0, 0]]

    _, rows, columns = np.moveaxis(instruction.layout("D", wave).coords, -1, 0)
    return multiply_sparse(instruction, *map(matrix, instruction.operands, operands), mode=mode)[..., rows, columns]
