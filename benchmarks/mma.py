"""`simgpu.mma` against a NumPy model of the same arithmetic, and each family of instructions against gfx942's f16."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import simgpu
from benchmarks.harness import Bar, best_times, report
from simgpu.machine.matrix import MatrixInstruction, find_instruction, instructions_of
from simgpu.machine.targets import all_targets, find_target
from simgpu.numerics.dtypes import Array
from simgpu.numerics.matrix.plans import dtype_of
from simgpu.numerics.matrix.registers import RegisterProduct

M, N, K = 256, 256, 512
ROUNDS = 15
WAVES = 256  # in one call from registers: a batch of the engine
REFERENCE = find_instruction("v_mfma_f32_16x16x16_f16", find_target("gfx942"))


def numpy_model(a: Array, b: Array, c: Array) -> Array:
    """gfx942's f16 arithmetic on finite values, a step at a time, in strips of rows that stay in the cache."""

    def powers(x: Array, least: float) -> Array:
        return np.maximum((x.view(np.uint32) & 0x7F800000).view(np.float32), np.float32(least))

    a, b, d = a.astype(np.float32), b.astype(np.float32), c.copy()
    a_powers, b_powers = (powers(x, 2.0**-14) * (x != 0) for x in (a, b))
    for first in range(0, len(a), 64):
        rows = slice(first, first + 64)
        for k in range(0, a.shape[1], 8):
            ks = slice(k, k + 8)
            largest = (a_powers[rows, ks].T[:, :, None] * b_powers[ks, None]).max(axis=0)
            products = a[rows, ks].T[:, :, None] * b[ks, None]
            products *= np.float32(2**24) / np.maximum(largest, np.float32(2.0**-60))
            total = products.astype(np.int32).sum(axis=0, dtype=np.int32) * largest.astype(np.float64)
            top = np.maximum(largest, powers(d[rows], 2.0**-126)).astype(np.float64)
            units = np.floor(total * 2.0**8 / top) + np.floor(d[rows] / top * 2.0**24) * 2.0**8
            fraction, exponent = np.frexp(units * top * 2.0**-32)
            d[rows] = np.ldexp(np.floor(fraction * 2.0**32), exponent - 32)
    return d


def random(type: str, *shape: int) -> Array:
    rng = np.random.default_rng(shape)
    if type[0] == "i":
        return rng.integers(-8, 8, shape).astype(np.int32 if type == "i32" else np.int8)
    return (2.0 ** rng.integers(-2, 3, shape) if type == "f8E8M0FNU" else rng.standard_normal(shape)).astype(
        dtype_of(type)
    )


def operands_of(instruction: MatrixInstruction) -> list[Array]:
    shapes = [(M, K), (K, N), (M, N), (M, K // 32), (K // 32, N)]
    return [random(instruction.type_of(name), *shape) for name, shape in zip(instruction.operands, shapes)]


def job(instruction: MatrixInstruction, operands: list[Array]) -> Callable[[], Array]:
    scales = dict(zip(("a_scale", "b_scale"), operands[3:]))
    return partial(simgpu.mma, str(instruction), *operands[:3], target=str(instruction.target), threads=1, **scales)


def families() -> Iterator[MatrixInstruction]:
    """One instruction for each generation, type and way of rounding."""
    for target in all_targets():
        own = [each for each in instructions_of(target) if target.measured and each.blocks == 1]
        own += [each.with_formats("f4E2M1FN", "f4E2M1FN") for each in own if each.formats]
        yield from {(each.arithmetic, each.a[:2], each.c, each.scaled): each for each in own}.values()


def rate(seconds: float) -> str:
    return f"{M * N * K / seconds / 1e9:.2f} G products/s"


def bars() -> Iterator[Bar]:
    operands = operands_of(REFERENCE)
    reference, model = job(REFERENCE, operands), partial(numpy_model, *operands)
    assert reference().tobytes() == model().tobytes()
    ours, theirs = best_times(reference, model, rounds=7)
    yield Bar(
        "mma: gfx942 f16, times as fast as NumPy", theirs / ours, at_least=8, detail=f"{rate(ours)}; {rate(theirs)}"
    )

    registers = [random(type, WAVES, 1, 64, 4) for type in ("f16", "f16", "f32")]
    product, calls = RegisterProduct(REFERENCE, 64), M * N * K // (WAVES * 16**3)
    base, taken = best_times(reference, lambda: [product(*registers).size for _ in range(calls)], rounds=ROUNDS)
    yield Bar("mma: gfx942 f16 from registers, share of that rate", base / taken, detail=rate(taken))

    for instruction in families():
        base, taken = best_times(reference, job(instruction, operands_of(instruction)), rounds=ROUNDS)
        held = instruction.a[:2] in ("f1", "bf", "f8", "i8")
        least = 1 / 6 if instruction.target.generation == "rdna3" else 1 / 3
        name = f"mma: {instruction.target} {instruction}{' fp4' * (instruction.a == 'f4E2M1FN')}"
        yield Bar(name, base / taken, at_least=round(least, 3) if held else None, detail=rate(taken))

    for target, name in (
        ("gfx942", "MFMA_F32_16x16x16_BF16"),
        ("gfx908", str(REFERENCE)),
        ("gfx1100", "WMMAR3_F32_16x16x16_F16"),
    ):
        instruction = find_instruction(name, find_target(target))
        plain = operands_of(instruction)
        odd = [each.copy() for each in plain]
        for each in odd:
            places = np.random.default_rng(each.size).choice(each.size, 12, replace=False)
            each.flat[places[:4]], each.flat[places[4:6]] = np.nan, np.inf
            each.view(f"u{each.itemsize}").flat[places[6:]] = 1  # the least subnormal
        usual, taken = best_times(job(instruction, plain), job(instruction, odd), rounds=ROUNDS)
        yield Bar(f"mma: {target} {instruction.a}, slowdown by a few NaNs and subnormals", taken / usual, at_most=1.5)


if __name__ == "__main__":
    report(bars())
