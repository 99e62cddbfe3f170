"""The driver: puts the library on the command's path, and starts a server for each process that calls it.

The socket lies in the run's folder, which only its user can enter. A server ends with its process, and with this one.
"""

import os
import platform
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from threading import Thread

from simgpu.drivers import records
from simgpu.drivers.options import VARIABLE, Options
from simgpu.errors import InternalError

_START = """import gc, sys
gc.disable()  # what imports make stays
sys.path[:] = sys.argv[4:]
from simgpu.drivers.hip.server import main
gc.freeze(); gc.enable()
main(*map(int, sys.argv[1:4]))"""
_ENDING_SECONDS = 2  # a server that is still importing has nothing to say, and is killed then


@contextmanager
def serve(options: Options, environment: dict[str, str]) -> Iterator[None]:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):  # nor does HIP run anywhere else
        yield
        return
    from simgpu.drivers.hip import library

    with ExitStack() as stack:
        path, folder = os.path.join(options.folder, "hip.socket"), Path(options.folder, "hip")
        if len(os.fsencode(path)) > library.MAX_SOCKET_PATH:
            stack.callback(os.close, descriptor := os.open(options.folder, os.O_PATH))
            path = f"/proc/{os.getpid()}/fd/{descriptor}/hip.socket"
        library.install(folder, path)
        firsts = {"LD_LIBRARY_PATH": folder, "LD_AUDIT": folder / library.REDIRECT}
        if os.statvfs(folder).f_flag & os.ST_NOEXEC:  # every process would complain, even one that never uses HIP
            del firsts["LD_AUDIT"]
        for variable, first in firsts.items():
            environment[variable] = ":".join(filter(None, [str(first), environment.get(variable)]))
        environment.pop("IREE_HIP_DYLIB_PATH", None)
        listener = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        listener.bind(path)
        listener.listen(socket.SOMAXCONN)
        servers = _Servers(options)
        stack.callback(servers.end)
        accepting = Thread(target=servers.accept, args=(listener,), daemon=True)
        accepting.start()
        stack.callback(accepting.join, _ENDING_SECONDS)
        stack.callback(listener.shutdown, socket.SHUT_RDWR)
        yield


class _Servers:
    def __init__(self, options: Options) -> None:
        self._options = options
        # By the id of the process, and the random number of the library in it. Each gets its sockets through another.
        self._running: dict[tuple[int, int], tuple[subprocess.Popen[bytes], socket.socket]] = {}

    def accept(self, listener: socket.socket) -> None:
        """Until it is shut down."""
        with suppress(OSError):
            while True:
                with listener.accept()[0] as thread, suppress(OSError):
                    self._hand_over(thread)

    def _hand_over(self, thread: socket.socket) -> None:
        process, _, _ = struct.unpack("3i", thread.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if not (greeting := thread.recv(8, socket.MSG_PEEK)):
            return
        key = process, int.from_bytes(greeting, "little")
        if key not in self._running:
            for ended in [each for each, (server, _) in self._running.items() if server.poll() is not None]:
                self._end(ended)
            self._start(key)
        socket.send_fds(self._running[key][1], [b"\0"], [thread.fileno()])

    def _start(self, key: tuple[int, int]) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            server = subprocess.Popen(
                [sys.executable, "-c", _START, *map(str, (theirs.fileno(), *key)), *sys.path],
                stdin=subprocess.DEVNULL,
                env=os.environ | {VARIABLE: self._options.folder},
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the program
            )
        self._running[key] = server, ours

    def end(self) -> None:
        for _, control in self._running.values():
            control.close()
        for key in list(self._running):
            self._end(key)

    def _end(self, key: tuple[int, int]) -> None:
        server, control = self._running.pop(key)
        control.close()
        try:
            if status := server.wait(_ENDING_SECONDS):
                error = InternalError(f"the server of HIP's calls ended with status {status}")
                records.append(self._options.folder, "failure", **asdict(records.Failure(key[0], error=str(error))))
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()
