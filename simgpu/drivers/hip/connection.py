"""One thread of the program, as the server sees it: its calls, its memory and its functions. See `library.ll`."""

import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from simgpu.drivers.hip.abi import FORWARDED, STUB_BYTES, HipError
from simgpu.numerics.dtypes import Array

_RETURN, _READ, _WRITE, _CALL = range(4)
_ORDER, _WORD = struct.Struct("8Q"), 8
_REQUEST = struct.Struct("8x2QQ6Q2Q")
_FRAME, _STACK = 24, 72  # where the frame starts in a request, and where the arguments on the stack start in that
_CHUNK = 1 << 16  # bytes in a message
_PAGE = 4096
_FUNCTIONS = (
    "mmap", "munmap", "mprotect", "malloc", "free", "getcwd", "getenv", "dladdr", "sigaction", "raise", "spawn",
    "print", "patch", "stubs",
)  # fmt: skip


class Ended(BaseException):
    """The thread is gone."""


class Request(NamedTuple):
    number: int
    registers: list[int]
    stack: int  # the address of the arguments that did not fit into those
    returns: tuple[int, ...]  # addresses in the code that made the call, the most telling first


class Connection:
    def __init__(
        self, link: socket.socket, answer: Callable[[Request], int], unprotect: Callable[["Connection", int, int], None]
    ) -> None:
        """`unprotect` is given the start and the end of what is about to be read or written."""
        self._link, self._answer, self._unprotect = link, answer, unprotect
        self._buffer = memoryview(bytearray(_WORD + _CHUNK))
        self._cached_at, self._cached = 0, b""  # at first the top of its stack, which spares most reads
        self._functions: dict[str, int] = {}

    def serve(self) -> None:
        """Until it raises `Ended`."""
        self._functions = dict(zip(_FUNCTIONS, self._receive().cast("Q")[1:]))
        self._reply()

    def stub(self, name: str) -> int:
        """The address of one of the library's entries."""
        return self._functions["stubs"] + STUB_BYTES * FORWARDED.index(name)

    def read(self, address: int, size: int) -> bytes:
        if 0 <= (start := address - self._cached_at) <= len(self._cached) - size:
            return self._cached[start : start + size]
        return b"".join(map(bytes, self._chunks(address, size)))

    def read_each(self, pointers: int, sizes: list[int]) -> list[bytes]:
        """The values that an array points to. They mostly lie near it, or near each other, so they take few reads."""
        if pointers >= _PAGE and not 0 <= pointers - self._cached_at < len(self._cached):
            page = pointers - pointers % _PAGE
            self._cached_at, self._cached = page, self.read(page, _PAGE)
        places = list(zip(self.get(f"{len(sizes)}P", pointers), sizes))
        start, stop = min(address for address, _ in places), max(address + size for address, size in places)
        if stop - start > _PAGE:  # else they touch every page that the range does
            return [self.read(*each) for each in places]
        octets = self.read(start, stop - start)
        return [octets[address - start :][:size] for address, size in places]

    def read_into(self, octets: Array, address: int) -> None:
        for start, chunk in zip(range(0, octets.size, _CHUNK), self._chunks(address, octets.size)):
            octets.data[start : start + len(chunk)] = chunk

    def write(self, address: int, data: bytes | Array) -> None:
        self._cached, view = b"", memoryview(data)  # type: ignore[arg-type]
        self._unprotect(self, address, address + len(view))
        for start in range(0, len(view), _CHUNK):
            chunk = view[start : start + _CHUNK]
            self._order(_WRITE, address + start, len(chunk))
            self._send(chunk)
            if not self._reply().cast("Q")[0]:
                raise _unmapped("write", address, len(view))

    def get(self, layout: str, address: int) -> tuple[Any, ...]:
        """The fields of a struct, whose layout is in the notation of `struct`."""
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def put(self, layout: str, address: int, *fields: Any) -> None:
        self.write(address, struct.pack(layout, *fields))

    def text(self, address: int) -> str:
        octets = b""
        while 0 not in octets:
            octets += self.read(address + len(octets), _PAGE - (address + len(octets)) % _PAGE)
        return octets.partition(b"\0")[0].decode(errors="surrogateescape")

    def call(self, function: str | int, *arguments: int) -> int:
        """One of `_FUNCTIONS`, or any by its address. It may call the library in turn."""
        self._cached = b""
        self._order(_CALL, self._functions[function] if isinstance(function, str) else function, *arguments)
        return int(self._reply().cast("Q")[0])

    def stored(self, data: bytes | Array) -> int:
        """The address of a copy in the program's own heap."""
        self.write(address := self.call("malloc", len(data)), data)
        return address

    @contextmanager
    def lent(self, data: bytes | Array) -> Iterator[int]:
        address = self.stored(data)
        try:
            yield address
        finally:
            self.call("free", address)

    def patch(self, address: int, old: Array, new: Array) -> None:
        """Writes only the bytes that differ."""
        self._unprotect(self, address, address + old.size)
        for start in range(0, old.size, 16 * _CHUNK):
            flips = np.bitwise_xor(*(each[start : start + 16 * _CHUNK] for each in (old, new)))
            if flips.any():
                with self.lent(flips) as copy:
                    self.call("patch", address + start, copy, flips.size)

    def _chunks(self, address: int, size: int) -> Iterator[memoryview]:
        self._unprotect(self, address, address + size)
        for start in range(0, size, _CHUNK):
            self._order(_READ, address + start, min(size - start, _CHUNK))
            if not (chunk := self._reply()):
                raise _unmapped("read", address, size)
            yield chunk

    def _reply(self) -> memoryview:
        """Answers the calls that come before it."""
        while (message := self._receive())[0]:
            self._order(_RETURN, self._answer(self._request(message)))
        return message[_WORD:]

    def _request(self, message: memoryview) -> Request:
        self._cached_at, line, number, *registers, frame_pointer, caller = _REQUEST.unpack_from(message)
        self._cached = bytes(message[_FRAME:])
        # HIP's headers wrap some functions in others. Code that does not inline those keeps a frame pointer.
        at = frame_pointer + _WORD - self._cached_at
        outer = int.from_bytes(self._cached[at : at + _WORD], "little") if at > 0 else 0
        return Request(number, registers, self._cached_at + _STACK, (line,) if line else (caller, outer))

    def _order(self, *words: int) -> None:
        self._send(_ORDER.pack(*(word % 2**64 for word in words), *[0] * (8 - len(words))))

    def _send(self, data: bytes | memoryview) -> None:
        try:
            self._link.send(data)
        except ConnectionError:
            raise Ended from None

    def _receive(self) -> memoryview:
        try:
            if size := self._link.recv_into(self._buffer):
                return self._buffer[:size]
        except ConnectionError:
            pass
        raise Ended


def _unmapped(verb: str, address: int, size: int) -> HipError:
    if not address:
        return HipError("InvalidValue", "it is given a null pointer")
    cause = f"it cannot {verb} {size:,} bytes of the host's memory at {address:#x}"
    return HipError("InvalidValue", cause, "out-of-bounds")
