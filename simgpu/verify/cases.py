"""Verifies many sources for many targets, on any executor."""

import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field

from simgpu.errors import InputError
from simgpu.lowering.pipeline import Options
from simgpu.verify.processes import process_pool
from simgpu.verify.report import Report


@dataclass(frozen=True)
class Case:
    """It carries its source's text, since a worker may be on another machine."""

    file: str
    text: str
    target: str
    compiler: str = "simgpu"
    options: Options = field(default_factory=Options)  # of the included compiler
    flags: tuple[str, ...] = ()  # of iree-compile
    entry: str | None = None
    seed: int = 0
    threads: int | None = None

    def crashed(self, cause: str) -> Report:
        return Report(self.file, self.target, crash=cause)


def verify_case(case: Case) -> Report:
    from simgpu.machine.targets import find_target
    from simgpu.runtime.executable import Settings

    started = time.perf_counter()
    report = Report(case.file, case.target)
    try:
        target, settings = find_target(case.target), Settings(threads=case.threads)
        if case.compiler == "iree":
            from simgpu.verify.iree import verify_iree

            report.histories = verify_iree(case.text, target, case.flags, case.entry, case.seed, settings)
        else:
            from simgpu.verify.included import verify_included

            report.histories = [verify_included(case.text, target, case.options, case.entry, case.seed, settings)]
    except InputError as error:
        error.file = error.file or case.file
        report.error = str(error)
    report.seconds = time.perf_counter() - started
    return report


def on_executor(
    cases: Sequence[Case], executor: Executor, run: Callable[[Case], Report] = verify_case
) -> Iterator[tuple[int, Report]]:
    """Each case's place and report, as it is done. A bug of ours costs only the case that meets it."""
    futures = {executor.submit(run, case): at for at, case in enumerate(cases)}
    try:
        for future in as_completed(futures):
            at, error = futures[future], future.exception()
            yield at, cases[at].crashed("".join(traceback.format_exception(error))) if error else future.result()
    finally:
        for future in futures:
            future.cancel()


def in_processes(
    cases: Sequence[Case], jobs: int, run: Callable[[Case], Report] = verify_case
) -> Iterator[tuple[int, Report]]:
    """Each job has a pool of one process, because a process that dies fails everything else in its pool."""
    idle = [process_pool(1, "spawn") for _ in range(min(jobs, len(cases)))]
    pools = list(idle)

    def run_apart(case: Case) -> Report:
        pool = idle.pop()
        try:
            return pool.submit(run, case).result()
        except BrokenExecutor:
            pools.append(pool := process_pool(1, "spawn"))
            return case.crashed("its process died, perhaps for want of memory")
        finally:
            idle.append(pool)

    try:
        yield from on_executor(cases, threads := ThreadPoolExecutor(len(idle) or 1), run_apart)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for pool in pools:
            pool.shutdown(cancel_futures=True)


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install '.[dask]' in simgpu's folder") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the scheduler at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False)
