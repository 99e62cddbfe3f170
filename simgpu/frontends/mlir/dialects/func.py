"""The func dialect."""

from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.values import Datum


@operation("func.call")
def call(op: Op, build: Translator, *arguments: Datum) -> list[Datum]:
    name = op.attributes["callee"]
    callee = build.symbol(name)
    if not callee.regions or not callee.regions[0].blocks:
        raise op.error(f"@{name.name} is only declared in this file")
    return build.inline(callee.regions[0], arguments)
