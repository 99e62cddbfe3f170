"""Source-level linalg on tensors, checks on, against NumPy doing the same sums in the same order."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

import numpy as np

import simgpu
from benchmarks.harness import Bar, best_times, report


def contraction(name: str, a: np.ndarray, b: np.ndarray) -> simgpu.Kernel:
    left, right, result = (
        f"tensor<{'x'.join(map(str, shape))}x{element}>"
        for shape, element in ((a.shape, "f16"), (b.shape, "f16"), (a.shape[:1] + b.shape[1:], "f32"))
    )
    text = f"""func.func @f(%a: {left}, %b: {right}) -> {result} {{
      %zeros = arith.constant dense<0.0> : {result}
      %r = linalg.{name} ins(%a, %b : {left}, {right}) outs(%zeros : {result}) -> {result}
      return %r : {result}
    }}"""
    return simgpu.parse(text, target="gfx942")


def in_order(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    total = np.zeros(a.shape[:1] + b.shape[1:], np.float32)
    for column, row in zip(a.T, b):
        total += np.multiply.outer(column.astype(np.float32), row.astype(np.float32))
    return total


def bars() -> Iterator[Bar]:
    random = np.random.default_rng(0)
    for name, shapes in (("matmul", [(256, 256), (256, 256)]), ("matvec", [(32000, 4096), (4096,)])):
        a, b = (np.resize(random.standard_normal(65521).astype(np.float16), shape) for shape in shapes)
        launch = partial(contraction(name, a, b).launch, a, b)
        assert np.array_equal(launch().results[0], in_order(a, b))
        ours, numpy = best_times(launch, partial(in_order, a, b), rounds=1)
        title = f"linalg.{name}, {'x'.join(map(str, a.shape + b.shape[1:]))} f16"
        yield Bar(f"{title}: time over NumPy's", ours / numpy, at_most=6, detail=f"{ours:.2f} s")
        tracemalloc.start()
        launch()
        yield Bar(f"{title}: MiB at most", tracemalloc.get_traced_memory()[1] / 2**20, at_most=16)
        tracemalloc.stop()


if __name__ == "__main__":
    report(bars())
