"""LLVM IR: how fast it runs beside the MLIR that it came from."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Bar, best_times, report
from benchmarks.workloads import matmul

MATMUL_GRID = 128


def bars() -> Iterator[Bar]:
    stages = [matmul(stage) for stage in ("kernel.ll.gz", "gpu.mlir.gz")]
    for check in (False, True):
        jobs = (partial(kernel.launch, *arrays, grid=MATMUL_GRID, check=check, threads=1) for kernel, arrays in stages)
        llvm, mlir = best_times(*jobs)
        np.testing.assert_array_equal(*(arrays[-1] for _, arrays in stages))
        name = f"1024 matmul, .ll / gpu.mlir, {'checked' if check else 'unchecked'}"
        yield Bar(name, llvm / mlir, at_most=2, detail=f"{llvm:.3f} s / {mlir:.3f} s")


if __name__ == "__main__":
    report(bars())
