"""Side by side with `mmasim` and Triton's interpreter, on one thread. They run a part of the job, scaled up."""

import os
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Bar, best_times, report
from benchmarks.workloads import matmul, matvec

os.environ["TRITON_INTERPRET"] = "1"  # read as Triton is imported

import torch
import triton
import triton.language as tl
from mmasim.amd import MFMA

MMASIM_TILES = 32, 64, 128, 256  # its rate depends on the size of the broadcast, so take the best
MMASIM_DEPTH = 128
TRITON_ROWS = 200


@triton.jit
def triton_matvec(matrix, vector, out, COLUMNS: tl.constexpr, STEP: tl.constexpr):
    """As the sample does it: a workgroup per row, 512 columns at a time."""
    row = tl.program_id(0)
    total = tl.zeros((STEP,), tl.float32)
    for start in range(0, COLUMNS, STEP):
        columns = start + tl.arange(0, STEP)
        total += tl.load(matrix + row * COLUMNS + columns).to(tl.float32) * tl.load(vector + columns).to(tl.float32)
    tl.store(out + row, tl.sum(total))


def bars() -> Iterator[Bar]:
    torch.set_num_threads(1)
    kernel, (a, b, c) = matmul()
    dpa = MFMA("CDNA3", "f32_16x16x16_f16").dpa
    rows, columns = torch.from_numpy(a[:, None, :MMASIM_DEPTH]), torch.from_numpy(b.T[None, :, :MMASIM_DEPTH].copy())
    parts = [partial(dpa, rows[:size], columns[:, :size], torch.zeros(size, size)) for size in MMASIM_TILES]
    ours, *theirs = best_times(partial(kernel.launch, a, b, c, check=False, threads=1), *parts)
    rate = max(size * size * MMASIM_DEPTH / time for size, time in zip(MMASIM_TILES, theirs))
    detail = f"{1024**3 / ours / 1e6:.0f} / {rate / 1e6:.1f} M products/s"
    yield Bar(
        "1024 matmul kernel: times faster than mmasim's arithmetic", 1024**3 / rate / ours, at_least=40, detail=detail
    )

    kernel, (matrix, vector, out) = matvec()
    tensors = torch.from_numpy(matrix[:TRITON_ROWS]), torch.from_numpy(vector), torch.zeros(TRITON_ROWS)
    interpreted = partial(triton_matvec[(TRITON_ROWS,)], *tensors, 4096, 512)
    ours, part = best_times(partial(kernel.launch, matrix, vector, out, check=False, threads=1), interpreted)
    np.testing.assert_allclose(out[:TRITON_ROWS], tensors[2], atol=1e-3)
    whole = part * len(matrix) / TRITON_ROWS
    yield Bar(
        "matvec: times faster than Triton's interpreter",
        whole / ours,
        at_least=50,
        detail=f"{whole:.0f} s / {ours:.3f} s",
    )


if __name__ == "__main__":
    report(bars())
