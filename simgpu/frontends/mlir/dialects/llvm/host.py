"""What needs the host, as `printf` and a failed `assert` do. It is refused only if a lane gets there."""

from simgpu.frontends.mlir.translator import Translator
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value
from simgpu.program.types import I32, Type


def refused_if_reached(build: Translator, cause: str, type: Type) -> Value:
    build.refuse(f"{cause}: printf, malloc and a failed assert need the host")
    return build.zeros(type)


@operation("rocdl.s.sendmsg", "rocdl.s.sendmsg.rtn", "rocdl.s.sendmsghalt")
def send_message(op: Op, build: Translator, *_: Value) -> list[Value]:
    reply = refused_if_reached(build, "messages are not modelled", op.results[0].type if op.results else I32)
    return [reply] * len(op.results)
