"""Tracing one workgroup of the 1024 matmul, as IR and as a code object, and opening its page."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Bar, best_times, report
from benchmarks.workloads import matmul
from simgpu.trace.page.viewer import page_of
from simgpu.trace.trace import Opened
from tests.trace.page.browser import start


def bars() -> Iterator[Bar]:
    browser = start("chromium")
    with tempfile.TemporaryDirectory() as folder, browser.driver:
        trace, html = Path(folder) / "run.trace", Path(folder) / "page.html"
        for stage, form, sizes, most in ("gpu.mlir.gz", "IR", {}, 5), ("kernel.hsaco.gz", "code", {"grid": 128}, 15):
            kernel, arguments = matmul(stage)
            (seconds,) = best_times(partial(kernel.launch, *arguments, **sizes, trace=trace), rounds=2)
            yield Bar(f"1024 matmul's {form}, checked, one workgroup traced: seconds", seconds, at_most=most)
            yield Bar(f"the trace of its {form}: MB", trace.stat().st_size / 1e6, at_most=50)

            html.write_text(page_of(Opened.at(trace)), encoding="utf-8")
            (seconds,) = best_times(partial(browser.open, html))
            size = f"{html.stat().st_size / 1e6:.1f} MB"
            yield Bar(f"the page of its {form} opens: seconds", seconds, at_most=2, detail=size)


if __name__ == "__main__":
    report(bars())
