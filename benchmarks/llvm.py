"""LLVM IR: how fast it is read, and how fast it runs beside the MLIR that it came from."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import SHARED, Bar, best_times, report
from benchmarks.workloads import matmul
from simgpu.ir.llvm import read_llvm
from simgpu.ir.source import read_text

MATMUL_GRID = 128


def reader_bar() -> Bar:
    texts = [read_text(path) for path in sorted(SHARED.glob("corpus/*/kernel.ll.gz"))]
    operations = sum(1 for text in texts for _ in read_llvm(text).walk())
    (seconds,) = best_times(lambda: all(map(read_llvm, texts)), rounds=5)
    detail = f"{operations:,} operations in {len(texts)} files"
    return Bar(
        "LLVM IR reader: thousands of operations a second", operations / seconds / 1000, at_least=40, detail=detail
    )


def matmul_bars() -> Iterator[Bar]:
    stages = [matmul(stage) for stage in ("kernel.ll.gz", "gpu.mlir.gz")]
    for check in (False, True):
        jobs = (partial(kernel.launch, *arrays, grid=MATMUL_GRID, check=check, threads=1) for kernel, arrays in stages)
        llvm, mlir = best_times(*jobs)
        np.testing.assert_array_equal(*(arrays[-1] for _, arrays in stages))
        name = f"1024 matmul, .ll / gpu.mlir, {'checked' if check else 'unchecked'}"
        yield Bar(name, llvm / mlir, at_most=2, detail=f"{llvm:.3f} s / {mlir:.3f} s")


def bars() -> Iterator[Bar]:
    yield reader_bar()
    yield from matmul_bars()


if __name__ == "__main__":
    report(bars())
