"""How fast MLIR is read. `llvm.py` measures the LLVM IR reader."""

from collections.abc import Iterator

from benchmarks.harness import SHARED, Bar, best_times, report
from simgpu.ir.mlir import read_mlir
from simgpu.ir.source import read_text


def reader_bar(stage: str, at_least: float | None) -> Bar:
    texts = [read_text(path) for path in sorted(SHARED.glob(f"corpus/*/{stage}.mlir.gz"))]
    operations = sum(1 for text in texts for _ in read_mlir(text).walk())
    (seconds,) = best_times(lambda: all(map(read_mlir, texts)), rounds=5)
    name = f"MLIR reader, {stage}: thousands of operations a second"
    return Bar(name, operations / seconds / 1000, at_least=at_least, detail=f"{operations:,} in {len(texts)} files")


def bars() -> Iterator[Bar]:
    yield reader_bar("gpu", 40)
    yield reader_bar("rocdl", 40)
    yield reader_bar("distributed", None)  # short files, in which few lines repeat


if __name__ == "__main__":
    report(bars())
