"""How fast MLIR and LLVM IR are read."""

from collections.abc import Callable, Iterator

from benchmarks.harness import SHARED, Bar, best_times, report
from simgpu.ir.core import Op
from simgpu.ir.llvm import read_llvm
from simgpu.ir.mlir import read_mlir
from simgpu.ir.source import read_text


def reader_bar(read: Callable[[str], Op], file: str, at_least: float | None) -> Bar:
    texts = [read_text(path) for path in sorted(SHARED.glob(f"corpus/*/{file}.gz"))]
    operations = sum(1 for text in texts for _ in read(text).walk())
    (seconds,) = best_times(lambda: all(map(read, texts)), rounds=5)
    name = f"reading {file}: thousands of operations a second"
    return Bar(name, operations / seconds / 1000, at_least=at_least, detail=f"{operations:,} in {len(texts)} files")


def bars() -> Iterator[Bar]:
    yield reader_bar(read_mlir, "gpu.mlir", 40)
    yield reader_bar(read_mlir, "rocdl.mlir", 40)
    yield reader_bar(read_llvm, "kernel.ll", 40)
    yield reader_bar(read_mlir, "distributed.mlir", None)  # short files of long lines, few of which repeat


if __name__ == "__main__":
    report(bars())
