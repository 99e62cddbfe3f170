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

_CHUNK = 2**22
_GZIP = b"\x1f\x8b"
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x1b_[^\x07\n]*\x07")  # colours, and Buildkite's timestamps
_BINARY_FORMATS = {
    _GZIP: "gzip'd twice",
    b"ML\xefR": "MLIR bytecode; `iree-opt FILE` or `mlir-opt FILE` prints it as text",
    b"BC\xc0\xde": "LLVM bitcode; `llvm-dis FILE` prints it as text",
    **dict.fromkeys((b"\x7fELF", b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"), MACHINE_CODE),
    b"PK\x03\x04": "a zip archive or a compiled module (.vmfb), and only MLIR and LLVM IR are read",
    b"\x93NUMPY": "a NumPy array, not a kernel",
    b"\x28\xb5\x2f\xfd": "compressed with zstd, and only gzip is read",
    b"BZh9": "compressed with bzip2, and only gzip is read",
    b"version https://git-lfs": "a Git LFS pointer; `git lfs pull` fetches the file",
    b"\xfd7zXZ": "compressed with xz, and only gzip is read",
}


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a file, or of standard input for `-`, in plain lines."""
    name = os.fspath(path)
    try:
        if name == "-":
            if sys.stdin is None:
                raise InputError("it is closed")
            return plain_lines(_decoded(_contents(sys.stdin.buffer)))
        with open(name, "rb") as stream:
            return plain_lines(_decoded(_contents(stream)))
    except InputError as error:
        cause = error.cause
    except (EOFError, zlib.error, gzip.BadGzipFile):
        cause = "its gzip data is damaged or cut short"
    except OSError as error:
        cause = f"cannot read it: {error.strerror or error}"
    raise InputError(cause, file="<stdin>" if name == "-" else name)


def _contents(stream: BinaryIO) -> bytes:
    data = _measured_first(stream) if stream.seekable() else b"".join(_chunks(stream))
    return _measured_first(gzip.GzipFile(fileobj=io.BytesIO(data))) if data.startswith(_GZIP) else data


def _measured_first(stream: BinaryIO | gzip.GzipFile) -> bytes:
    """So that what is past the limit costs no memory."""
    start = stream.tell()
    size = sum(map(len, _chunks(stream)))
    stream.seek(start)
    return stream.read(size)


def _chunks(stream: BinaryIO | gzip.GzipFile) -> Iterator[bytes]:
    """Binary data is refused at its first chunk, so that /dev/zero, or a gzip of it, costs nothing."""
    size = 0
    while chunk := stream.read(_CHUNK):
        if not size and (isinstance(stream, gzip.GzipFile) or not chunk.startswith(_GZIP)):
            _refuse_binary(chunk)
        size += len(chunk)
        if size > MAX_BYTES:
            raise InputError(f"it holds more than {MAX_BYTES >> 20} MiB of text, which is the limit")
        yield chunk


def _refuse_binary(start: bytes) -> None:
    for magic, what in _BINARY_FORMATS.items():
        if start.startswith(magic):
            raise InputError(f"it is {what}")
    if "\0" in _decoded(start[:4096]):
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
