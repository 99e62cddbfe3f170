"""What can go wrong: the input cannot be run, the kernel is at fault, or simgpu is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from simgpu.positions import Frames, source_of
from simgpu.terminal import plain


class Error(Exception):
    """The base of every error that simgpu raises on purpose."""


class InputError(Error):
    """The kernel could not be run: bad input, or something that is not modelled."""

    def __init__(self, cause: str, line: int | None = None, file: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.line = line
        self.file = file

    def __str__(self) -> str:
        if self.file is None:
            return f"line {self.line}: {self.cause}" if self.line else self.cause
        return f"{self.file}:{self.line}: {self.cause}" if self.line else f"{self.file}: {self.cause}"


class InternalError(RuntimeError):
    """A bug of simgpu's own. It is no `Error`, so that nothing takes it for a verdict on the kernel or its file."""

    def __str__(self) -> str:
        return f"this is a bug in simgpu, not in the kernel: {super().__str__()}"


@contextmanager
def owning_bugs() -> Iterator[None]:
    """Whatever is raised inside, other than on purpose, is reported as simgpu's own fault."""
    try:
        yield
    except (Error, InternalError, MemoryError, BrokenPipeError, Warning):
        raise
    except Exception as error:
        raise InternalError(repr(error)) from error


class Moment(NamedTuple):
    """Who was at a line, and when, for a trace to go there. None stands for what is not known."""

    workgroup: int  # its flat id
    wave: int
    lane: int | None = None
    trips: tuple[int, ...] | None = None  # of the loops around the line, outermost first
    byte: int | None = None  # that it accessed, in its buffer


@dataclass(frozen=True)
class Site:
    """A line that takes part in a finding, and who was there."""

    line: int
    who: str
    frames: Frames = ()
    moment: Moment | None = None
    callers: tuple[int, ...] = ()  # the lines of the calls that led there, the innermost first

    @property
    def source(self) -> str | None:
        return source_of(self.frames)


@dataclass(frozen=True)
class Finding:
    """One thing wrong at one line. The message describes its first occurrence, in workgroup order."""

    kind: str
    line: int
    message: str
    count: int = 1
    workgroup: int = 0
    sites: tuple[Site, ...] = ()
    advice: str = ""
    frames: Frames = ()  # filled in from debug information once the launch is over

    @property
    def callers(self) -> tuple[int, ...]:
        return next((site.callers for site in self.sites if site.line == self.line), ())

    @property
    def source(self) -> str | None:
        """The user's own line, such as "kernel.py:21"."""
        return source_of(self.frames)

    def __str__(self) -> str:
        more = f" (and {self.count - 1} more)" if self.count > 1 else ""
        others = {site.line: site.source for site in self.sites if site.source and site.line != self.line}
        places = "".join(f"; line {line} is {source}" for line, source in others.items())
        lead = f"{self.source}: " if self.source else ""
        return f"{lead}line {self.line}: {self.kind}: {self.message}{more}{places}"


class KernelFault(Error):
    """The kernel is wrong. `findings` says where and how."""

    def __init__(self, findings: Sequence[Finding], suppressed: Sequence[Finding] = ()) -> None:
        super().__init__(findings, suppressed)
        self.findings = list(findings)
        self.suppressed = list(suppressed)

    def __str__(self) -> str:
        waived = [f"(and {len(self.suppressed)} suppressed)"] if self.suppressed else []
        return plain("\n".join([*map(str, self.findings), *waived]))
