"""Families with matrix products."""

import ml_dtypes
import numpy as np
import triton
import triton.language as tl

from tests.sweep.runner import choose
from tests.sweep.triton_kernels.building import DTYPES, TARGETS, eight_bit_floats, normal, rubbish, trial


@triton.jit
def matmul(
    a, b, c, m, n, k,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, A_T: tl.constexpr, B_T: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    rows = (tl.program_id(0) * M + tl.arange(0, M))[:, None]
    columns = (tl.program_id(1) * N + tl.arange(0, N))[None, :]
    total = tl.zeros((M, N), c.dtype.element_ty)
    for start in range(0, k, K):
        across, down = start + tl.arange(0, K)[None, :], start + tl.arange(0, K)[:, None]
        x = tl.load(a + (across * m + rows if A_T else rows * k + across), (rows < m) & (across < k), 0.0)
        y = tl.load(b + (columns * k + down if B_T else down * n + columns), (down < k) & (columns < n), 0.0)
        total = tl.dot(x, y, total, input_precision=PRECISION, out_dtype=total.dtype)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


def _matrix_options(rng, target):
    options = {"num_warps": choose(rng, 2, 4, 4, 8)}  # with one, the largest tiles take a minute to compile
    if target.startswith("gfx9"):
        options["matrix_instr_nonkdim"] = choose(rng, 0, 0, 16, 32)
        options["kpack"] = 1 if target == "gfx950" else choose(rng, 1, 2)
    return options


def _matmul(rng, target, types, accumulator, tiles, precision="ieee"):
    """Of small whole numbers. RDNA3's sums are exact only while they have one sign."""
    tile, (m, n, k) = choose(rng, *tiles), choose(rng, (64, 64, 128), (48, 80, 208), (37, 70, 101))
    a, b = (rng.integers(0 if target == "gfx1100" else -3, 4, shape) for shape in ((m, k), (k, n)))
    expected, transposed = (a @ b).astype(DTYPES[accumulator]), [rng.random() < 0.4 for _ in "ab"]
    inputs = [(x.T if turn else x).astype(DTYPES[type], order="C") for x, turn, type in zip((a, b), transposed, types)]
    constants = dict(zip(("M", "N", "K", "A_T", "B_T", "PRECISION"), (*tile, *transposed, precision)))
    sizes = {"target": target, "grid": (-(-m // tile[0]), -(-n // tile[1])), "options": _matrix_options(rng, target)}
    return trial(rng, matmul, [*inputs, rubbish(expected), m, n, k], {2: expected}, constants, **sizes)


_TILES = ((16, 16, 16), (32, 32, 32), (64, 32, 16), (16, 64, 64), (64, 64, 32), (4, 64, 64), (64, 4, 64), (8, 8, 16))


def half_dot(rng):
    type, accumulator = choose(rng, ("fp16", "fp32"), ("bf16", "fp32"), ("fp16", "fp16"))
    return _matmul(rng, choose(rng, *TARGETS), (type, type), accumulator, _TILES)


def wide_dot(rng):
    target, type = choose(rng, *TARGETS), choose(rng, "fp32", "fp32", "fp64")
    precision = choose(rng, "ieee", "bf16x3", *["tf32"] * 2 * (target == "gfx942")) if type == "fp32" else "ieee"
    return _matmul(rng, target, (type, type), type, _TILES[:4] + _TILES[5:], precision)


def eight_bit_dot(rng):
    target, tiles = choose(rng, *TARGETS), ((16, 16, 32), (32, 32, 64), (64, 32, 128), (16, 64, 128), (8, 8, 32))
    if rng.random() < 0.35:
        return _matmul(rng, target, ("i8", "i8"), "i32", tiles)
    return _matmul(rng, target, [choose(rng, *eight_bit_floats(target)) for _ in "ab"], "fp32", tiles)


@triton.jit
def pipelined(a, b, c, k, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, B_T: tl.constexpr):
    rows, columns, steps = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, K)
    x, y = a + rows * k + steps[None, :], b + (columns * k + steps[:, None] if B_T else steps[:, None] * N + columns)
    total = tl.zeros((M, N), tl.float32)
    tl.assume(k >= K)
    for _ in range(k // K):
        total = tl.dot(tl.load(x), tl.load(y), total)
        x, y = x + K, y + (K if B_T else K * N)
    tl.store(c + rows * N + columns, total)


def pipelined_dot(rng):
    """Large, unmasked tiles, which get Triton's ping-pong schedules and its loads straight into LDS."""
    target, turned = choose(rng, "gfx942", "gfx950"), rng.random() < 0.5
    m, n, step, warps = choose(rng, (128, 128, 64, 4), (256, 128, 64, 8), (256, 256, 64, 8), (128, 128, 32, 8))
    dtype = DTYPES[choose(rng, "fp16", "bf16", eight_bit_floats(target)[0])]
    a, b = (rng.integers(-3, 4, shape) for shape in ((m, 5 * step), (5 * step, n)))
    expected = (a @ b).astype(np.float32)
    arguments = [a.astype(dtype), (b.T if turned else b).astype(dtype, order="C"), rubbish(expected), 5 * step]
    options = _matrix_options(rng, target) | {"num_warps": warps, "num_stages": choose(rng, 2, 2, 3)}
    constants = {"M": m, "N": n, "K": step, "B_T": turned}
    return trial(rng, pipelined, arguments, {2: expected}, constants, target=target, options=options)


@triton.jit
def batched(a, b, c, B: tl.constexpr, M: tl.constexpr):
    at = tl.arange(0, B)[:, None, None] * M * M + tl.arange(0, M)[None, :, None] * M + tl.arange(0, M)[None, None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.permute(tl.load(b + at), (0, 2, 1))))


def batched_dot(rng):
    batch, size, type = choose(rng, 2, 4), choose(rng, 16, 32), choose(rng, "fp16", "bf16", "fp32")
    a, b = rng.integers(0, 4, (2, batch, size, size))
    expected = (a @ b.transpose(0, 2, 1)).astype(np.float32)
    arguments = [a.astype(DTYPES[type]), b.astype(DTYPES[type]), rubbish(expected)]
    return trial(rng, batched, arguments, {2: expected}, {"B": batch, "M": size})


@triton.jit
def scaled(
    a, a_scale, b, b_scale, c, k, M: tl.constexpr, K: tl.constexpr, A: tl.constexpr, B: tl.constexpr
):  # fmt: skip
    A_PACK: tl.constexpr = 2 if A == "e2m1" else 1
    B_PACK: tl.constexpr = 2 if B == "e2m1" else 1
    rows, total = tl.arange(0, M), tl.zeros((M, M), tl.float32)
    for start in range(0, k, K):
        x = tl.load(a + rows[:, None] * (k // A_PACK) + start // A_PACK + tl.arange(0, K // A_PACK)[None, :])
        y = tl.load(b + rows[None, :] * (k // B_PACK) + start // B_PACK + tl.arange(0, K // B_PACK)[:, None])
        blocks = rows[:, None] * (k // 32) + start // 32 + tl.arange(0, K // 32)[None, :]
        if B == "bf16" or B == "fp16":
            total = tl.dot_scaled(x, tl.load(a_scale + blocks), A, y, None, B, total)
        else:
            total = tl.dot_scaled(x, tl.load(a_scale + blocks), A, y, tl.load(b_scale + blocks), B, total)
    tl.store(c + rows[:, None] * M + rows[None, :], total)


def _microscaled(rng, format, shape, least):
    """The stored elements, the stored scales, and what they stand for."""
    numbers, exponents = rng.integers(least, 4, shape), rng.integers(-1, 2, (shape[0], shape[1] // 32))
    if format in ("bf16", "fp16"):
        stored, exponents = numbers.astype(DTYPES[format]), 0 * exponents
    elif format == "e2m1":
        codes = numbers.astype(np.float32).astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
        stored = codes[:, ::2] | codes[:, 1::2] << 4
    else:
        stored = numbers.astype(DTYPES["fp8e4nv" if format == "e4m3" else "fp8e5"]).view(np.uint8)
    return stored, (exponents + 127).astype(np.uint8), numbers * 2.0 ** exponents.repeat(32, axis=1)


def scaled_dot(rng):
    target, size, step = choose(rng, *TARGETS, "gfx950", "gfx950"), choose(rng, 16, 32, 64), choose(rng, 64, 128)
    formats = {"A": choose(rng, "e2m1", "e4m3", "e5m2"), "B": choose(rng, "e2m1", "e4m3", "e5m2", "bf16", "fp16")}
    least = 0 if target == "gfx1100" else -3
    (*a, x), (*b, y) = (_microscaled(rng, format, (size, 256), least) for format in formats.values())
    expected, constants = (x @ y.T).astype(np.float32), {"M": size, "K": step, **formats}
    return trial(rng, scaled, [*a, *b, rubbish(expected), 256], {4: expected}, constants, target=target)


@triton.jit
def attend(q, k, v, out, n, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr):
    rows, depth = tl.program_id(0) * M + tl.arange(0, M), tl.arange(0, D)
    here = rows[:, None] * D + depth[None, :]
    query = tl.load(q + here, rows[:, None] < n, 0.0)
    top, weight, total = tl.full((M,), -1e30, tl.float32), tl.zeros((M,), tl.float32), tl.zeros((M, D), tl.float32)
    for start in range(0, tl.minimum(n, (tl.program_id(0) + 1) * M), N):
        keys = start + tl.arange(0, N)
        there = keys[:, None] * D + depth[None, :]
        scores = tl.dot(query, tl.trans(tl.load(k + there, keys[:, None] < n, 0.0))) * 0.125
        scores = tl.where(keys[None, :] <= rows[:, None], scores, float("-inf"))
        higher = tl.maximum(top, tl.max(scores, 1))
        shares, decay = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        total = tl.dot(shares.to(query.dtype), tl.load(v + there, keys[:, None] < n, 0.0), total * decay[:, None])
        top, weight = higher, weight * decay + tl.sum(shares, 1)
    tl.store(out + here, total / weight[:, None], rows[:, None] < n)


def causal_attention(rng):
    type, n, depth = choose(rng, "fp16", "bf16"), choose(rng, 96, 107), choose(rng, 16, 32, 64)
    inputs = [normal(rng, (n, depth), type) for _ in "qkv"]
    q, k, v = (each.astype(np.float64) for each in inputs)
    shares = np.tril(np.exp(q @ k.T * 0.125))
    expected = (shares @ v / shares.sum(1, keepdims=True)).astype(np.float32)
    constants = {"M": choose(rng, 16, 32, 64), "N": choose(rng, 16, 32), "D": depth}
    atol = 3e-3 if type == "fp16" else 2e-2  # the shares are rounded to the inputs' type
    grid = -(-n // constants["M"])
    return trial(rng, attend, [*inputs, rubbish(expected), n], {3: expected}, constants, grid=grid, atol=atol)


FAMILIES = [half_dot, wide_dot, eight_bit_dot, pipelined_dot, batched_dot, scaled_dot, causal_attention]
