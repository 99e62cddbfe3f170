"""A matrix instruction's arithmetic on whole matrices, chained along K."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from math import prod

import numpy as np

from simgpu.machine.matrix import SCALE_BLOCK, MatrixInstruction
from simgpu.numerics.dtypes import Array
from simgpu.numerics.matrix.plans import Mode, Offsets, Plan, dtype_of
from simgpu.numerics.matrix.tiles import MAX_TILE

_PRODUCTS_AT_A_TIME = 1 << 28  # Ctrl-C is heard only between calls of compiled code
_PRODUCTS_PER_THREAD = 1 << 22  # about a millisecond; less is not worth starting a thread for


def multiply(instruction: MatrixInstruction, *operands: Array, mode: Mode | None = None, threads: int = 1) -> Array:
    """D from A [..., M, K], B [..., K, N], C [..., M, N] and any scales, [..., M, K/32] and [..., K/32, N].

    K is a multiple of the instruction's step, M and N are free, and the leading axes broadcast. D has C's dtype.
    """
    a, b, c, *scales = (np.ascontiguousarray(each) for each in operands)
    (m, k), n = a.shape[-2:], b.shape[-1]
    shapes = [(m, k), (k, n), (m, n), *[(m, k // SCALE_BLOCK), (k // SCALE_BLOCK, n)] * instruction.scaled]
    assert [each.shape[-2:] for each in operands] == shapes and k % instruction.arithmetic.step == 0
    assert [each.itemsize for each in (a, b, c)] == [dtype_of(instruction.type_of(name)).itemsize for name in "ABC"]
    batch = np.broadcast_shapes(*(each.shape[:-2] for each in operands))
    d = np.empty((*batch, m, n), c.dtype)
    if not d.size or not k:
        d[...] = c
        return d

    (rows, row_starts), (columns, column_starts), ks = _tiling(m), _tiling(n), np.arange(k)

    def offsets(array: Array, row_stride: int, column_stride: int, xs: Array, ys: Array) -> Offsets:
        starts = np.arange(prod(array.shape[:-2])).reshape(array.shape[:-2]) * prod(array.shape[-2:])
        within = row_starts[:, None] * row_stride + column_starts * column_stride
        return Offsets((np.broadcast_to(starts, batch)[..., None, None] + within).reshape(-1), xs, ys)

    tiles = [offsets(a, k, 0, rows * k, ks), offsets(b, 0, 1, columns, ks * n)]
    tiles += [offsets(each, n, 1, columns, rows * n) for each in (c, d)]
    if scales:
        blocks = k // SCALE_BLOCK
        tiles.append(offsets(scales[0], blocks, 0, rows * blocks, ks // SCALE_BLOCK))
        tiles.append(offsets(scales[1], 0, 1, columns, ks // SCALE_BLOCK * n))
    plan, arrays = Plan(instruction, mode or Mode(), tiles), [a, b, c, d, *scales]

    threads = max(min(threads, plan.tiles, d.size * k // _PRODUCTS_PER_THREAD), 1)
    count = min(threads * -(-d.size * k // (threads * _PRODUCTS_AT_A_TIME)), plan.tiles)
    shares = [range(*ends) for ends in pairwise(plan.tiles * share // count for share in range(count + 1))]
    if threads == 1:
        for share in shares:
            plan.run(arrays, share)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda share: plan.run(arrays, share), shares))
    return d


def _tiling(size: int) -> tuple[Array, Array]:
    """A tile's indices, and each tile's start. The last overlaps the one before, and writes the same bits again."""
    count = -(-size // MAX_TILE)
    tile = min(size, -(-size // (count * 16)) * 16)
    return np.arange(tile), np.minimum(np.arange(count) * tile, size - tile)
