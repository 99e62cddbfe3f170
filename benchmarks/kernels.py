"""Whole kernels against NumPy and against bare `simgpu.mma`, and how they scale. Warm, unchecked."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import simgpu
from benchmarks.harness import Bar, best_times, report
from benchmarks.workloads import MFMA, matmul, matvec


def peak_megabytes(job: Callable[[], object]) -> float:
    """NumPy reports its arrays to tracemalloc, and the kernels allocate nothing of size."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def matvec_bars() -> Iterator[Bar]:
    kernel, (matrix, vector, out) = matvec()
    launch = partial(kernel.launch, matrix, vector, out, check=False, threads=1)
    tenth = partial(launch, only_workgroups=range(3200))
    ours, short, numpy = best_times(launch, tenth, lambda: matrix.astype(np.float32) @ vector.astype(np.float32))
    np.testing.assert_allclose(out, matrix.astype(np.float32) @ vector.astype(np.float32), atol=1e-3)
    yield Bar("matvec / NumPy's astype and @", ours / numpy, at_most=1, detail=f"{ours:.3f} s / {numpy:.3f} s")
    yield Bar("matvec, all / a tenth: time", ours / short, at_most=12)
    memory = peak_megabytes(launch)
    yield Bar("matvec: MB beyond its arguments", memory, at_most=300)
    yield Bar("matvec, all / a tenth: memory", memory / peak_megabytes(tenth), at_most=1.1)


def matmul_bars() -> Iterator[Bar]:
    kernel, (a, b, c) = matmul()
    launch = partial(kernel.launch, a, b, c, check=False)
    bare = partial(simgpu.mma, MFMA, a, b, np.zeros_like(c), target="gfx942")
    jobs = [partial(job, threads=threads) for job in (launch, bare) for threads in (1, 2)]
    ours, ours_two, mma, mma_two = best_times(*jobs, rounds=12)
    np.testing.assert_array_equal(c, bare())
    yield Bar("1024 matmul / bare mma", ours / mma, at_most=3, detail=f"{ours:.3f} s / {mma:.3f} s")
    gain, bare_gain = ours / ours_two, mma / mma_two
    detail = f"{gain:.2f}x / {bare_gain:.2f}x"
    yield Bar("second thread's speed-up, 1024 matmul / bare mma", gain / bare_gain, at_least=0.85, detail=detail)


def bars() -> Iterator[Bar]:
    yield from matvec_bars()
    yield from matmul_bars()


if __name__ == "__main__":
    report(bars())
