"""What one kernel of a large library costs: the rest of it is never decoded."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import simgpu
from benchmarks.harness import Bar, best_times, report
from simgpu.frontends.amdgcn.binary.files import read_binary
from tests.amdgcn.binaries import library

KERNELS = 300


def first_launch(path: Path, entry: str) -> None:
    simgpu.load(path, entry=entry).launch(np.zeros(1, np.float32), 0.0, grid=1, block=1, check=False)


def bars() -> Iterator[Bar]:
    with tempfile.TemporaryDirectory() as folder:
        large, small = Path(folder, "large.hsaco"), Path(folder, "small.hsaco")
        large.write_bytes(library(KERNELS))
        small.write_bytes(library(1))
        among, alone = best_times(
            lambda: first_launch(large, f"kernel{KERNELS - 1}"), lambda: first_launch(small, "kernel0"), rounds=5
        )
        (listed,) = best_times(lambda: read_binary(large)[0].source.text, rounds=1)
    name = f"the last kernel of {KERNELS}, loaded and launched"
    yield Bar(f"{name}: over it alone", among / alone, at_most=3, detail=f"{among * 1000:.0f} ms")
    yield Bar(f"{name}: over listing all", among / listed, at_most=0.05, detail=f"listing takes {listed:.1f} s")


if __name__ == "__main__":
    report(bars())
