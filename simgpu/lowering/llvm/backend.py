"""From LLVM IR to machine code. LLVM aborts on what it cannot compile, so it runs in a child process, which is kept."""

import atexit
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from simgpu.errors import InputError
from simgpu.linker import Machine, Relative, link
from simgpu.lowering.llvm.translate import TRIPLE, processor_of
from simgpu.machine.targets import Target

# R_AMDGPU_REL64, REL32_LO and REL32_HI; then ABS64 and RELATIVE64.
_AMDGPU = Machine({5: Relative(8), 10: Relative(), 11: Relative(shift=32)}, 3, 13)
_COMPLAINT = re.compile(r"^(?:LLVM ERROR|.*error|\w+Error): .*", re.MULTILINE)


def assembly(ir: str, target: Target, wave: int) -> str:
    return _generate(ir, target, wave, as_text=True).decode()


def code_object(ir: str, target: Target, wave: int) -> bytes:
    """The contents of a `.hsaco`."""
    return link(_generate(ir, target, wave, as_text=False), _AMDGPU)


def _generate(ir: str, target: Target, wave: int, *, as_text: bool) -> bytes:
    request = {"triple": TRIPLE, "processor": processor_of(target), "features": f"+wavefrontsize{wave}"}
    return _worker(os.getpid()).ask({**request, "ir": ir, "as_text": as_text})


class _Worker:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._owner = os.getpid()
        atexit.register(self._close)

    def ask(self, request: dict[str, object]) -> bytes:
        with self._lock:
            self._log.seek(0)  # which the child shares
            self._log.truncate()
            reply = None
            try:
                with suppress(BrokenPipeError):
                    reply = self._exchange(json.dumps(request).encode() + b"\n")
            finally:
                if reply is None:  # after an interrupt too, since its reply would answer the next request
                    self._stop()
            if reply is None:
                self._log.seek(0)
                complaint = _COMPLAINT.search(self._log.read().decode(errors="replace"))
                raise InputError(f"LLVM's backend failed: {complaint[0][:300] if complaint else 'its process died'}")
            return reply

    def _exchange(self, request: bytes) -> bytes | None:
        if self._child is None or self._child.poll() is not None:
            self._stop()
            command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))]
            self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log)
        assert self._child.stdin
        assert self._child.stdout
        self._child.stdin.write(request)
        self._child.stdin.flush()
        length = int(self._child.stdout.readline() or -1)
        reply = self._child.stdout.read(max(length, 0))
        return reply if len(reply) == length else None

    def _stop(self) -> None:
        child, self._child = self._child, None
        if child:
            with suppress(BrokenPipeError), child:
                child.kill()

    def _close(self) -> None:
        if os.getpid() == self._owner:
            self._stop()
            self._log.close()


@cache
def _worker(pid: int) -> _Worker:
    """A fork gets its own."""
    return _Worker()
