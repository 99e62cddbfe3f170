"""Runs a launch: its workgroups in batches, and the batches on threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from math import prod
from threading import Lock

import numpy as np

from simgpu.engine.batch import Batch
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Observer
from simgpu.engine.provenance import Provenance, pointer_flow
from simgpu.engine.scheduler import Scheduler, Stopped
from simgpu.engine.weaving import weave
from simgpu.garbage import collection_paused
from simgpu.program.buffers import Space
from simgpu.program.opcodes import Opcode
from simgpu.program.program import Program
from simgpu.program.steps import Atomic

BATCH_LANES = 32768  # calling NumPy costs more than missing the cache; past this, little more is gained
_LEAST_SHARE = 4096  # lanes that are worth a thread of their own
_MAX_THREADS = 256  # each holds a batch, and the system refuses many more
_STOPPING_SECONDS = 0.3  # how long Ctrl-C waits for the other threads, one of which may be compiling
_BATCH_BYTES = 32 << 20  # of LDS, private memory and the widest value together


def run(
    launch: Launch,
    observers: Sequence[Observer] = (),
    threads: int = 1,
    batch_size: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> None:
    """`progress` hears how many workgroups each batch held."""
    program, workgroups = launch.program, launch.workgroups
    if program.analysis(pointer_flow):
        observers = [Provenance(), *observers]
    with collection_paused():
        for observer in observers:
            observer.start(launch)
        routines = weave(program, observers) if observers else program.analysis(weave)
    if _has_global_atomics(launch):  # their order shows in results, so it must not vary
        threads, batch_size = 1, 1 if program.analysis(_may_take_locks) else None
    size = batch_size or _batch_size(program, len(workgroups), threads)
    starts, lock = range(0, len(workgroups), size), Lock()

    def run_batch(start: int) -> None:
        batch = Batch(launch, np.asarray(workgroups[start : start + size], np.int64))
        with np.errstate(all="ignore"):
            for observer in observers:
                observer.begin(batch)
            Scheduler(batch, routines).run(observers)
            for observer in observers:
                observer.end(batch)
        with lock:
            launch.clamped += batch.clamped
        if progress:
            progress(len(batch.workgroups))

    _on_threads(launch, run_batch, starts, min(threads, _MAX_THREADS, len(starts)))
    for observer in observers:
        observer.finish()


def _on_threads(launch: Launch, job: Callable[[int], None], items: Sequence[int], threads: int) -> None:
    """A failure stops the launch. Of several, that of the lowest item is raised."""
    pending = iter(items)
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


def _atomics(program: Program) -> list[Atomic]:
    return [step for step in program.steps if isinstance(step, Atomic)]


def _has_global_atomics(launch: Launch) -> bool:
    atomics = launch.program.analysis(_atomics)
    return any(buffer.space is Space.GLOBAL for step in atomics for buffer in launch.reached[step])


def _may_take_locks(program: Program) -> bool:
    """If so, workgroups run one by one, since those that spin would keep the holder from going on."""
    return any(step.opcode is Opcode.COMPARE_EXCHANGE and step.block.loops for step in program.analysis(_atomics))


def _batch_size(program: Program, workgroups: int, threads: int) -> int:
    lanes = program.workgroup.waves * program.workgroup.wave
    size = min(BATCH_LANES // lanes, _BATCH_BYTES // max(program.analysis(_workgroup_bytes), 1))
    share = max(-(-workgroups // threads), _LEAST_SHARE // lanes)
    return max(1, min(size, share))


def _workgroup_bytes(program: Program) -> int:
    lanes = program.workgroup.waves * program.workgroup.wave
    results = [step.result for step in program.steps if step.result]
    widest = max((prod(result.shape) * result.dtype.itemsize for result in results), default=0)
    copies = {Space.GLOBAL: 0, Space.LDS: 1, Space.PRIVATE: lanes}
    return widest * lanes + sum(buffer.size * copies[buffer.space] for buffer in program.buffers)
