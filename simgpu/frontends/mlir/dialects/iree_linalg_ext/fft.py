"""`iree_linalg_ext.fft`: one stage of butterflies along the last dimension, in place."""

from math import tau

from simgpu.frontends.mlir.structured.composing import Body, Operand, generic
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir import core as ir
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.ssa import Value
from simgpu.program.types import I32, INDEX


@operation("iree_linalg_ext.fft")
def fft(op: Op, build: Translator, stage: Value, *operands: View) -> None:
    """Without arrays of the roots of unity, it works them out."""
    *roots, real, imaginary = operands
    if stage.integer is None or not 0 < stage.integer < 32:
        raise op.error("its stage must be a constant from 1 to 31")
    half, rank = 1 << stage.integer - 1, len(real.sizes)
    sizes = (*real.sizes[:-1], build.emit("arith.divui", real.sizes[-1], build[2 * half]), build[half])

    def wing(view: View, start: int) -> Operand:
        step = view.strides[-1]
        offset = indices.linear(build, (view.offset,), (step, start))
        strides = (*view.strides[:-1], indices.multiply(build, step, 2 * half), step)
        return Operand(view._replace(offset=offset, sizes=sizes, strides=strides), range(rank + 1))

    def computed_root(do: Body) -> list[ir.Value]:
        place = do("arith.index_cast", do("linalg.index", type=INDEX, dim=rank), type=I32)
        step = do.constant(-tau / (2 * half), real.element)
        angle = do("arith.mulf", step, do("arith.sitofp", place, type=real.element))
        return [do("math.cos", angle), do("math.sin", angle)]

    def butterfly(do: Body, *elements: ir.Value) -> list[ir.Value]:
        *root, low_real, low_imaginary, u, v = elements
        x, y = root or computed_root(do)
        turned_real = do("arith.subf", do("arith.mulf", x, u), do("arith.mulf", y, v))
        turned_imaginary = do("arith.addf", do("arith.mulf", x, v), do("arith.mulf", y, u))
        pairs = (low_real, turned_real), (low_imaginary, turned_imaginary)
        return [do(name, *pair) for name in ("arith.addf", "arith.subf") for pair in pairs]

    wings = [wing(view, start) for start in (0, half) for view in (real, imaginary)]
    generic(build, sizes, *(Operand(each, [rank]) for each in roots), *wings, body=butterfly)
