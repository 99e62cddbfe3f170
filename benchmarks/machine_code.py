"""Machine code: how fast it runs beside the LLVM IR that it came from."""

from collections.abc import Iterator

from benchmarks.harness import Bar, report
from benchmarks.llvm import stage_against


def bars() -> Iterator[Bar]:
    return stage_against("kernel.hsaco.gz", "kernel.ll.gz", "code object / .ll")


if __name__ == "__main__":
    report(bars())
