"""The ub dialect."""

from simgpu.frontends.mlir.dialects.tensor import empty
from simgpu.frontends.mlir.translator import Translator
from simgpu.frontends.mlir.views import View
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import I1


@operation("ub.poison")
def poison(op: Op, build: Translator) -> Value:
    return build.poison(op.result.type, "it is ub.poison")


@operation("ub.poison", on_tensors=True)
def poison_tensor(op: Op, build: Translator) -> View:
    return empty(op, build)


@operation("ub.unreachable")
def unreachable(op: Op, build: Translator) -> None:
    build.require(build.constant(0, I1), kind="poison", message="code marked unreachable is reached")
    build.exit()
