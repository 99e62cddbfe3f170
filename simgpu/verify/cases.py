"""Verifies many sources for many targets, on any executor."""

import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field

from simgpu.errors import InputError
from simgpu.lowering.pipeline import Options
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

    def failed(self, cause: str) -> Report:
        return Report(self.file, self.target, error=cause)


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
    """Each case's place and report, as it is done. A case that crashes is reported as not run."""
    futures = {executor.submit(run, case): at for at, case in enumerate(cases)}
    try:
        for future in as_completed(futures):
            error = future.exception()
            yield futures[future], future.result() if error is None else cases[futures[future]].failed(_crash(error))
    finally:
        for future in futures:
            future.cancel()


def in_processes(
    cases: Sequence[Case], jobs: int, run: Callable[[Case], Report] = verify_case
) -> Iterator[tuple[int, Report]]:
    """Each job has a pool of one process, because a process that dies fails everything else in its pool."""
    idle = [_process() for _ in range(min(jobs, len(cases)))]
    pools = list(idle)

    def run_apart(case: Case) -> Report:
        pool = idle.pop()
        try:
            return pool.submit(run, case).result()
        except BrokenExecutor:
            pools.append(pool := _process())
            return case.failed("its process died")
        finally:
            idle.append(pool)

    try:
        yield from on_executor(cases, threads := ThreadPoolExecutor(len(idle) or 1), run_apart)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for pool in pools:
            pool.shutdown(cancel_futures=True)


def _process() -> Executor:
    """Ctrl-C just ends it, with no traceback."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_DFL))


def _crash(error: BaseException) -> str:
    return f"it crashed: {type(error).__name__}: {error}"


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
