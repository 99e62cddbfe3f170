"""Takes pages of the program's memory away from it, and has the faults that follow sent to the server."""

import mmap
import signal
import struct
from typing import NamedTuple

from simgpu.drivers.hip.abi import FAULT
from simgpu.drivers.hip.connection import Connection

NO_ACCESS, READ_ONLY, ANY_ACCESS = 0, mmap.PROT_READ, mmap.PROT_READ | mmap.PROT_WRITE

_ACTION = struct.Struct("P128xI4x8x")  # struct sigaction: the handler and the flags
_WITH_DETAILS, _ON_OWN_STACK = 4, 0x08000000  # SA_SIGINFO and SA_ONSTACK
_DETAILS = "8xi4xP"  # siginfo_t: its cause and its address
_REGISTERS = "160xPP16xQ"  # ucontext_t: rsp, rip and the fault's error code
_WAS_WRITE = 2


class Pages(NamedTuple):
    start: int
    stop: int
    access: int


class Fault(NamedTuple):
    address: int | None  # None if the signal was sent by a process
    writes: bool
    instruction: int
    stack: int

    @classmethod
    def described_by(cls, thread: Connection, details: int, registers: int) -> "Fault":
        """From the arguments of a signal's handler."""
        (cause, address), (stack, instruction, code) = thread.get(_DETAILS, details), thread.get(_REGISTERS, registers)
        return cls(address if cause > 0 else None, bool(code & _WAS_WRITE), instruction, stack)


class Protection:
    def __init__(self) -> None:
        self._ours = 0  # the address of simgpu's action, with room for another after it
        self._displaced: list[bytes] = []  # the program's own. It may set one at any time

    def set(self, thread: Connection, pages: Pages) -> None:
        thread.call("mprotect", pages.start, pages.stop - pages.start, pages.access)

    def catch_faults(self, thread: Connection) -> None:
        room = self._room(thread)
        thread.call("sigaction", signal.SIGSEGV, self._ours, room)
        if _ACTION.unpack(old := thread.read(room, _ACTION.size))[0] != thread.stub(FAULT):
            self._displaced.append(old)

    def hand_back(self, thread: Connection, fault: Fault) -> None:
        """A fault that is the program's own happens again, with its own handler in place."""
        thread.write(room := self._room(thread), (self._displaced or [bytes(_ACTION.size)]).pop())
        thread.call("sigaction", signal.SIGSEGV, room, 0)
        if fault.address is None:
            thread.call("raise", signal.SIGSEGV)

    def _room(self, thread: Connection) -> int:
        """Not on the heap, since the program may have crashed in `malloc`."""
        if not self._ours:
            self._ours = thread.call("mmap", 0, mmap.PAGESIZE, ANY_ACCESS, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
            thread.write(self._ours, _ACTION.pack(thread.stub(FAULT), _WITH_DETAILS | _ON_OWN_STACK))
        return self._ours + _ACTION.size
