"""Telling the user, on standard error, why they are waiting."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any

from simgpu.cli.console import say

_QUIET_SECONDS = 1.0  # a run shorter than this shows no bar


@contextmanager
def progress_bar(what: str) -> Iterator[Callable[[int, int], None]]:
    """Gives `advance(done, total)`, which any thread may call. Only a terminal gets the bar."""
    started, lock, finished = time.monotonic(), Lock(), 0
    bars: list[Any] = []

    def advance(done: int, total: int) -> None:
        nonlocal finished
        with lock:
            finished += done
            if not bars and finished < total and time.monotonic() - started > _QUIET_SECONDS:
                bars.append(stack.enter_context(_bar()))
                bars[0].add_task(what, total=total)
            if bars:
                bars[0].update(bars[0].task_ids[0], completed=finished)

    with ExitStack() as stack:
        yield advance


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def explaining_compilation() -> Iterator[None]:
    """Says so, once, if Numba finds nothing in its cache."""
    from numba.core import event

    class Notice(event.Listener):
        given = False

        def on_start(self, _: object) -> None:
            if not self.given:
                self.given = True
                say("Compiling simgpu's inner loops for this CPU. They are kept, so later runs start fast.", err=True)

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Notice()):
        yield
