"""Runs a launch: its workgroups in batches, and the batches on threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from math import prod
from threading import Lock
from typing import NamedTuple

import numpy as np

from simgpu.engine import host
from simgpu.engine.batch import Batch
from simgpu.engine.clocks import Clocks, has_clock
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Observer
from simgpu.engine.provenance import Provenance, pointer_flow
from simgpu.engine.residents import Queue, Residents
from simgpu.engine.scheduler import Stopped
from simgpu.engine.spins import spin_loops
from simgpu.engine.weaving import weave
from simgpu.garbage import collection_paused
from simgpu.program.buffers import Space
from simgpu.program.program import Program
from simgpu.program.steps import Atomic, MemoryStep

BATCH_LANES = 32768  # calling NumPy costs more than missing the cache; past this, little more is gained
_CONTENDING_LANES = 8192  # each time that a lock changes hands, all lanes of the batch make a trip
_LEAST_SHARE = 4096  # lanes that are worth a thread of their own
_MAX_THREADS = 256  # each holds a batch, and the system refuses many more
_STOPPING_SECONDS = 0.3  # how long Ctrl-C waits for the other threads, one of which may be compiling
_BATCH_BYTES = 32 << 20  # of LDS, private memory and the widest value together


class Company(NamedTuple):
    """Workgroups that run only for as long as those of the launch wait."""

    workgroups: Sequence[int]
    observers: Sequence[Observer]  # some of the launch's


def run(
    launch: Launch,
    observers: Sequence[Observer] = (),
    threads: int = 1,
    batch_size: int | None = None,
    progress: Callable[[int], None] | None = None,
    company: Company | None = None,
) -> bool:
    """`progress` hears how many workgroups each batch held. False if some never end, which is then a finding."""
    program, workgroups, lock = launch.program, launch.workgroups, Lock()
    own: list[Observer] = [Provenance()] if program.analysis(pointer_flow) else []
    own += [Clocks()] if program.analysis(has_clock) else []
    observers = [*own, *observers]
    with collection_paused():
        for observer in observers:
            observer.start(launch)
        routines = weave(program, observers) if observers else program.analysis(weave)
        loops = spin_loops(launch)
    waits_in = {space for loop in loops.values() for space in loop.spaces}
    # The order of atomics, and of waves that wait, shows in results. So it must not vary.
    in_order = Space.GLOBAL in waits_in or has_global_atomics(launch)
    if in_order or any(loop.may_change for loop in loops.values()):
        size = ordered_batch_size(
            launch, contends=any(isinstance(step, Atomic) for loop in loops.values() for step in loop.polls)
        )
    else:
        size = batch_size or _batch_size(program, len(workgroups), threads, BATCH_LANES)
    reserve = None
    if company and Space.GLOBAL in waits_in:
        watching = [*own, *company.observers]
        others = [each for each in company.workgroups if each not in workgroups]
        reserve = Queue(others, size, watching, weave(program, watching), lambda batch: None)
    share = max(len(workgroups), 1) if in_order else size
    starts, outcomes = range(0, len(workgroups), share), set()

    def ended(batch: Batch) -> None:
        host.batch_ended(batch)
        with lock:
            launch.clamped += batch.clamped
        if progress:
            progress(len(batch.workgroups))

    def run_share(start: int) -> None:
        queue = Queue(workgroups[start : start + share], size, observers, routines, ended)
        with np.errstate(all="ignore"):
            outcomes.add(Residents(launch, loops, queue, reserve).run())

    on_threads(launch, run_share, starts, threads)
    for observer in observers if all(outcomes) else ():
        observer.finish()
    return all(outcomes)


def on_threads(launch: Launch, job: Callable[[int], None], items: Sequence[int], threads: int) -> None:
    """A failure stops the launch. Of several, that of the lowest item is raised."""
    pending, threads = iter(items), min(threads, _MAX_THREADS, len(items))
    failures: dict[int, Exception] = {}

    def work() -> None:
        with suppress(Stopped):
            for item in pending:
                try:
                    job(item)
                except Stopped:
                    raise
                except Exception as error:
                    failures[item], launch.stopping = error, True
                    return

    if threads <= 1:
        work()
    else:
        pool, futures = ThreadPoolExecutor(threads - 1), []
        try:
            futures += [pool.submit(work) for _ in range(threads - 1)]
            work()
            for future in futures:
                future.result()
        finally:
            launch.stopping = True
            pool.shutdown(wait=False)
            wait(futures, _STOPPING_SECONDS)
    if failures:
        raise failures[min(failures)]


def atomics_of(program: Program) -> list[MemoryStep]:
    """The steps whose order shows in the results of a kernel that has no race."""
    accesses = (step for step in program.steps if isinstance(step, MemoryStep))
    return [step for step in accesses if isinstance(step, Atomic) or (step.is_atomic and step.writes)]


def has_global_atomics(launch: Launch) -> bool:
    atomics = launch.program.analysis(atomics_of)
    return any(buffer.space is Space.GLOBAL for step in atomics for buffer in launch.reached[step])


def ordered_batch_size(launch: Launch, *, contends: bool = False) -> int:
    """Of a launch in which the order of the workgroups shows. It `contends` if its waves wait for locks."""
    return _batch_size(launch.program, len(launch.workgroups), 1, _CONTENDING_LANES if contends else BATCH_LANES)


def _batch_size(program: Program, workgroups: int, threads: int, most_lanes: int) -> int:
    lanes = program.workgroup.waves * program.workgroup.wave
    size = min(most_lanes // lanes, _BATCH_BYTES // max(program.analysis(_workgroup_bytes), 1))
    share = max(-(-workgroups // threads), _LEAST_SHARE // lanes)
    return max(1, min(size, share))


def _workgroup_bytes(program: Program) -> int:
    lanes = program.workgroup.waves * program.workgroup.wave
    results = [step.result for step in program.steps if step.result]
    widest = max((prod(result.shape) * result.dtype.itemsize for result in results), default=0)
    copies = {Space.GLOBAL: 0, Space.LDS: 1, Space.PRIVATE: lanes}
    return widest * lanes + sum(buffer.size * copies[buffer.space] for buffer in program.buffers)
