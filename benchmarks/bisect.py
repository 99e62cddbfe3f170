"""`simgpu bisect` on the corpus's three logs, and `simgpu verify` of a 256x256x256 matmul: whole commands, warm."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import SHARED, Bar, best_times, report
from simgpu.testing.problems import matmul


def simgpu(*arguments: object) -> None:
    """It must find the kernel right."""
    subprocess.run([sys.executable, "-m", "simgpu", *map(str, arguments)], check=True, capture_output=True)


def bars() -> Iterator[Bar]:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "matmul.mlir")
        source.write_text(matmul((256, 256, 256), ("f16", "f16", "f32"), "gfx942", True, 0).source)
        (seconds,) = best_times(partial(simgpu, "verify", source, "--target", "gfx942"))
    yield Bar("verify, 256x256x256 f16 matmul: seconds", seconds, at_most=3)
    for log in sorted(SHARED.glob("corpus/*/passes.log.gz")):
        (seconds,) = best_times(partial(simgpu, "bisect", log), rounds=1)
        yield Bar(f"bisect, {log.parent.name}: seconds", seconds, at_most=10)


if __name__ == "__main__":
    report(bars())
