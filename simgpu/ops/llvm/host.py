"""What needs the host, as `printf` and a failed `assert` do. It is refused only if a lane gets there."""

from simgpu.engine.batch import Group
from simgpu.engine.decoder import Code
from simgpu.engine.values import Register
from simgpu.ir.core import Op
from simgpu.ir.types import I32, Type
from simgpu.numerics.dtypes import Array
from simgpu.ops.registry import operation


def refused_if_reached(code: Code, cause: str, type: Type) -> Register:
    error = code.op.error(f"{cause}: printf, malloc and a failed assert need the host")

    def refuse(group: Group) -> Array:
        raise error

    return code.state(refuse, type)


@operation("rocdl.s.sendmsg", "rocdl.s.sendmsg.rtn", "rocdl.s.sendmsghalt")
def send_message(op: Op, code: Code, *_: Register) -> list[Register]:
    reply = refused_if_reached(code, "messages are not modelled", op.results[0].type if op.results else I32)
    return [reply] * len(op.results)
