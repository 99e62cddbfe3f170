"""Barriers and counter waits."""

from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware.barriers import fenced_barrier
from simgpu.hardware.waits import wait_for
from simgpu.ir.core import Op
from simgpu.ops.registry import operation


@operation("amdgpu.lds_barrier")
def lds_barrier(op: Op, build: Translator) -> None:
    fenced_barrier(build, lds=True, global_memory=False)


@operation("amdgpu.memory_counter_wait")
def memory_counter_wait(op: Op, build: Translator) -> None:
    if "tensor" in op.attributes:
        raise op.error(f"{build.target} has no tensor counter")
    counts = {f"{name}cnt": int(op.attributes[name]) for name in ("ds", "load", "store") if name in op.attributes}
    if "storecnt" in counts and not build.target.has("split_counters"):
        # The lowering adds the two into vmcnt, even on gfx11, where that counts no store.
        counts["loadcnt"] = counts.get("loadcnt", 0) + counts.pop("storecnt")
    wait_for(build, counts)


@operation("amdgpu.sched_barrier")
def scheduling_barrier(op: Op, build: Translator) -> None:
    """Changes when instructions issue, and no result."""
