"""LLVM IR: how fast it runs beside the MLIR that it came from."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Bar, best_times, report
from benchmarks.workloads import matmul

MATMUL_GRID = 128


def stage_against(stage: str, earlier: str, title: str) -> Iterator[Bar]:
    """Two stages of the matmul must give the same bits, the later in at most twice the time."""
    stages = [matmul(each) for each in (stage, earlier)]
    for check in (False, True):
        jobs = (partial(kernel.launch, *arrays, grid=MATMUL_GRID, check=check, threads=1) for kernel, arrays in stages)
        own, other = best_times(*jobs)
        np.testing.assert_array_equal(*(arrays[-1] for _, arrays in stages))
        name = f"1024 matmul, {title}, {'checked' if check else 'unchecked'}"
        yield Bar(name, own / other, at_most=2, detail=f"{own:.3f} s / {other:.3f} s")


def bars() -> Iterator[Bar]:
    return stage_against("kernel.ll.gz", "gpu.mlir.gz", ".ll / gpu.mlir")


if __name__ == "__main__":
    report(bars())
