"""Who does the work at a place in a kernel. Until code is distributed, a whole workgroup or wave does it once."""

from dataclasses import dataclass

from simgpu.frontends.mlir.dialects.forall import Worker, current_worker
from simgpu.frontends.mlir.queries import Query, first_to_ask
from simgpu.frontends.mlir.symbols import ops_reached
from simgpu.frontends.mlir.translator import Translator


@dataclass
class _Entry:
    worker: Worker | None = None  # outside all loops


def worker(build: Translator) -> Worker:
    """WORKGROUP, WAVE or THREAD: each one of these has values of its own here."""
    entry = build.state(_Entry)
    if entry.worker is None:
        is_distributed = first_to_ask(ops_reached(build.module, build.entry), Query.THREAD_ID | Query.LANE_ID)
        entry.worker = Worker.THREAD if is_distributed else Worker.WORKGROUP
    return current_worker(build) or entry.worker


def copies(build: Translator) -> int:
    """How many of them a workgroup has."""
    return {Worker.WORKGROUP: 1, Worker.WAVE: build.workgroup.waves}.get(worker(build), build.workgroup.threads)
