"""Barriers."""

from simgpu.frontends.mlir.immediates import immediates
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.barriers import WORKGROUP_BARRIER, fenced_barrier, meet, split_barrier
from simgpu.ir.core import Op
from simgpu.ops.registry import operation
from simgpu.program.ssa import Value


@operation("rocdl.barrier")
def full_barrier(op: Op, build: Translator) -> None:
    fenced_barrier(build, lds=True, global_memory=True)


@operation("rocdl.s.barrier")
def bare_barrier(op: Op, build: Translator) -> None:
    """On gfx12 the backend turns it into a signal and a wait."""
    meet(build)


@operation("rocdl.s.barrier.signal", "rocdl.s.barrier.wait")
def signal_or_wait(op: Op, build: Translator, *operands: Value) -> None:
    (barrier,) = immediates(op, operands, "id")
    split_barrier(
        build, WORKGROUP_BARRIER if barrier & 0xFFFF == 0xFFFF else barrier, signal=op.name.endswith("signal")
    )
