"""Runs a Triton kernel for gfx942 on NumPy arrays, with no GPU. Needs `pip install '.[triton]'`."""

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

import simgpu


@triton.jit
def matmul(a, b, c, m, n, k, TILE: tl.constexpr):
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, TILE):
        steps = start + tl.arange(0, TILE)
        x = tl.load(a + rows * k + steps[None, :], mask=(rows < m) & (steps[None, :] < k), other=0.0)
        y = tl.load(b + steps[:, None] * n + columns, mask=(steps[:, None] < k) & (columns < n), other=0.0)
        total = tl.dot(x, y, total)
    tl.store(c + rows * n + columns, total, mask=(rows < m) & (columns < n))


def main() -> None:
    m, n, k, tile = 70, 50, 100, 32
    signature = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "m": "i32", "n": "i32", "k": "i32", "TILE": "constexpr"}
    source = ASTSource(matmul, signature, constexprs={"TILE": tile})
    compiled = triton.compile(source, target=GPUTarget("hip", "gfx942", 64), options={"enable_fp_fusion": False})

    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(np.float16) for shape in ((m, k), (k, n)))
    c = np.zeros((m, n), np.float32)

    # The IR holds the target and the block, but not the grid or the size of LDS. Triton adds two scratch pointers to
    # every kernel, which this one does not use.
    kernel = simgpu.parse(compiled.asm["llir"])
    grid = triton.cdiv(m, tile), triton.cdiv(n, tile)
    kernel.launch(a, b, c, m, n, k, None, None, grid=grid, shared_bytes=compiled.metadata.shared)

    exact = a.astype(np.float64) @ b.astype(np.float64)
    np.testing.assert_allclose(c, exact, atol=1e-4)
    print(f"The result agrees with NumPy to {np.abs(c - exact).max():.1e}, and no check found a fault.")


if __name__ == "__main__":
    main()
