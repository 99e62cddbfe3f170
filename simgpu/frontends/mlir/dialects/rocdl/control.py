"""Instructions that steer a wave: its scheduling, its messages and its end."""

from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import clocks
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.control import exit_early
from simgpu.program.ssa import Value
from simgpu.program.values import Datum


@operation(
    "rocdl.sched.barrier",
    "rocdl.sched.group.barrier",
    "rocdl.iglp.opt",
    "rocdl.wave.barrier",
    "rocdl.s.setprio",
    "rocdl.s.nop",
    "rocdl.s.sleep",
)
def scheduling_hint(op: Op, build: Translator, *operands: Value) -> None:
    """Changes when instructions issue, and no result."""


@operation("rocdl.s.sendmsg", "rocdl.s.sendmsg.rtn", "rocdl.s.sendmsghalt")
def send_message(op: Op, build: Translator, *operands: Value) -> list[Value]:
    if op.results and [each.integer for each in operands] == [clocks.GET_REALTIME]:
        build.target.require("answered_messages")
        return [indices.resize(build, clocks.clock(build), op.result.type)]
    build.refuse("messages are not modelled, but for MSG_RTN_GET_REALTIME")
    return [build.zeros(result.type) for result in op.results]


@operation("rocdl.s.memtime", "rocdl.s.memrealtime")
def read_clock(op: Op, build: Translator) -> Value:
    build.target.require("memtime")
    return clocks.clock(build)


@operation("rocdl.endpgm")
def end_program(op: Op, build: Translator) -> None:
    exit_early(build)


@operation("rocdl.dead")
def dead(op: Op, build: Translator) -> Datum:
    return build.emit("llvm.mlir.poison", type=op.result.type)
