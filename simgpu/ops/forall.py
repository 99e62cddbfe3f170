"""`scf.forall`: its iterations are dealt out to the workgroups, waves, threads or lanes that its mapping names."""

import re
from collections.abc import Callable
from enum import Enum

import numpy as np

from simgpu.engine.decoder import Code
from simgpu.engine.values import Datum, Register
from simgpu.ir.attributes import Opaque
from simgpu.ir.core import Op, Value
from simgpu.ops import ids, indices
from simgpu.ops.control import counted_loop
from simgpu.ops.registry import operation


class Worker(Enum):
    WORKGROUP, WAVE, THREAD, LANE, EVERYONE = range(5)


_TEAM = "team"  # in `code.memo`: this workgroup's number among those that share an iteration, and how many do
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


def current_worker(code: Code) -> Worker | None:
    """The wave or thread that the innermost loop around this place gives its iterations to."""
    return code.memo.get(Worker)


def bounds_of(op: Op) -> list[tuple[int | Value, ...]]:
    """Start, stop and step for each dimension."""
    names = "staticLowerBound", "staticUpperBound", "staticStep"
    return list(zip(*(op.mixed(name, values) for name, values in zip(names, op.segments()))))


def trip_counts(op: Op, code: Code) -> list[Register]:
    spans = [(indices.linear(code, (code[b],), (code[a], -1)), code[step]) for a, b, step in bounds_of(op)]
    return [indices.combine(code, np.maximum, indices.ceil_divide(code, *span), 0) for span in spans]


def distribute(op: Op, code: Code, body: Callable[[list[Register]], None]) -> None:
    """Builds `body(counters)` for each worker's share. There may be any number of workers: they take turns."""
    worker, counts, bounds = worker_of(op), trip_counts(op, code), bounds_of(op)
    around = current_worker(code)
    if around is not None and worker is not Worker.EVERYONE:  # only those that share this iteration can help
        helped = around is Worker.WAVE and worker in (Worker.THREAD, Worker.LANE)
        worker = Worker.LANE if helped else Worker.EVERYONE
    mapping = op.attributes.get("mapping") or ()
    slowest_first = sorted(range(len(counts)), key=lambda axis: -_significance(mapping[axis]) if mapping else axis)

    def trip(flat: Register) -> tuple[()]:
        digits = indices.delinearize(code, flat, [counts[axis] for axis in slowest_first[1:]])
        trips = dict(zip(slowest_first, digits))
        body([indices.linear(code, (code[a],), (trips[axis], code[step])) for axis, (a, _, step) in enumerate(bounds)])
        return ()

    first, workers = _share(code, worker)
    total, outer = indices.multiply(code, *counts), code.memo.get(_TEAM)
    if worker is Worker.WORKGROUP:
        # A split reduction has a second such loop inside. Each iteration gets a team for it, unless tensors pass.
        team = workers // total.integer if total.integer and not workers % total.integer and _splits(op) else 1
        first, member = indices.delinearize(code, first, [team])
        code.memo[_TEAM], workers = (member, team), workers // team
    code.memo[Worker] = {Worker.WAVE: worker, Worker.THREAD: worker, Worker.LANE: Worker.THREAD}.get(worker, around)
    if total.integer == workers:
        trip(first)
    else:
        counted_loop(code, first, total, code[workers], (), trip)
    code.memo[Worker], code.memo[_TEAM] = around, outer


def inner_workgroup_loop(op: Op) -> Op | None:
    return next((each for each in op.body.ops if each.name == op.name and worker_of(each) is Worker.WORKGROUP), None)


def _splits(op: Op) -> bool:
    return not op.results and inner_workgroup_loop(op) is not None


def workgroups_available(code: Code) -> int:
    """To a loop over workgroups at this place."""
    return (code.memo.get(_TEAM) or (None, code.geometry.workgroups))[1]


@operation("scf.forall")
def forall(op: Op, code: Code, *_: Datum) -> None:
    def body(counters: list[Register]) -> None:
        code.bind(op.body.arguments, counters)
        code.decode(op.body.ops[:-1])

    in_step(op, code, body)


def in_step(op: Op, code: Code, body: Callable[[list[Register]], None]) -> None:
    """A loop over a workgroup's threads or waves starts and ends with all of them in step."""
    synchronised = worker_of(op) in (Worker.THREAD, Worker.WAVE) and current_worker(code) is None
    if synchronised:
        code.emit("gpu.barrier", type=[])
    distribute(op, code, body)
    if synchronised:
        code.emit("gpu.barrier", type=[])


def _share(code: Code, worker: Worker) -> tuple[Register, int]:
    """This worker's number, and how many there are."""
    geometry = code.geometry
    match worker:
        case Worker.WORKGROUP:
            return code.memo.get(_TEAM) or (ids.flat_workgroup_id(code), geometry.workgroups)
        case Worker.WAVE:
            return ids.wave_id(code), geometry.waves
        case Worker.THREAD:
            return ids.flat_thread_id(code), geometry.threads
        case Worker.LANE:
            return code.lane_ids(), min(geometry.wave, geometry.threads)
    return code[0], 1


def _significance(mapping: Opaque) -> int:
    """x, y, z, z:1, ... or linear_dim_0, linear_dim_1, ...: the least varies fastest."""
    axis = re.match(r"\s*([xyz])\b", mapping.body or "")
    number = re.search(r"\d+", mapping.body or "")
    return ("xyz".index(axis[1]) if axis else 0) + (int(number[0]) if number else 0)
