"""The meaning of operations that only tell the compiler something."""

from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.program.ssa import Value
from simgpu.program.values import Datum


def unchanged(op: Op, build: Translator, value: Datum, *_: Value) -> Datum:
    return value
