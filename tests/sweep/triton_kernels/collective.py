"""Families in which the threads of a workgroup, or the workgroups, work together."""

import re

import numpy as np
import triton
import triton.language as tl

from tests.sweep.runner import Bug, choose
from tests.sweep.triton_kernels.building import (
    FLOATS,
    INTEGERS,
    any_bits,
    normal,
    rubbish,
    small,
    trial,
    values,
)


@triton.jit
def _tile(M: tl.constexpr, N: tl.constexpr):
    return tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :]


def _shape(rng):
    return choose(rng, (1, 512), (2, 64), (4, 4), (8, 128), (16, 16), (32, 64), (64, 8), (128, 2))


def _on_tile(rng, kernel, inputs, expected, constants, **more):
    """A kernel of the form (*inputs, out, M, N, ...)."""
    sizes = dict(zip("MN", inputs[0].shape))
    return trial(rng, kernel, [*inputs, rubbish(expected)], {len(inputs): expected}, sizes | constants, **more)


@triton.jit
def reduce(a, out, M: tl.constexpr, N: tl.constexpr, OP: tl.constexpr, AXIS: tl.constexpr):
    result = getattr(tl, OP)(tl.load(a + _tile(M, N)), AXIS)
    if AXIS is None:
        tl.store(out, result)
    else:
        tl.store(out + tl.arange(0, M if AXIS else N), result)


_REDUCTIONS = {
    "sum": np.sum, "max": np.max, "min": np.min, "argmax": np.argmax, "argmin": np.argmin,
    "xor_sum": np.bitwise_xor.reduce, "reduce_or": np.bitwise_or.reduce,
}  # fmt: skip


def reduction(rng):
    op = choose(rng, *_REDUCTIONS)
    type, axis = choose(rng, *INTEGERS, *FLOATS * 2 * ("_" not in op)), choose(rng, 0, 1, *[None] * ("arg" not in op))
    x = small(rng, _shape(rng), type, 1) if op == "sum" and type in FLOATS else values(rng, _shape(rng), type)
    expected = np.atleast_1d(_REDUCTIONS[op](x.astype(np.float64) if type in FLOATS else x, axis=axis))
    return _on_tile(rng, reduce, [x], expected.astype(np.int32 if "arg" in op else x.dtype), {"OP": op, "AXIS": axis})


@triton.jit
def _larger(a, b):
    return tl.maximum(a, b).to(a.dtype)


@triton.jit
def scan(a, out, M: tl.constexpr, N: tl.constexpr, OP: tl.constexpr, AXIS: tl.constexpr, REVERSE: tl.constexpr):
    x = tl.load(a + _tile(M, N))
    result = tl.associative_scan(x, AXIS, _larger, REVERSE) if OP == "maximum" else getattr(tl, OP)(x, AXIS, REVERSE)
    tl.store(out + _tile(M, N), result)


def prefix(rng):
    op, axis, reverse = choose(rng, "cumsum", "cumprod", "maximum"), choose(rng, 0, 1), rng.random() < 0.4
    type, shape = choose(rng, *INTEGERS, *FLOATS), _shape(rng)
    x = values(rng, shape, type)
    if type in FLOATS and op != "maximum":
        x = rng.choice([-1, 1], shape).astype(x.dtype)
    function = {"cumsum": np.add, "cumprod": np.multiply, "maximum": np.maximum}[op]
    flipped = (lambda each: np.flip(each, axis)) if reverse else np.asarray
    expected = flipped(function.accumulate(flipped(x.astype(np.float64) if type in FLOATS else x), axis))
    return _on_tile(rng, scan, [x], expected.astype(x.dtype, order="C"), {"OP": op, "AXIS": axis, "REVERSE": reverse})


@triton.jit
def rearrange(a, out, M: tl.constexpr, N: tl.constexpr, OP: tl.constexpr):
    x = tl.load(a + _tile(M, N))
    if OP == "sort":
        tl.store(out + _tile(M, N), tl.sort(x))
    elif OP == "descending":
        tl.store(out + _tile(M, N), tl.sort(x, descending=True))
    elif OP == "topk":
        tl.store(out + _tile(M, 2), tl.topk(x, 2))
    elif OP == "flip":
        tl.store(out + _tile(M, N), tl.flip(x, 1))
    elif OP == "transpose":
        tl.store(out + _tile(N, M), tl.trans(x))
    elif OP == "interleave":
        tl.store(out + _tile(M, 2 * N), tl.interleave(x, tl.flip(x, 1)))
    else:
        even, odd = tl.split(tl.reshape(x, (M, N // 2, 2)))
        tl.store(out + _tile(M, N), tl.reshape(tl.permute(tl.join(odd, even), (2, 0, 1)), (M, N)))


_REARRANGEMENTS = {
    "sort": np.sort,
    "descending": lambda x: np.sort(x)[:, ::-1],
    "topk": lambda x: np.sort(x)[:, :-3:-1],
    "flip": lambda x: x[:, ::-1],
    "transpose": np.transpose,
    "interleave": lambda x: np.stack([x, x[:, ::-1]], axis=-1),
    "split": lambda x: np.stack([x[:, 1::2], x[:, ::2]]),
}


def _rearrangement(rng, *ops):
    op, type = choose(rng, *ops), choose(rng, *INTEGERS[:4], "u32", *FLOATS)
    x = values(rng, choose(rng, (1, 256), (2, 64), (4, 4), (16, 16), (32, 32), (64, 8)), type)
    expected = _REARRANGEMENTS[op](x.astype(np.float64) if type in FLOATS else x)
    return _on_tile(rng, rearrange, [x], expected.astype(x.dtype, order="C"), {"OP": op})


def sorting(rng):
    return _rearrangement(rng, "sort", "descending", "topk")


def layout_change(rng):
    return _rearrangement(rng, "flip", "transpose", "transpose", "interleave", "split")


@triton.jit
def gather(a, places, out, M: tl.constexpr, N: tl.constexpr, AXIS: tl.constexpr):
    tl.store(out + _tile(M, N), tl.gather(tl.load(a + _tile(M, N)), tl.load(places + _tile(M, N)), AXIS))


def gathering(rng):
    x, axis = values(rng, _shape(rng), choose(rng, *INTEGERS[:4], *FLOATS)), choose(rng, 0, 1)
    places = rng.integers(0, x.shape[axis], x.shape).astype(choose(rng, np.int32, np.int64))
    return _on_tile(rng, gather, [x, places], np.take_along_axis(x, places, axis), {"AXIS": axis})


@triton.jit
def count(a, out, M: tl.constexpr, N: tl.constexpr, BINS: tl.constexpr):
    tl.store(out + tl.arange(0, BINS), tl.histogram(tl.load(a + tl.arange(0, M * N)), BINS))


def histogram(rng):
    bins = choose(rng, 2, 16, 64, 256)
    x = rng.integers(0, bins, _shape(rng), np.int32)
    return _on_tile(rng, count, [x], np.bincount(x.ravel(), minlength=bins).astype(np.int32), {"BINS": bins})


@triton.jit
def update(a, places, table, n, OP: tl.constexpr, SEM: tl.constexpr, SCOPE: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x, place = tl.load(a + at, mask=at < n), tl.load(places + at, mask=at < n)
    getattr(tl, OP)(table + place, x, mask=at < n, sem=SEM, scope=SCOPE)


_UNSIGNED = Bug(
    "Triton 3.9 combines the lanes of a signed atomic_min or atomic_max as unsigned",
    repair=lambda text: re.sub(r"@llvm\.u(min|max)\.", r"@llvm.s\1.", text),
)


def atomics(rng):
    op = choose(rng, "add", "add", "max", "min", "and", "or", "xor")
    floats = FLOATS * 2 if op == "add" else ("fp32", "fp64") * (op in ("max", "min"))
    type, n, block = choose(rng, "i32", "u32", "i64", "u64", *floats), choose(rng, 100, 512), choose(rng, 32, 256)
    make = small if type in FLOATS else any_bits
    x, table = make(rng, n, type), make(rng, choose(rng, 5, 64), type)
    places, expected = rng.integers(0, table.size, n, np.int32), table.copy()
    function = {"add": np.add, "max": np.maximum, "min": np.minimum}.get(op) or getattr(np, f"bitwise_{op}")
    function.at(expected, places, x)
    order = {"SEM": choose(rng, "relaxed", "acquire", "release", "acq_rel"), "SCOPE": choose(rng, "gpu", "sys")}
    constants = {"OP": f"atomic_{op}", **order, "BLOCK": block}
    return trial(rng, update, [x, places, table, n], {2: expected}, constants, grid=-(-n // block), bugs=[_UNSIGNED])


@triton.jit
def exchange(a, table, old, counter, tickets, OP: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(a + at)
    if OP == "lock":
        while tl.atomic_cas(counter + 1, 0, 1) == 1:
            pass
        before = tl.load(table + at)
        tl.store(table + at, before + x)
        tl.debug_barrier()
        tl.atomic_xchg(counter + 1, 0)
    elif OP == "cas":
        before = tl.atomic_cas(table + at, tl.zeros_like(x), x)
    elif OP == "xchg":
        before = tl.atomic_xchg(table + at, x)
    else:
        before = tl.atomic_add(table + at, x)
    tl.store(old + at, before)
    tl.store(tickets + tl.program_id(0), tl.atomic_add(counter, 1))


def atomics_with_results(rng):
    op, block, grid = choose(rng, "cas", "xchg", "add", "lock"), choose(rng, 16, 128, 512), 3
    wide = "i64" if op == "xchg" else "fp64"  # LLVM's backend ends the process on a buffer exchange of f64
    type = choose(rng, "i32", "u64", "fp32", wide, *("fp16", "bf16") * (op == "add"))
    x, table = small(rng, grid * block, type), small(rng, grid * block, type, 1)
    after = {"cas": np.where(table == 0, x, table), "xchg": x}.get(op, table + x)
    arguments = [x, table, rubbish(x), np.zeros(2, np.int32), np.zeros(grid, np.int32)]
    expected = {1: after, 2: table, 3: np.array([grid, 0]), 4: np.arange(grid)}
    return trial(rng, exchange, arguments, expected, {"OP": op, "BLOCK": block}, grid=grid, views={4: np.sort})


@triton.jit
def _pool(mean, spread, weight, other_mean, other_spread, other_weight):
    total, step = weight + other_weight, other_mean - mean
    share = tl.where(total == 0, 0.0, other_weight / total)
    return mean + step * share, spread + other_spread + step * step * weight * share, total


@triton.jit
def standardize(a, out, rows, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0)):
        x = tl.load(a + row * n + at, mask=at < n, other=0).to(tl.float32)
        mean, spread, _ = tl.reduce((x, tl.zeros_like(x), (at < n).to(tl.float32)), 0, _pool)
        tl.store(out + row * n + at, tl.sigmoid((x - mean) * tl.rsqrt(spread / n)), mask=at < n)


def persistent_rows(rng):
    type, n = choose(rng, *FLOATS[:3]), choose(rng, 50, 256, 777)
    x = normal(rng, (7, n), type)
    wide = x.astype(np.float64)
    expected = 1 / (1 + np.exp(-(wide - wide.mean(1, keepdims=True)) / wide.std(1, keepdims=True)))
    rtol = {"fp16": 1e-3, "bf16": 8e-3, "fp32": 1e-5}[type]
    arguments, constants = [x, rubbish(x), 7, n], {"BLOCK": triton.next_power_of_2(n)}
    return trial(rng, standardize, arguments, {1: expected}, constants, grid=3, rtol=rtol)


@triton.jit
def copy_tiles(a, out, m, n, M: tl.constexpr, N: tl.constexpr):
    source = tl.make_tensor_descriptor(a, [m, n], [n, 1], [M, N])
    destination = tl.make_tensor_descriptor(out, [n, m], [m, 1], [N, M])
    row, column = tl.program_id(1) * M, tl.program_id(2) * N
    destination.store([column, row], tl.trans(source.load([row, column])))


def descriptors(rng):
    x, tile = values(rng, (48, 80), choose(rng, *INTEGERS[:4], *FLOATS)), choose(rng, (16, 32), (32, 32), (64, 16))
    grid, expected = (1, -(-48 // tile[0]), -(-80 // tile[1])), x.T.copy()
    return trial(rng, copy_tiles, [x, rubbish(expected), 48, 80], {1: expected}, dict(zip("MN", tile)), grid=grid)


FAMILIES = [
    reduction,
    prefix,
    sorting,
    layout_change,
    gathering,
    histogram,
    atomics,
    atomics_with_results,
    persistent_rows,
    descriptors,
]
