"""The user's file."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from simgpu.errors import Finding, InputError
from simgpu.frontends.debug.assembly import AssemblyLocations
from simgpu.frontends.debug.llvm import LlvmLocations
from simgpu.frontends.debug.mlir import MlirLocations
from simgpu.ir.languages import is_assembly
from simgpu.ir.llvm import looks_like_llvm
from simgpu.ir.source import plain_lines, read_text
from simgpu.positions import MAX_FRAMES, Frames


@dataclass(frozen=True)
class Source:
    """Its text is whole, so that line numbers index it."""

    name: str | None
    text: str

    def line(self, number: int) -> str:
        lines = self.text.split("\n", number)
        return lines[number - 1].strip() if 0 < number <= len(lines) else ""

    def lines(self, numbers: range) -> list[str]:
        return self.text.split("\n", numbers.stop)[numbers.start - 1 : numbers.stop - 1]

    def frames_at(self, line: int) -> Frames:
        """Where the operation or instruction on that line was compiled from, if debug information says."""
        return self._debug_information(line)

    def frames_through(self, line: int, callers: Sequence[int]) -> Frames:
        """Likewise, and then for the calls on those other lines."""
        return tuple(frame for each in (line, *callers[:MAX_FRAMES]) for frame in self.frames_at(each))[:MAX_FRAMES]

    def located(self, finding: Finding) -> Finding:
        sites = tuple(replace(site, frames=self.frames_through(site.line, site.callers)) for site in finding.sites)
        return replace(finding, frames=self.frames_through(finding.line, finding.callers), sites=sites)

    @cached_property
    def _debug_information(self) -> Callable[[int], Frames]:
        if "!dbg" in self.text and looks_like_llvm(self.text):
            return LlvmLocations(self.text).frames_at
        if ".loc" in self.text and is_assembly(self.text):
            return AssemblyLocations(self.text).frames_at
        return MlirLocations(self.text).frames_at if " loc(" in self.text else lambda line: ()

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            error.file = error.file or self.name
            raise


def source_at(path: str | os.PathLike[str]) -> Source:
    if not isinstance(path, str | os.PathLike) or re.search("[\n\0]", str(path)):
        raise InputError(f"{path!r:.60} is not a path; simgpu.parse takes the IR itself")
    return Source("<stdin>" if path == "-" else os.fspath(path), read_text(path))


def is_text(source: str | os.PathLike[str]) -> bool:
    """A string is IR, and not a path, if it spans lines, or if it has a brace and names no file."""
    return isinstance(source, str) and ("\n" in source or ("{" in source and not os.path.exists(source)))


def text_or_file(source: str | os.PathLike[str]) -> Source:
    return Source(None, plain_lines(str(source))) if is_text(source) else source_at(source)
