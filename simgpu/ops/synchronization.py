"""Barriers, fences, counter waits and scheduling hints."""

from simgpu.engine.decoder import Code
from simgpu.ir.core import Op
from simgpu.ops.registry import operation


@operation("gpu.barrier", "amdgpu.lds_barrier", "rocdl.s.barrier")
def barrier(op: Op, code: Code) -> None:
    code.arrive()
    code.wait()


@operation("amdgpu.sched_barrier", "rocdl.sched.barrier", "rocdl.s.setprio")
def scheduling_hint(op: Op, code: Code) -> None:
    """Changes when instructions issue, and no result."""
