"""Turning a user's file into text, however it was saved."""

from __future__ import annotations

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from simgpu.errors import InputError
from simgpu.ir.languages import MACHINE_CODE
from simgpu.ir.prefixes import without_prefixes

MAX_BYTES = 2**31  # of text, after gzip: a pass log of a whole model reaches hundreds of megabytes
MACHINE_CODE_MAGICS = (b"\x7fELF", b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB")

_CHUNK = 2**22
_GZIP = b"\x1f\x8b"
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x1b_[^\x07\n]*\x07")  # colours, and Buildkite's timestamps
_UNPRINTABLE = re.compile(r"[\x01-\x08\x0e-\x1a\x7f\ufffd]")
_SHORTEST_KERNEL = 20  # bytes: binary data of less need not hold a zero
_BINARY_FORMATS = {
    _GZIP: "gzip'd twice",
    b"ML\xefR": "MLIR bytecode; `iree-opt FILE` or `mlir-opt FILE` prints it as text",
    b"BC\xc0\xde": "LLVM bitcode; `llvm-dis FILE` prints it as text",
    **dict.fromkeys(MACHINE_CODE_MAGICS, MACHINE_CODE),
    b"PK\x03\x04": "a zip archive or a compiled module (.vmfb), and only MLIR and LLVM IR are read",
    b"\x93NUMPY": "a NumPy array, not a kernel",
    b"\x28\xb5\x2f\xfd": "compressed with zstd, and only gzip is read",
    b"BZh9": "compressed with bzip2, and only gzip is read",
    b"version https://git-lfs": "a Git LFS pointer; `git lfs pull` fetches the file",
    b"\xfd7zXZ": "compressed with xz, and only gzip is read",
}


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a file, or of standard input for `-`, in plain lines."""
    return text_of(read_bytes(path))


def text_of(data: bytes) -> str:
    return plain_lines(_decoded(data))


def read_bytes(path: str | os.PathLike[str], allowed: tuple[bytes, ...] = ()) -> bytes:
    """After gzip. Binary data is refused, unless it starts with one of `allowed`."""
    name = os.fspath(path)
    try:
        if name == "-":
            if sys.stdin is None:
                raise InputError("it is closed")
            return _contents(sys.stdin.buffer, allowed)
        with open(name, "rb") as stream:
            return _contents(stream, allowed)
    except InputError as error:
        cause = error.cause
    except (EOFError, zlib.error, gzip.BadGzipFile):
        cause = "its gzip data is damaged or cut short"
    except OSError as error:
        cause = f"cannot read it: {error.strerror or error}"
    raise InputError(cause, file="<stdin>" if name == "-" else name)


def _contents(stream: BinaryIO, allowed: tuple[bytes, ...]) -> bytes:
    data = _measured_first(stream, allowed) if stream.seekable() else b"".join(_chunks(stream, allowed))
    return _measured_first(gzip.GzipFile(fileobj=io.BytesIO(data)), allowed) if data.startswith(_GZIP) else data


def _measured_first(stream: BinaryIO | gzip.GzipFile, allowed: tuple[bytes, ...]) -> bytes:
    """So that what is past the limit costs no memory."""
    start = stream.tell()
    size = sum(map(len, _chunks(stream, allowed)))
    stream.seek(start)
    return stream.read(size)


def _chunks(stream: BinaryIO | gzip.GzipFile, allowed: tuple[bytes, ...]) -> Iterator[bytes]:
    """Binary data is refused at its first chunk, so that /dev/zero, or a gzip of it, costs nothing."""
    size = 0
    while chunk := stream.read(_CHUNK):
        if not size and not chunk.startswith(allowed if isinstance(stream, gzip.GzipFile) else (*allowed, _GZIP)):
            _refuse_binary(chunk)
        size += len(chunk)
        if size > MAX_BYTES:
            raise InputError(f"it holds more than {MAX_BYTES >> 20} MiB of text, which is the limit")
        yield chunk


def _refuse_binary(start: bytes) -> None:
    for magic, what in _BINARY_FORMATS.items():
        if start.startswith(magic):
            raise InputError(f"it is {what}")
    head = _decoded(start[:4096])
    if "\0" in head or (len(start) < _SHORTEST_KERNEL and _UNPRINTABLE.search(head)):
        raise InputError("it is not text in UTF-8, or in UTF-16 with a byte order mark")


def _decoded(data: bytes) -> str:
    """Windows PowerShell's `>` writes UTF-16. A byte that is not UTF-8 can only be in a comment or a string."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")


def plain_lines(text: str) -> str:
    """With plain spaces and line ends, and no byte order mark, colour codes or a CI log's prefixes."""
    text = text.removeprefix("\ufeff").replace("\xa0", " ")
    if "\r" in text:
        text = re.sub(r"\r+\n|\r", "\n", text)
    return without_prefixes(_ESCAPE.sub("", text) if "\x1b" in text else text)
