"""Instructions that steer a wave: its mode, its scheduling, its messages and its end."""

from simgpu.fidelity import Level
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import clocks
from simgpu.hardware.mode import Mode, saturates
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program import indices
from simgpu.program.control import exit_early
from simgpu.program.ssa import Value

_OVERFLOW_MODE = 1 | 23 << 6  # how `s_setreg` names FP16_OVFL: register 1, MODE, and one bit of it from bit 23


@operation("rocdl.s.setreg")
def set_mode(op: Op, build: Translator, field: Value, value: Value) -> None:
    """Triton sets FP16_OVFL as a kernel starts. Conversions, f16 arithmetic and the matrix cores obey it."""
    if field.integer != _OVERFLOW_MODE or value.integer is None or build.op not in build.entry.body.ops:
        raise op.error("only setting FP16_OVFL to a constant, in the kernel's first block, is modelled")
    build.state(Mode).fp16_overflow = bool(value.integer & 1)
    build.inexact(Level.ASSUMED if saturates(build) else Level.EXACT)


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
        return [indices.resize(build, clocks.clock(build), op.result.type)]
    build.refuse("messages are not modelled, but for MSG_RTN_GET_REALTIME")
    return [build.zeros(result.type) for result in op.results]


@operation("rocdl.s.memtime", "rocdl.s.memrealtime")
def read_clock(op: Op, build: Translator) -> Value:
    return clocks.clock(build)


@operation("rocdl.endpgm")
def end_program(op: Op, build: Translator) -> None:
    exit_early(build)
