"""Answers the calls of one process. It is a process of its own, so that it can end in the middle of a launch."""

import os
import select
import socket
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from simgpu.drivers.hip import functions  # noqa: F401, which declares them
from simgpu.drivers.hip.abi import ERRORS, FORWARDED, HipError
from simgpu.drivers.hip.calls import FUNCTIONS, PER_THREAD, Call
from simgpu.drivers.hip.connection import Connection, Ended, Request
from simgpu.drivers.hip.context import Context, ThreadState
from simgpu.drivers.hip.functions.errors import version_of
from simgpu.drivers.options import Options
from simgpu.errors import InputError, InternalError, owning_bugs

_PERSISTENT_ERRORS = 7  # from this version of HIP on, a call that succeeds leaves the last error alone


def main(control: int, process: int, lineage: int) -> None:
    """The listener sends each thread's socket through `control`."""
    listener, lock = socket.socket(fileno=control), threading.Lock()
    context = Context(Options.inherited(), process, lineage)
    links: dict[int, socket.socket] = {}
    events = select.poll()
    events.register(listener, select.POLLIN)
    while True:
        for descriptor, _ in events.poll():
            if descriptor in links:
                events.unregister(links.pop(descriptor))
            elif received := socket.recv_fds(listener, 1, 1)[1]:
                link = links[received[0]] = socket.socket(fileno=received[0])
                events.register(link, 0)  # only its end
                threading.Thread(target=_Thread(context, lock, link).serve).start()
            else:
                links.clear()
        if not links:
            os._exit(0)


class _Thread:
    def __init__(self, context: Context, lock: threading.Lock, link: socket.socket) -> None:
        self._context, self._lock, self._state = context, lock, ThreadState()
        self._connection = Connection(link, self._answer)

    def serve(self) -> None:
        try:
            with suppress(Ended):
                self._connection.serve()
        except BaseException:  # or the program would wait for ever
            traceback.print_exc()
            os._exit(1)
        with self._lock:
            self._context.streams.pop(self._state.stream, None)  # type: ignore[arg-type]

    def _answer(self, request: Request) -> int:
        context, name = self._context, FORWARDED[request.number]
        call = Call(context, self._connection, self._state, name, request, self._unlocked)
        with self._lock:
            context.origin = call.origin
            try:
                with owning_bugs():
                    result = self._result(call)
            except (InputError, InternalError) as error:
                context.origin = call.origin
                context.launcher.refuse(error)
                result = self._state.last_error = ERRORS["NotSupported" if isinstance(error, InputError) else "Unknown"]
            return result

    def _result(self, call: Call) -> int:
        context, name = self._context, call.origin.function
        if (declared := FUNCTIONS.get(name.removesuffix(PER_THREAD))) is None:
            raise InputError(f"{context.named(call.origin)} is not modelled")
        try:
            context.version = context.version or version_of(call)
            if declared.uses_device and context.sticky_error:
                raise HipError.numbered(context.sticky_error)
            if (value := call.apply(declared.handler)) is not None:
                return int(value)
        except HipError as error:
            if error.cause:
                context.report(call.origin, error)
            self._state.last_error = error.code
            return error.code
        except MemoryError:
            self._state.last_error = ERRORS["OutOfMemory"]
            return self._state.last_error
        if context.version < _PERSISTENT_ERRORS:
            self._state.last_error = 0
        return 0

    @contextmanager
    def _unlocked(self) -> Iterator[None]:
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()
