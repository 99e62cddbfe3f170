"""`linalg.softmax`, in the steps into which IREE decomposes it."""

from functools import partial
from math import inf

from simgpu.frontends.mlir.structured.composing import Operand, accumulating, generic, new_operand
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.core import Op
from simgpu.ops.registry import operation


@operation("linalg.softmax")
def softmax(op: Op, build: Translator, source: View, result: View) -> None:
    sizes, loops = source.sizes, range(len(source.sizes))
    rows, step = [loop for loop in loops if loop != op.attributes["dimension"]], partial(generic, build, sizes)
    x, y = Operand(source, loops), Operand(result, loops)
    most, total = (new_operand(build, sizes, rows, source.element, initial) for initial in (-inf, 0.0))
    step(x, most, body=accumulating("arith.maxnumf"))
    step(x, most, y, body=lambda do, x, most, _: do("math.exp", do("arith.subf", x, most)))
    step(y, total, body=accumulating("arith.addf"))
    step(total, y, body=lambda do, total, y: do("arith.divf", y, total))
