"""Runs a program over its grid: in batches of workgroups, the batches on threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from math import prod
from threading import Lock

import numpy as np

from simgpu.engine.batch import Batch, Group
from simgpu.engine.buffers import Space, Storage
from simgpu.engine.findings import Findings
from simgpu.engine.memory import Atomic
from simgpu.engine.observer import Observer
from simgpu.engine.printing import Printed
from simgpu.engine.program import Exit, Node, Program
from simgpu.engine.scheduler import Scheduler, Stopped, weave
from simgpu.engine.values import per_element
from simgpu.fidelity import Inexact
from simgpu.garbage import collection_paused
from simgpu.numerics.dtypes import Array

BATCH_LANES = 32768  # calling NumPy costs more than missing the cache; past this, little more is gained
_LEAST_SHARE = 4096  # lanes that are worth a thread of their own
_MAX_THREADS = 256  # each holds a batch, and the system refuses many more
_STOPPING_SECONDS = 0.3  # how long Ctrl-C waits for the other threads, one of which may be compiling
_BATCH_BYTES = 32 << 20  # of LDS, private memory and the widest value together


class Launch:
    def __init__(self, program: Program, arguments: Sequence[Array | None], observers: Sequence[Observer]) -> None:
        """`arguments` holds the bytes of each buffer, and the values of each argument that differs by thread."""
        self.program = program
        self.arguments = arguments
        self.observers = observers
        self.findings = Findings()
        self.notes = Findings()
        self.printed = Printed()
        self.clamped = 0  # lanes' accesses that a buffer resource cut short
        self.visited: set[Node] = set()
        self.stopping = False
        self.storages = dict(self._global_storages())
        geometry = program.geometry
        self.results = [
            np.zeros((geometry.workgroups, geometry.threads, *result.shape), result.dtype) for result in program.results
        ]
        self._lock = Lock()

    @property
    def inexact(self) -> list[Inexact]:
        return sorted({record for node in self.visited for record in node.inexact})

    def run(
        self,
        workgroups: Sequence[int],
        threads: int = 1,
        batch_size: int | None = None,
        progress: Callable[[int], None] | None = None,
    ) -> None:
        """Runs those workgroups, given in ascending order. `progress` hears how many each batch held."""
        self.workgroups = workgroups
        with collection_paused():
            for observer in self.observers:
                observer.start(self)
            self.routines = {node: weave(node, self.observers) for node in self.program.nodes}
        if self._has_global_atomics():  # their order shows in results, so it must not vary
            threads, batch_size = 1, 1 if self._may_take_locks() else None
        size = batch_size or self._batch_size(len(workgroups), threads)
        starts = iter(range(0, len(workgroups), size))
        failures: dict[int, Exception] = {}

        def work() -> None:
            for start in starts:
                try:
                    ids = np.asarray(workgroups[start : start + size], np.int64)
                    self._run_batch(Batch(self, ids))
                except Stopped:
                    return
                except Exception as error:
                    failures[start], self.stopping = error, True
                    return
                if progress:
                    progress(len(ids))

        helpers = min(threads, _MAX_THREADS, -(-len(workgroups) // size)) - 1
        pool = ThreadPoolExecutor(max(helpers, 1))
        futures = []
        try:
            futures += [pool.submit(work) for _ in range(helpers)]
            work()
            for future in futures:
                future.result()
        finally:
            self.stopping = True
            pool.shutdown(wait=False)
            wait(futures, _STOPPING_SECONDS)
        if failures:
            raise failures[min(failures)]
        for observer in self.observers:
            observer.finish()

    def collect(self, group: Group, exit: Exit) -> None:
        """Keeps what the lanes return."""
        batch = group.batch
        for results, value in zip(self.results, exit.read(group)):
            threads, shape = results.shape[1], results.shape[2:]
            mask, value = (
                np.broadcast_to(array, batch.shape + shape).reshape(len(batch.workgroups), -1, *shape)[:, :threads]
                for array in (per_element(group.mask, value), value)
            )
            results[batch.workgroups] = np.where(mask, value, results[batch.workgroups])

    def _run_batch(self, batch: Batch) -> None:
        with np.errstate(all="ignore"):
            for observer in self.observers:
                observer.begin(batch)
            Scheduler(batch).run()
            for observer in self.observers:
                observer.end(batch)
        with self._lock:
            self.clamped += batch.clamped

    def _global_storages(self) -> Iterator[tuple[int, Storage]]:
        for buffer in self.program.buffers:
            if buffer.space is not Space.GLOBAL:
                continue
            given = None if buffer.argument is None else self.arguments[buffer.argument]
            storage = Storage.zeroed(buffer, 1) if given is None else Storage(buffer, given.reshape(1, buffer.size))
            if buffer.contents is not None:
                storage.bytes[0, : buffer.contents.size] = buffer.contents
            yield buffer.id, storage

    def _has_global_atomics(self) -> bool:
        ids = [step.pointer.buffer.integer for step in self.program.steps if isinstance(step, Atomic)]
        return any(id is None or self.program.buffers[id].space is Space.GLOBAL for id in ids)

    def _may_take_locks(self) -> bool:
        """If so, workgroups run one by one, since those that spin would keep the holder from going on."""
        return any(isinstance(step, Atomic) and step.compares and step.node.loops for step in self.program.steps)

    def _batch_size(self, workgroups: int, threads: int) -> int:
        program = self.program
        lanes = program.geometry.waves * program.geometry.wave
        results = [step.result for step in program.steps if step.result]
        widest = max((prod(result.shape) * result.dtype.itemsize for result in results), default=0)
        copies = {Space.GLOBAL: 0, Space.LDS: 1, Space.PRIVATE: lanes}
        footprint = widest * lanes + sum(buffer.size * copies[buffer.space] for buffer in program.buffers)
        size = min(BATCH_LANES // lanes, _BATCH_BYTES // max(footprint, 1))
        share = max(-(-workgroups // threads), _LEAST_SHARE // lanes)
        return max(1, min(size, share))
