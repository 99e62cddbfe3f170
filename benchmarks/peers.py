"""Side by side with `mmasim` and Triton's interpreter, on one thread. They run a part of the job, scaled up."""

from collections.abc import Iterator
from functools import partial

import torch
from mmasim.amd import MFMA

from benchmarks.harness import Bar, best_times, report
from benchmarks.workloads import interpreter_seconds, matmul, matvec

MMASIM_TILES = 32, 64, 128, 256  # its rate depends on the size of the broadcast, so take the best
MMASIM_DEPTH = 128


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

    kernel, arguments = matvec()
    (ours,) = best_times(partial(kernel.launch, *arguments, check=False, threads=1))
    whole = interpreter_seconds()["matvec"]
    yield Bar(
        "matvec: times faster than Triton's interpreter",
        whole / ours,
        at_least=50,
        detail=f"{whole:.0f} s / {ours:.3f} s",
    )


if __name__ == "__main__":
    report(bars())
