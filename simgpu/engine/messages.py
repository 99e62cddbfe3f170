"""Makes text of what a lane hands the host to print, in each of the layouts that compilers use."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from simgpu.errors import InputError
from simgpu.program.printf import formatted

_WORD, _DWORD = 8, 4
_HAS_HASH, _SIZE_SHIFT = 2, 2  # in the first dword of one of HIP's records
_HASHED = re.compile(rb"0:0:([0-9a-f]{1,16}),(.*)", re.DOTALL)
_NUMBERED = re.compile(rb"(\d{1,9}):(\d{1,4}):(.*)", re.DOTALL)
_ESCAPE = re.compile(rb"\\([abfnrv]|72)")
_ESCAPED = {b"a": b"\a", b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"v": b"\v", b"72": b":"}


class _Words:
    """Reads arguments of 64 bits each, and strings that are padded to whole words."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def take(self, kind: str) -> bytes | None:
        start = self._at
        if start >= len(self._data):
            return None
        if kind != "s":
            self._at += _WORD
            return self._data[start : self._at]
        text = self._data[start:].partition(b"\0")[0]
        self._at += len(text) // _WORD * _WORD + _WORD
        return text


@lru_cache(maxsize=1024)
def message_text(message: bytes) -> bytes:
    """Of a format, and then its arguments."""
    words = _Words(message)
    return formatted(words.take("s") or b"", words.take)


class _Formats(NamedTuple):
    by_hash: dict[int, bytes]  # HIP's
    by_id: dict[int, tuple[list[int], bytes]]  # OpenCL's, with the size of each argument


def records_in(data: bytes, listed: tuple[bytes, ...]) -> Iterator[tuple[int, bytes]]:
    """Where each record of the printf buffer starts, and its text."""
    formats, at = _formats(listed), 0
    while at < len(data):
        head = int.from_bytes(data[at : at + _DWORD], "little")
        if head in formats.by_id:
            sizes, format = formats.by_id[head]
            size, text = _DWORD + sum(sizes), _opencl_text(format, sizes, data[at + _DWORD : at + _DWORD + sum(sizes)])
        elif formats.by_hash and (size := head >> _SIZE_SHIFT) > _DWORD:
            text = _hip_text(formats, data[at + _DWORD : at + size], has_hash=bool(head & _HAS_HASH))
        else:
            raise _unknown_format()
        yield at, text
        at += size


def _hip_text(formats: _Formats, record: bytes, *, has_hash: bool) -> bytes:
    if not has_hash:
        return message_text(record)
    if (format := formats.by_hash.get(int.from_bytes(record[:_WORD], "little"))) is None:
        raise _unknown_format()
    return formatted(format, _Words(record[_WORD:]).take)


def _opencl_text(format: bytes, sizes: Sequence[int], record: bytes) -> bytes:
    remaining, at = iter(sizes), 0

    def take(kind: str) -> bytes | None:
        nonlocal at
        if (size := next(remaining, None)) is None:
            return None
        argument, at = record[at : at + size], at + size
        return argument.partition(b"\0")[0] if kind == "s" else argument

    return formatted(format, take)


def _unknown_format() -> InputError:
    return InputError("the kernel prints with a format that its file does not list (amdhsa.printf, llvm.printf.fmts)")


@lru_cache(maxsize=16)
def _formats(listed: tuple[bytes, ...]) -> _Formats:
    formats = _Formats({}, {})
    for entry in listed:
        if found := _HASHED.fullmatch(entry):
            formats.by_hash[int(found[1], 16)] = found[2]
        elif found := _NUMBERED.fullmatch(entry):
            *sizes, format = found[3].split(b":", int(found[2]))
            if all(size.isdigit() and len(size) < 10 for size in sizes):
                format = _ESCAPE.sub(lambda escape: _ESCAPED[escape[1]], format)
                formats.by_id[int(found[1])] = list(map(int, sizes)), format
    return formats
