"""Places in the source that a kernel was compiled from, as its debug information gives them."""

import os
import re
from typing import NamedTuple

MAX_FRAMES = 64
MAX_SOURCE_BYTES = 2**24

# What comes with a compiler, and is called by the user's kernel.
_LIBRARY = re.compile(
    r"(?:^|/)(?:triton/(?:experimental/gluon/)?language|torch/_inductor/runtime|lib/clang|usr/include"
    r"|include/(?:hip|c\+\+)|opt/rocm[^/]*|(?:ocml|ockl|oclc|irif)/(?:src|inc))/"
)
# Debug information may name any file. Only source is quoted, since reports and traces are passed on.
_SOURCE_SUFFIX = re.compile(
    r"\.(?:py|hip|cuh?|cl|[ch](?:c|h|pp|xx|\+\+)?|in[cl]|[it]pp|mlir|ll|s|f90|jl|mojo|rs)$", re.I
)


class Position(NamedTuple):
    path: str
    line: int

    @property
    def file(self) -> str:
        return re.split(r"[/\\]", self.path)[-1]

    @property
    def is_own(self) -> bool:
        """It lies in the user's code, and not in a library's."""
        return not _LIBRARY.search(self.path.replace("\\", "/"))

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


Frames = tuple[Position, ...]  # where an operation is written, and then each call that led there


def own_position(frames: Frames) -> Position | None:
    """The innermost that is the user's own code, and not a library's."""
    return next((each for each in frames if each.is_own), frames[-1] if frames else None)


def source_of(frames: Frames) -> str | None:
    return str(own_position(frames)) if frames else None


class SourceFiles:
    """Quotes lines from the files that debug information names."""

    def __init__(self, beside: str | None) -> None:
        self._folder = os.path.dirname(beside or "")
        self._lines: dict[str, list[bytes]] = {}

    def text_at(self, position: Position) -> str:
        """Without its indentation. It is empty if the file is not there."""
        return (self.line_at(position) or "").strip()

    def line_at(self, position: Position) -> str | None:
        """A relative path starts at the kernel's folder, or else at the current one."""
        path = position.path
        if path not in self._lines:
            self._lines[path] = _lines_of(os.path.join(self._folder, path)) or _lines_of(path)
        lines = self._lines[path]
        return lines[position.line - 1].decode("utf-8-sig", "replace") if 0 < position.line <= len(lines) else None


def _lines_of(path: str) -> list[bytes]:
    try:
        real = os.path.realpath(path)
        if _SOURCE_SUFFIX.search(real) and os.path.isfile(real) and (size := os.path.getsize(real)) <= MAX_SOURCE_BYTES:
            with open(real, "rb") as file:
                return file.read(size).splitlines()
    except (OSError, ValueError):
        pass
    return []
