"""Runs the user's command with every driver in place, and leaves nothing behind."""

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from types import FrameType
from typing import Any

from simgpu.drivers import records
from simgpu.drivers.hip import listener as hip
from simgpu.drivers.options import Options
from simgpu.drivers.summary import Summary
from simgpu.drivers.triton import environment as triton
from simgpu.errors import InputError

# A driver adds to the command's environment, and serves the command until it is left. Every run enters them all, so a
# driver puts off its heavy imports until a program asks for it.
Driver = Callable[[Options, dict[str, str]], AbstractContextManager[object]]
DRIVERS: list[Driver] = [triton.serve, hip.serve]

# Should simgpu be killed, its pipe closes after the command's id, and this ends the command and removes the folder.
_JANITOR = 'read command; read ended || kill -KILL "$command"; read closed; rm -rf -- "$0"'


def run_command(command: Sequence[str], **choices: Any) -> tuple[int, Summary]:
    """Gives the command's status, as a shell would. `choices` are the fields of `Options`, but for its folder."""
    with ExitStack() as stack:
        options = Options(stack.enter_context(tempfile.TemporaryDirectory(prefix="simgpu-")), **choices)
        tell_janitor = stack.enter_context(_janitor(options.folder))
        environment = dict(os.environ)
        options.share(environment)
        with ExitStack() as drivers:
            for driver in DRIVERS:
                drivers.enter_context(driver(options, environment))
            with _passing_on_signals() as started:
                try:
                    child = subprocess.Popen(command, env=environment, close_fds=False)
                except OSError as error:
                    raise InputError(f"cannot run it: {error.strerror}", file=command[0]) from None
                tell_janitor(child.pid)
                started(child)
                status = child.wait()
            tell_janitor("ended")
        if not options.is_shared:
            raise InputError(f"the verdict is lost, because something removed {options.folder} while the command ran")
        return status if status >= 0 else 128 - status, Summary(options, records.read(options.folder))


@contextmanager
def _janitor(folder: str) -> Iterator[Callable[[object], None]]:
    command, quiet = ["/bin/sh", "-c", _JANITOR, folder], subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True, text=True
    ) as janitor:
        yield lambda line: print(line, file=janitor.stdin, flush=True)


@contextmanager
def _passing_on_signals() -> Iterator[Callable[[subprocess.Popen[bytes]], None]]:
    """The command decides what a signal means. Those that come while it is starting wait for it."""
    from_keyboard = signal.SIGINT, signal.SIGQUIT
    waiting: list[int] = []
    send: Callable[[int], None] = waiting.append

    def started(child: subprocess.Popen[bytes]) -> None:
        nonlocal send
        send = child.send_signal
        for number in waiting:
            send(number)

    def pass_on(number: int, frame: FrameType | None) -> None:
        if number not in from_keyboard or not _is_in_foreground():  # a terminal has told the command itself
            send(number)

    numbers = *from_keyboard, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2
    with ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup, which the command inherits
                stack.callback(signal.signal, number, signal.signal(number, pass_on))
        yield started


def _is_in_foreground() -> bool:
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
