"""Shares the stages of a log among processes: reading and translating is Python's work, which threads cannot share."""

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from typing import Any, TypeVar

from simgpu.errors import InputError
from simgpu.garbage import collection_paused
from simgpu.runtime.counts import host_threads
from simgpu.runtime.executable import Settings
from simgpu.verify.processes import process_pool

_WORTH_A_PROCESS = 16  # stages

_Stage = TypeVar("_Stage")
_Result = TypeVar("_Result")
_inherited: list[Callable[[int], Any]] = []  # how a forked worker gets its job, which cannot be pickled


def run_each(
    run: Callable[[_Stage, Settings], _Result], stages: Sequence[_Stage], settings: Settings
) -> Iterator[_Result]:
    jobs = host_threads(settings.threads) if len(stages) >= _WORTH_A_PROCESS and sys.platform == "linux" else 1
    own = replace(settings, progress=None, threads=1 if jobs > 1 else settings.threads)

    def job(at: int) -> _Result:
        with collection_paused():
            row = run(stages[at], own)
            gc.collect(0)  # all that the stage made, while that is still in the CPU's cache
        return row

    for row in map(job, range(len(stages))) if jobs == 1 else _forked(job, len(stages), jobs):
        yield row
        if settings.progress:
            settings.progress(1, len(stages))


def _forked(job: Callable[[int], _Result], count: int, jobs: int) -> Iterator[_Result]:
    _inherited.append(job)
    pool = process_pool(min(jobs, count), "fork")
    try:
        yield from pool.map(_run_inherited, range(count))
    except BrokenExecutor:
        raise InputError("a worker process died, perhaps for want of memory: try --jobs 1") from None
    finally:
        _inherited.pop()
        pool.shutdown(cancel_futures=True)


def _run_inherited(at: int) -> Any:
    return _inherited[-1](at)
