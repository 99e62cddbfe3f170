"""Machine code: how fast it runs beside the LLVM IR that it came from."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Bar, best_times, report
from benchmarks.llvm import MATMUL_GRID
from benchmarks.workloads import matmul


def bars() -> Iterator[Bar]:
    stages = [matmul(stage) for stage in ("kernel.hsaco.gz", "kernel.ll.gz")]
    for check in (False, True):
        jobs = (partial(kernel.launch, *arrays, grid=MATMUL_GRID, check=check, threads=1) for kernel, arrays in stages)
        code, llvm = best_times(*jobs)
        np.testing.assert_array_equal(*(arrays[-1] for _, arrays in stages))
        name = f"1024 matmul, code object / .ll, {'checked' if check else 'unchecked'}"
        yield Bar(name, code / llvm, at_most=2, detail=f"{code:.3f} s / {llvm:.3f} s")


if __name__ == "__main__":
    report(bars())
