"""The README's example as a whole command, warm and on a first run."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Bar, best_times, report

EXAMPLE = "-m", "simgpu", "run", Path(__file__).parents[1] / "examples/mfma_matmul.mlir"


def python(*arguments: object, **environment: str) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, check=True, capture_output=True, text=True).stderr


def bars() -> Iterator[Bar]:
    warm, imports = best_times(partial(python, *EXAMPLE), partial(python, "-c", "import numba, ml_dtypes"), rounds=5)
    allowed = max(2 * imports, 2.0)
    detail = f"{warm:.2f} s; the imports take {imports:.2f} s"
    yield Bar("example, warm / the greater of twice the imports and 2 s", warm / allowed, at_most=1, detail=detail)
    with tempfile.TemporaryDirectory() as empty:
        start = time.perf_counter()
        said = python(*EXAMPLE, NUMBA_CACHE_DIR=empty)
        first = time.perf_counter() - start
    assert "Compiling" in said
    yield Bar("example, first run: seconds", first, at_most=15)


if __name__ == "__main__":
    report(bars())
