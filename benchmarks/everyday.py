"""Everyday Triton kernels against NumPy doing the same job, and against Triton's interpreter. Warm, on one thread."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import triton
from threadpoolctl import threadpool_limits
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import simgpu
from benchmarks._everyday_kernels import Job, jobs
from benchmarks.harness import SHARED, Bar, best_times, report
from benchmarks.workloads import interpreter_seconds

BARS = {("ll", False): 4, ("ll", True): 10, ("hsaco", False): 6, ("hsaco", True): 15}  # by suffix, and whether checked
IN_CORPUS = {"layer norm": "layernorm", "attention": "flash-attention", "vector add": "vector-add"}
TYPES = {np.dtype(np.float16): "fp16", np.dtype(np.float32): "fp32", np.dtype(np.int32): "i32"}
SMALL_LAUNCHES = 200

Launcher = Callable[..., object]


def own_launchers(job: Job) -> dict[str, Launcher]:
    """By suffix. It is compiled with what a launch would tell Triton of its arguments."""
    signature, facts = {}, {}
    for position, (name, argument) in enumerate(zip(job.kernel.arg_names, job.arguments)):
        is_array, is_float = isinstance(argument, np.ndarray), isinstance(argument, float)
        signature[name] = f"*{TYPES[argument.dtype]}" if is_array else "fp32" if is_float else "i32"
        facts[position,] = [["tt.divisibility", 16]] * (not is_float) + [["tt.pointer_range", 32]] * is_array
    source = ASTSource(job.kernel, signature | dict.fromkeys(job.constants, "constexpr"), job.constants, facts)
    compiled = triton.compile(source, target=GPUTarget("hip", "gfx942", 64), options={"num_warps": 4})
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ll").write_text(compiled.asm["llir"])
        Path(folder, "kernel.hsaco").write_bytes(compiled.asm["hsaco"])
        return launchers(job, Path(folder), "", compiled.metadata.shared)


def corpus_launchers(job: Job) -> dict[str, Launcher]:
    folder = SHARED / f"corpus-large/triton-gfx942-{IN_CORPUS.get(job.name, job.name)}"
    return launchers(job, folder, ".gz", json.loads((folder / "case.json").read_text())["shared_bytes"])


def launchers(job: Job, folder: Path, ending: str, shared_bytes: int) -> dict[str, Launcher]:
    def launch(kernel: simgpu.Kernel, arguments: list[Any] = job.arguments, **options: Any) -> None:
        options = {"grid": job.grid, "block": 256, "shared_bytes": shared_bytes, "threads": 1} | options
        assert not kernel.launch(*arguments, None, None, **options).notes

    files = {suffix: folder / f"kernel.{suffix}{ending}" for suffix in ("ll", "hsaco")}
    return {suffix: partial(launch, simgpu.load(file, target="gfx942")) for suffix, file in files.items()}


def kernel_bars() -> Iterator[Bar]:
    ratios, theirs = defaultdict(list), interpreter_seconds()
    for job in jobs():
        for origin, by_suffix in ("own", own_launchers(job)), ("corpus", corpus_launchers(job)):
            launches = [partial(by_suffix[suffix], check=check) for suffix, check in BARS]
            for launch in launches:
                job.arguments[job.output].fill(0)
                launch()
                np.testing.assert_allclose(job.arguments[job.output], job.in_numpy(), rtol=2e-3, atol=2e-3)
            numpy, *ours = best_times(job.in_numpy, *launches, rounds=4)
            for key, seconds in zip(BARS, ours):
                ratios[origin, key].append(seconds / numpy)
            detail = f"{numpy * 1e3:.1f} ms; .ll, then code object: " + ", ".join(
                f"{each / numpy:.1f}" for each in ours
            )
            slowest = max(ours[1::2]) / theirs[job.name]
            yield Bar(
                f"{job.name} ({origin}), checked / Triton's interpreter", slowest, at_most=1, detail=f"NumPy {detail}"
            )
    for (origin, (suffix, check)), each in ratios.items():
        name = f"all seven ({origin}) from .{suffix}, {'checked' if check else 'unchecked'} / NumPy"
        yield Bar(name, geometric_mean(each), at_most=BARS[suffix, check])


def scaling_bars() -> Iterator[Bar]:
    add, softmax, *_ = jobs()
    launch, small, counts = (
        own_launchers(add)["ll"],
        [each[:1024] for each in add.arguments[:3]],
        cycle(range(1024, 4096, 16)),
    )
    ours, numpy = best_times(
        lambda: [launch([*small, next(counts)], grid=1) for _ in range(SMALL_LAUNCHES)],
        lambda: [np.add(*small) for _ in range(100 * SMALL_LAUNCHES)],
        rounds=9,
    )
    detail = f"{ours / SMALL_LAUNCHES * 1e3:.2f} ms"
    yield Bar("one workgroup of vector add, checked / np.add", 100 * ours / numpy, at_most=2000, detail=detail)

    launch, square = own_launchers(softmax)["ll"], np.ones((1024, 1024), np.float16)
    bare = partial(
        simgpu.mma, "v_mfma_f32_16x16x16_f16", square, square, np.zeros(square.shape, np.float32), target="gfx942"
    )
    tenth = partial(launch, [*(each[:409] for each in softmax.arguments[:2]), 2048], grid=409)
    one, two, bare_one, bare_two, short = best_times(
        *(partial(job, threads=threads) for job in (launch, bare) for threads in (1, 2)), tenth, rounds=12
    )
    gain, bare_gain = one / two, bare_one / bare_two
    detail = f"{gain:.2f}x / {bare_gain:.2f}x"
    yield Bar("second thread's speed-up, checked softmax / bare mma", gain / bare_gain, at_least=0.85, detail=detail)
    yield Bar("checked softmax, all / a tenth: time", one / short, at_most=12)


def bars() -> Iterator[Bar]:
    with threadpool_limits(1):
        yield from kernel_bars()
        yield from scaling_bars()


if __name__ == "__main__":
    report(bars())
