"""Who does the work at a place in a kernel. Until code is distributed, a whole workgroup or wave does it once."""

from simgpu.engine.decoder import Code
from simgpu.ir.attributes import Symbol
from simgpu.ir.core import Op
from simgpu.ops.forall import Worker, current_worker

THREAD_IDS = ("gpu.thread_id", "gpu.lane_id", "gpu.subgroup_id", "gpu.global_id", "rocdl.workitem.id", "rocdl.mbcnt")


def worker(code: Code) -> Worker:
    """WORKGROUP, WAVE or THREAD: each one of these has values of its own here."""
    if worker not in code.memo:
        code.memo[worker] = Worker.THREAD if _is_distributed(code, code.entry, set()) else Worker.WORKGROUP
    return current_worker(code) or code.memo[worker]


def copies(code: Code) -> int:
    """How many of them a workgroup has."""
    return {Worker.WORKGROUP: 1, Worker.WAVE: code.geometry.waves}.get(worker(code), code.geometry.threads)


def _is_distributed(code: Code, function: Op, seen: set[Op]) -> bool:
    seen.add(function)
    for op in function.walk():
        callee = op.attributes.get("callee")
        if op.name.startswith(THREAD_IDS):
            return True
        called = code.symbol(callee) if isinstance(callee, Symbol) else function
        if called not in seen and _is_distributed(code, called, seen):
            return True
    return False
