"""The func dialect."""

from simgpu.frontends.mlir import calls
from simgpu.frontends.mlir.call_graph import has_body
from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.values import Datum, Pointer


@operation("func.call")
def call(op: Op, build: Translator, *arguments: Datum) -> list[Datum]:
    name = op.attributes["callee"]
    callee = build.symbol(name)
    if not has_body(callee):
        raise op.error(f"@{name.name} is only declared in this file")
    return calls.call(build, callee, arguments)


@operation("func.constant")
def constant(op: Op, build: Translator) -> Pointer:
    return calls.function_pointer(build, build.symbol(op.attributes["value"]))


@operation("func.call_indirect")
def call_indirect(op: Op, build: Translator, pointer: Pointer, *arguments: Datum) -> list[Datum]:
    return calls.call_through(op, build, pointer, lambda callee: calls.call(build, callee, arguments))
