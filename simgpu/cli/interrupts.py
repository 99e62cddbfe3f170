"""Ctrl-C, which Python hears only between calls of compiled code, and not at all in Numba's callbacks."""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_GRACE_SECONDS = 0.5  # for the main thread to tidy up
_INTERRUPTED = 128 + signal.SIGINT


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """Ends the process soon after Ctrl-C, whatever its threads are doing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    heard, wakeup = socket.socketpair()

    def watch() -> None:
        with heard:
            while signals := heard.recv(16):
                if signal.SIGINT in signals:
                    time.sleep(_GRACE_SECONDS)
                    os._exit(_INTERRUPTED)

    with wakeup:
        wakeup.setblocking(False)
        threading.Thread(target=watch, daemon=True).start()
        previous = signal.set_wakeup_fd(wakeup.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous)
