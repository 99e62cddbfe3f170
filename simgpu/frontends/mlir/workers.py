"""Who does the work at a place in a kernel.

An `scf.forall` deals its iterations out to the workgroups, waves, threads or lanes that its mapping names. Until code
is distributed, a whole workgroup or wave does it once.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from simgpu.frontends.mlir.queries import Query, first_to_ask
from simgpu.frontends.mlir.symbols import ops_reached
from simgpu.frontends.mlir.translator import Translator
from simgpu.hardware import ids
from simgpu.ir import core as ir
from simgpu.ir.attributes import Opaque
from simgpu.ir.core import Op
from simgpu.program import indices
from simgpu.program.control import counted_loop
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value


class Worker(Enum):
    WORKGROUP, WAVE, THREAD, LANE, EVERYONE = range(5)


@dataclass
class _Around:
    """What the loops around a place have dealt out."""

    worker: Worker | None = None
    team: tuple[Value, int] | None = (
        None  # this workgroup's number among those that share an iteration, and how many do
    )


_WORKERS = {
    "iree_codegen.workgroup_mapping": Worker.WORKGROUP,
    "gpu.block": Worker.WORKGROUP,
    "gpu.warp": Worker.WAVE,
    "gpu.thread": Worker.THREAD,
    "gpu.lane": Worker.LANE,
    "iree_gpu.lane_id": Worker.LANE,
    "iree_linalg_ext.split_reduction_mapping": Worker.WORKGROUP,
}


def worker_of(op: Op) -> Worker:
    names = {mapping.name for mapping in op.attributes.get("mapping", ())}
    if len(names) > 1 or names - _WORKERS.keys():
        raise op.error(f"the mapping {', '.join(sorted(names))} is not modelled")
    return _WORKERS[names.pop()] if names else Worker.EVERYONE


def current_worker(build: Translator) -> Worker | None:
    """The wave or thread that the innermost loop around this place gives its iterations to."""
    return build.state(_Around).worker


def bounds_of(op: Op) -> list[tuple[int | ir.Value, ...]]:
    """Start, stop and step for each dimension."""
    names = "staticLowerBound", "staticUpperBound", "staticStep"
    return list(zip(*(op.mixed(name, values) for name, values in zip(names, op.segments()))))


def trip_counts(op: Op, build: Translator) -> list[Value]:
    spans = [(indices.linear(build, (build[b],), (build[a], -1)), build[step]) for a, b, step in bounds_of(op)]
    return [indices.combine(build, Opcode.SMAX, indices.ceil_divide(build, *span), 0) for span in spans]


def distribute(op: Op, build: Translator, body: Callable[[list[Value]], None]) -> None:
    """Builds `body(counters)` for each worker's share. There may be any number of workers: they take turns."""
    worker, counts, bounds = worker_of(op), trip_counts(op, build), bounds_of(op)
    around = current_worker(build)
    if around is not None and worker is not Worker.EVERYONE:  # only those that share this iteration can help
        helped = around is Worker.WAVE and worker in (Worker.THREAD, Worker.LANE)
        worker = Worker.LANE if helped else Worker.EVERYONE
    mapping = op.attributes.get("mapping") or ()
    slowest_first = sorted(range(len(counts)), key=lambda axis: -_significance(mapping[axis]) if mapping else axis)

    def trip(flat: Value) -> tuple[()]:
        digits = indices.delinearize(build, flat, [counts[axis] for axis in slowest_first[1:]])
        trips = dict(zip(slowest_first, digits))
        body(
            [indices.linear(build, (build[a],), (trips[axis], build[step])) for axis, (a, _, step) in enumerate(bounds)]
        )
        return ()

    first, workers = _share(build, worker)
    total, outer = indices.multiply(build, *counts), build.state(_Around).team
    if worker is Worker.WORKGROUP:
        # A split reduction has a second such loop inside. Each iteration gets a team for it, unless tensors pass.
        team = workers // total.integer if total.integer and not workers % total.integer and _splits(op) else 1
        first, member = indices.delinearize(build, first, [team])
        build.state(_Around).team, workers = (member, team), workers // team
    build.state(_Around).worker = {Worker.WAVE: worker, Worker.THREAD: worker, Worker.LANE: Worker.THREAD}.get(
        worker, around
    )
    if total.integer == workers:
        trip(first)
    else:
        counted_loop(build, first, total, build[workers], (), trip)
    build.state(_Around).worker, build.state(_Around).team = around, outer


def inner_workgroup_loop(op: Op) -> Op | None:
    return next((each for each in op.body.ops if each.name == op.name and worker_of(each) is Worker.WORKGROUP), None)


def _splits(op: Op) -> bool:
    return not op.results and inner_workgroup_loop(op) is not None


def workgroups_available(build: Translator) -> int:
    """To a loop over workgroups at this place."""
    team = build.state(_Around).team
    return team[1] if team else build.fix(ids.workgroups(build)).integer or 1


def in_step(op: Op, build: Translator, body: Callable[[list[Value]], None]) -> None:
    """A loop over a workgroup's threads or waves starts and ends with all of them in step."""
    synchronised = worker_of(op) in (Worker.THREAD, Worker.WAVE) and current_worker(build) is None
    if synchronised:
        build.emit("gpu.barrier", type=[])
    distribute(op, build, body)
    if synchronised:
        build.emit("gpu.barrier", type=[])


def _share(build: Translator, worker: Worker) -> tuple[Value, int]:
    """This worker's number, and how many there are."""
    geometry = build.workgroup
    match worker:
        case Worker.WORKGROUP:
            return build.state(_Around).team or (ids.flat_workgroup_id(build), workgroups_available(build))
        case Worker.WAVE:
            return ids.wave_id(build), geometry.waves
        case Worker.THREAD:
            return ids.flat_thread_id(build), geometry.threads
        case Worker.LANE:
            return build.lane_ids(), min(geometry.wave, geometry.threads)
    return build[0], 1


def _significance(mapping: Opaque) -> int:
    """x, y, z, z:1, ... or linear_dim_0, linear_dim_1, ...: the least varies fastest."""
    axis = re.match(r"\s*([xyz])\b", mapping.body or "")
    number = re.search(r"\d+", mapping.body or "")
    return ("xyz".index(axis[1]) if axis else 0) + (int(number[0]) if number else 0)


@dataclass
class _Entry:
    worker: Worker | None = None  # outside all loops


def worker_here(build: Translator) -> Worker:
    """WORKGROUP, WAVE or THREAD: each one of these has values of its own here."""
    entry = build.state(_Entry)
    if entry.worker is None:
        is_distributed = first_to_ask(ops_reached(build.module, build.entry), Query.THREAD_ID | Query.LANE_ID)
        entry.worker = Worker.THREAD if is_distributed else Worker.WORKGROUP
    return current_worker(build) or entry.worker


def copies(build: Translator) -> int:
    """How many of them a workgroup has."""
    return {Worker.WORKGROUP: 1, Worker.WAVE: build.workgroup.waves}.get(worker_here(build), build.workgroup.threads)
