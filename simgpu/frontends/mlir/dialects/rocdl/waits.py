"""Counter waits and async marks."""

from simgpu.frontends.mlir.immediates import immediates
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.waits import combined_wait, single_wait
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ordering import AsyncMark, AsyncWait
from simgpu.program.ssa import Value

# Async copies on the targets that are modelled all belong to this stage; marks of other stages do not count them.
_COPY_STAGE, _COPY_STAGE_BIT = "buffer_global_load", 1 << 5


@operation("rocdl.s.waitcnt", "rocdl.waitcnt")
def s_waitcnt(op: Op, build: Translator, *operands: Value) -> None:
    combined_wait(build, immediates(op, operands, "bitfield")[0])


@operation("rocdl.s.wait.*")
def s_wait(op: Op, build: Translator, *operands: Value) -> None:
    single_wait(build, op.name.removeprefix("rocdl.s.wait.").replace(".", "_"), immediates(op, operands, "count")[0])


@operation("rocdl.asyncmark")
def async_mark(op: Op, build: Translator, *mask: Value) -> None:
    if _covers_copies(op, build, mask):
        build.notice(AsyncMark())


@operation("rocdl.wait.asyncmark")
def wait_async_mark(op: Op, build: Translator, *operands: Value) -> None:
    if _covers_copies(op, build, operands if "count" in op.attributes else operands[1:]):
        build.notice(AsyncWait(immediates(op, operands[: 0 if "count" in op.attributes else 1], "count")[0] & 0xFFFF))


def _covers_copies(op: Op, build: Translator, mask: tuple[Value, ...]) -> bool:
    stages = immediates(op, mask, "stages")[0] if mask else op.attributes.get("stages", 0)
    if isinstance(stages, int):
        return stages == 0 or bool(stages & _COPY_STAGE_BIT)
    return not {"all", _COPY_STAGE}.isdisjoint(op.flags("stages"))
