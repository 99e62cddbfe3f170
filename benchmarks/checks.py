"""What the checks cost, in time and in memory."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import simgpu
from benchmarks.harness import Bar, best_times, report
from benchmarks.kernels import peak_megabytes
from benchmarks.workloads import matmul, matvec

ALLOWANCE = 64  # MB: the constant in "four times the writable buffers plus a constant"

DOUBLE = """func.func @double(%data: memref<?x{type}>) {{
  %thread = gpu.global_id x
  %width = arith.constant {width} : index
  %at = arith.muli %thread, %width : index
  %x = vector.load %data[%at] : memref<?x{type}>, vector<{width}x{type}>
  %y = arith.addi %x, %x : vector<{width}x{type}>
  vector.store %y, %data[%at] : memref<?x{type}>, vector<{width}x{type}>
  return
}}"""


SWEEP = """func.func @sweep(%data: memref<?xi32>) {
  %c0 = arith.constant 0 : index
  %block = gpu.block_dim x
  %thread = gpu.thread_id x
  %size = memref.dim %data, %c0 : memref<?xi32>
  scf.for %at = %thread to %size step %block {
    %x = memref.load %data[%at] : memref<?xi32>
    %y = arith.addi %x, %x : i32
    memref.store %y, %data[%at] : memref<?xi32>
  }
  return
}"""


def on_and_off(kernel: simgpu.Kernel, arguments: list[np.ndarray], **options: object) -> list[Callable[[], object]]:
    return [partial(kernel.launch, *arguments, threads=1, check=on, **options) for on in (True, False)]


def time_bar(name: str, jobs: list[Callable[[], object]], at_most: float | None) -> Bar:
    checked, unchecked = best_times(*jobs)
    return Bar(
        f"{name}, checked / unchecked", checked / unchecked, at_most, detail=f"{checked:.3f} s / {unchecked:.3f} s"
    )


def extra_megabytes(jobs: list[Callable[[], object]]) -> float:
    checked, unchecked = map(peak_megabytes, jobs)
    return checked - unchecked


def doubling(dtype: type, width: int, megabytes: int) -> list[Callable[[], object]]:
    data = np.ones(megabytes * 1_000_000 // np.dtype(dtype).itemsize, dtype)
    kernel = simgpu.parse(DOUBLE.format(type=f"i{8 * data.itemsize}", width=width), target="gfx942")
    return on_and_off(kernel, [data], grid=data.size // width // 256, block=256)


def sweeping(megabytes: int) -> list[Callable[[], object]]:
    data = np.ones(megabytes * 250_000, np.int32)
    return on_and_off(simgpu.parse(SWEEP, target="gfx942"), [data], grid=1, block=1024)


def bars() -> Iterator[Bar]:
    for name, (kernel, arguments), options in (
        ("matvec", matvec(), {}),
        ("1024 matmul, gpu.mlir", matmul(), {}),
        ("1024 matmul, kernel.ll", matmul("kernel.ll.gz"), {"grid": 128, "block": 256}),
    ):
        jobs = on_and_off(kernel, arguments, **options)
        yield time_bar(name, jobs, at_most=3)
        yield Bar(f"{name}: MB for checks", extra_megabytes(jobs), at_most=4 * arguments[-1].nbytes / 1e6 + ALLOWANCE)

    # The worst case: a kernel that does nothing but stream through what it writes.
    yield time_bar("doubling in place", doubling(np.int32, 1, 16), at_most=None)
    for name, jobs_for in (
        ("4 x int32 a lane", partial(doubling, np.int32, 4)),
        ("1 x int8 a lane", partial(doubling, np.int8, 1)),
        ("by one workgroup", sweeping),
    ):
        small, large = (extra_megabytes(jobs_for(megabytes)) for megabytes in (4, 16))
        yield Bar(f"bytes for checks per byte written, {name}", (large - small) / 12, at_most=4)


if __name__ == "__main__":
    report(bars())
