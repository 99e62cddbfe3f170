"""Tracing one workgroup of the 1024 matmul, and opening its page."""

import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.harness import Bar, best_times, report
from benchmarks.workloads import matmul
from simgpu.trace.page import page_of
from simgpu.trace.trace import Opened

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


def bars() -> Iterator[Bar]:
    kernel, arguments = matmul()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        trace, html = Path(folder) / "run.trace", Path(folder) / "page.html"
        (seconds,) = best_times(partial(kernel.launch, *arguments, trace=trace), rounds=2)
        yield Bar("1024 matmul, checked, one workgroup traced: seconds", seconds, at_most=5)
        yield Bar("its trace: MB", trace.stat().st_size / 1e6, at_most=50)

        html.write_text(page_of(Opened.at(trace)), encoding="utf-8")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
        (seconds,) = best_times(lambda: (page.goto(html.as_uri()), page.wait_for_selector("body[data-ready]")))
        yield Bar("its page opens: seconds", seconds, at_most=2, detail=f"{html.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    report(bars())
