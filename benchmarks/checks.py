"""What the checks cost, in time and in memory."""

from collections.abc import Iterator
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


def cost(
    name: str, kernel: simgpu.Kernel, arguments: list[np.ndarray], timed: bool, **options: object
) -> Iterator[Bar]:
    """The last argument is the one that is written."""
    checked, unchecked = (partial(kernel.launch, *arguments, threads=1, check=on, **options) for on in (True, False))
    with_checks, without = best_times(checked, unchecked, rounds=3 if timed else 1)
    detail = f"{with_checks:.3f} s / {without:.3f} s"
    yield Bar(f"{name}, checked / unchecked: time", with_checks / without, at_most=3 if timed else None, detail=detail)
    extra, written = peak_megabytes(checked) - peak_megabytes(unchecked), arguments[-1].nbytes / 1e6
    yield Bar(f"{name}: MB for checks", extra, at_most=4 * written + ALLOWANCE, detail=f"writes {written:.1f} MB")


def bars() -> Iterator[Bar]:
    yield from cost("matvec", *matvec(), timed=True)
    yield from cost("1024 matmul, gpu.mlir", *matmul(), timed=True)
    yield from cost("1024 matmul, kernel.ll", *matmul("kernel.ll.gz"), timed=True, grid=128, block=256)
    for dtype, width in ((np.int32, 4), (np.int32, 1), (np.int8, 1)):
        data = np.ones(64_000_000 // np.dtype(dtype).itemsize, dtype)
        type = f"i{8 * data.itemsize}"
        kernel = simgpu.parse(DOUBLE.format(type=type, width=width), target="gfx942")
        yield from cost(
            f"in place, {width} x {type}", kernel, [data], timed=False, grid=data.size // width // 256, block=256
        )


if __name__ == "__main__":
    report(bars())
