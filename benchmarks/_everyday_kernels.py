"""Seven kinds of kernel that Triton's users write every day, each with its inputs and the same job in NumPy."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import triton
import triton.language as tl


class Job(NamedTuple):
    name: str
    kernel: Any
    constants: dict[str, int]
    grid: tuple[int, ...]
    arguments: list[Any]
    output: int  # which of them
    in_numpy: Callable[[], np.ndarray]  # gives what that is to hold


@triton.jit
def add(left, right, sums, count, TILE: tl.constexpr):
    places = TILE * tl.program_id(0) + tl.arange(0, TILE)
    exists = places < count
    tl.store(sums + places, tl.load(left + places, exists) + tl.load(right + places, exists), exists)


@triton.jit
def softmax(logits, shares, width, TILE: tl.constexpr):
    exists, places = tl.arange(0, TILE) < width, width * tl.program_id(0) + tl.arange(0, TILE)
    row = tl.load(logits + places, exists, float("-inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(shares + places, powers / tl.sum(powers), exists)


@triton.jit
def layer_norm(rows, weights, biases, normed, width, least, TILE: tl.constexpr):
    columns = tl.arange(0, TILE)
    exists, start = columns < width, width * tl.program_id(0)
    row = tl.load(rows + start + columns, exists, 0).to(tl.float32)
    deviations = tl.where(exists, row - tl.sum(row) / width, 0)
    spread = tl.sqrt(least + tl.sum(deviations * deviations) / width)
    scaled = deviations / spread * tl.load(weights + columns, exists)
    tl.store(normed + start + columns, scaled + tl.load(biases + columns, exists), exists)


@triton.jit
def attention(queries, keys, values, out, length, scale, DEPTH: tl.constexpr, ROWS: tl.constexpr, STEP: tl.constexpr):
    """Causal, with a running maximum."""
    first, head, inner = ROWS * tl.program_id(0), length * DEPTH * tl.program_id(1), tl.arange(0, DEPTH)
    rows = first + tl.arange(0, ROWS)
    own = head + DEPTH * rows[:, None] + inner[None, :]
    query, weighted = tl.load(queries + own), tl.zeros((ROWS, DEPTH), tl.float32)
    greatest, denominator = tl.full((ROWS,), float("-inf"), tl.float32), tl.zeros((ROWS,), tl.float32)
    for done in range(0, first + ROWS, STEP):
        others = done + tl.arange(0, STEP)
        logits = scale * tl.dot(query, tl.load(keys + head + inner[:, None] + DEPTH * others[None, :]))
        logits = tl.where(rows[:, None] >= others[None, :], logits, float("-inf"))
        raised = tl.maximum(greatest, tl.max(logits, 1))
        powers, correction = tl.exp(logits - raised[:, None]), tl.exp(greatest - raised)
        tile = tl.load(values + head + DEPTH * others[:, None] + inner[None, :])
        weighted = tl.dot(powers.to(tl.float16), tile, correction[:, None] * weighted)
        greatest, denominator = raised, correction * denominator + tl.sum(powers, 1)
    tl.store(out + own, weighted / denominator[:, None])


@triton.jit
def histogram(bins, amounts, counts, totals, latest, count, TILE: tl.constexpr):
    places = TILE * tl.program_id(0) + tl.arange(0, TILE)
    exists = places < count
    own = tl.load(bins + places, exists, 0)
    tl.atomic_add(counts + own, 1, exists)
    tl.atomic_add(totals + own, tl.load(amounts + places, exists), exists, "relaxed")
    tl.atomic_max(latest + own, places, exists, "relaxed")


@triton.jit
def scan(rows, sums, width, TILE: tl.constexpr):
    exists, places = tl.arange(0, TILE) < width, width * tl.program_id(0) + tl.arange(0, TILE)
    tl.store(sums + places, tl.cumsum(tl.load(rows + places, exists, 0)), exists)


@triton.jit
def sort(rows, ordered, TILE: tl.constexpr):
    places = TILE * tl.program_id(0) + tl.arange(0, TILE)
    tl.store(ordered + places, tl.sort(tl.load(rows + places)))


def jobs() -> Iterator[Job]:
    random = np.random.default_rng(0)

    def normal(*shape: int, dtype: Any = np.float32) -> np.ndarray:
        return random.standard_normal(shape, np.float32).astype(dtype)

    left, right, sums, spare = normal(4, 1 << 23)
    yield Job(
        "vector add",
        add,
        {"TILE": 1024},
        (8192,),
        [left, right, sums, len(sums)],
        2,
        partial(np.add, left, right, spare),
    )

    logits = normal(4096, 2048)
    arguments = [logits, np.empty_like(logits), 2048]
    yield Job("softmax", softmax, {"TILE": 2048}, (4096,), arguments, 1, lambda: _softmax(logits))

    rows, weights, biases = (normal(*shape, dtype=np.float16) for shape in ((4096, 2048), (2048,), (2048,)))
    arguments = [rows, weights, biases, np.empty_like(rows), 2048, 1e-5]
    yield Job("layer norm", layer_norm, {"TILE": 2048}, (4096,), arguments, 3, lambda: _normed(rows, weights, biases))

    *inputs, out = normal(4, 4, 1024, 64, dtype=np.float16)
    sizes = {"DEPTH": 64, "ROWS": 64, "STEP": 32}
    yield Job("attention", attention, sizes, (16, 4), [*inputs, out, 1024, 0.125], 3, lambda: _attended(*inputs))

    bins, amounts = random.integers(0, 256, 1 << 20, np.int32), normal(1 << 20)
    arguments = [bins, amounts, *(np.zeros(256, dtype) for dtype in (np.int32, np.float32, np.int32)), len(bins)]
    yield Job("histogram", histogram, {"TILE": 512}, (2048,), arguments, 4, lambda: _binned(bins, amounts)[2])

    terms = random.integers(-100, 100, (2048, 2048), np.int32)
    arguments = [terms, np.empty_like(terms), 2048]
    yield Job("scan", scan, {"TILE": 2048}, (2048,), arguments, 1, lambda: terms.cumsum(1, np.int32))

    keys = normal(1024, 1024)
    yield Job("sort", sort, {"TILE": 1024}, (1024,), [keys, np.empty_like(keys)], 1, lambda: np.sort(keys))


def _softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _normed(rows: np.ndarray, weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    wide = rows.astype(np.float32)
    deviations = wide - wide.mean(1, keepdims=True)
    spread = np.sqrt((deviations * deviations).mean(1, keepdims=True) + 1e-5)
    return (deviations / spread * weights.astype(np.float32) + biases.astype(np.float32)).astype(np.float16)


def _attended(*inputs: np.ndarray) -> np.ndarray:
    queries, keys, values = (each.astype(np.float32) for each in inputs)
    logits = np.where(np.tri(1024, dtype=bool), queries @ keys.swapaxes(1, 2) * 0.125, -np.inf)
    return (_softmax(logits) @ values).astype(np.float16)


def _binned(bins: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, ...]:
    np.maximum.at(latest := np.zeros(256, np.int32), bins, np.arange(len(bins), dtype=np.int32))
    return np.bincount(bins), np.bincount(bins, amounts), latest
