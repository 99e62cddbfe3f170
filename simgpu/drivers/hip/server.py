"""Answers the calls of one process. It is a process of its own, so that it can end in the middle of a launch."""

import os
import select
import socket
import threading
import traceback
from contextlib import suppress
from typing import cast

from simgpu.drivers.hip import functions  # noqa: F401, which declares them
from simgpu.drivers.hip.abi import ERRORS, FAULT, FORWARDED, HipError
from simgpu.drivers.hip.calls import FUNCTIONS, PER_THREAD, Call, attempt
from simgpu.drivers.hip.connection import Connection, Ended, Request
from simgpu.drivers.hip.context import Context, ThreadState
from simgpu.drivers.hip.functions.errors import version_of
from simgpu.drivers.options import Options
from simgpu.errors import InputError

_PERSISTENT_ERRORS = 7  # from this version of HIP on, a call that succeeds leaves the last error alone


def main(control: int, process: int, lineage: int) -> None:
    """The listener sends each thread's socket through `control`."""
    listener = socket.socket(fileno=control)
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
                threading.Thread(target=_Thread(context, link).serve).start()
            else:
                links.clear()
        if not links:
            os._exit(0)


class _Thread:
    def __init__(self, context: Context, link: socket.socket) -> None:
        self._context, self._state = context, ThreadState()
        self._connection = Connection(link, self._answer, context.guards.lift)

    def serve(self) -> None:
        try:
            with suppress(Ended):
                self._connection.serve()
        except BaseException:  # or the program would wait for ever
            traceback.print_exc()
            os._exit(1)
        with self._context.queues.lock:
            for stream in self._state.streams.values():
                self._context.streams.pop(stream, None)

    def _answer(self, request: Request) -> int:
        context, state = self._context, self._state
        call = Call(context, self._connection, state, FORWARDED[request.number], request)
        with context.queues.lock:
            result, error = attempt(call, call.origin, _result)
            if result is None and error != ERRORS["NotReady"] and (error or context.version < _PERSISTENT_ERRORS):
                state.last_error = error
            return error if result is None else int(result)


def _result(call: Call) -> int | None:
    context, name = call.context, call.origin.function
    if (declared := FUNCTIONS.get(name.removesuffix(PER_THREAD))) is None:
        raise InputError(f"{context.named(call.origin)} is not modelled")
    if not context.version and name != FAULT:
        context.version = version_of(call)
    if declared.uses_device and context.sticky_error:
        raise HipError.numbered(context.sticky_error)
    return cast(int | None, call.apply(declared.handler))
