"""One program's native code: whether it pays to make it, and an attempt to run a launch on it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from simgpu.checks import suite
from simgpu.checks.races.screen import Sharing
from simgpu.checks.races.sites import Extent
from simgpu.engine.costs import lowering_seconds
from simgpu.engine.launch import Launch
from simgpu.program.program import Program

if TYPE_CHECKING:
    from simgpu.engine.native.compiled import Compiled

Screened: TypeAlias = Mapping[Extent, Sharing]  # what the race check saw of global memory

_RETURN = 4  # one launch must save so many times the cost of compiling, so that it loses little should it end early
_REUSE = 8  # a routine serves many programs, and later processes. So one that is launched again bears only a share
_ROUTINE_SECONDS = 0.02
_LONGEST_REST = 64  # launches


class Ran(NamedTuple):
    launch: Launch
    screened: Screened
    is_native: bool


class Unfinished(NamedTuple):
    """Native code has met a fault, or something else that only the interpreter does. Or else it was merely slow."""

    slow: Sequence[int] = ()  # the workgroups of a batch that have outlasted the patience given


class Native:
    """A program has two of these: one with checks, and one without."""

    def __init__(self, program: Program, check: bool) -> None:
        self.program, self.check = program, check
        self.is_supported = program.workgroup.wave > 1 and not program.results
        self.forgone = 0.0  # seconds that it would have saved in earlier launches
        self._code: Compiled | None = None
        self._missing = 0  # routines that have yet to be compiled
        self._is_lenient = False
        self._rest = self._resting = 0  # launches for which a program that keeps stopping is not tried
        self._lock = Lock()

    @classmethod
    def of(cls, program: Program, check: bool) -> Native:
        return program.analysis(_both)[check]

    def is_rested(self) -> bool:
        """Asked once for each launch."""
        self._resting -= 1
        return self._resting < 0

    def pays(self, saving: float, waste: float = 0) -> bool:
        """Whether to take over a launch, which saves so many seconds but repeats work of `waste`."""
        credit, lowering = saving / _RETURN - waste, self.program.analysis(lowering_seconds) * (1 + self.check)
        with self._lock:
            if self._code is None and credit + self.forgone >= lowering:
                self._lower()
        return self._code is not None and credit + _REUSE * self.forgone >= _ROUTINE_SECONDS * self._missing

    def attempt(
        self, start: Callable[[], Launch], threads: int, progress: Callable[[int], None] | None, patience: float
    ) -> Ran | Unfinished:
        """`start` gives the launch afresh. `patience` is in seconds."""
        from simgpu.checks.native.races import Screens  # most commands never come here
        from simgpu.engine.native import runner
        from simgpu.engine.native.planes import Unsupported
        from simgpu.engine.native.routines.calls import Status

        with suppress(Unsupported):
            while code := self._code or self._lower():
                launch = start()
                status, bound, slow = runner.run(launch, code, threads, progress, patience)
                self._missing = 0
                if status is Status.DONE:
                    self._rest = 0
                    if self.check:
                        suite.conclude(launch)
                    return Ran(launch, next((each for each in bound if isinstance(each, Screens)), {}), True)
                if status is Status.PAUSED:
                    return Unfinished(slow)
                if status is not Status.DOUBT or self._is_lenient:
                    break
                self._code, self._is_lenient = None, True
        self._resting, self._rest = self._rest, min(2 * self._rest + 1, _LONGEST_REST)
        return Unfinished()

    def _lower(self) -> Compiled | None:
        from simgpu.checks.native.suite import LENIENT, STRICT
        from simgpu.engine.native.compiled import Compiled
        from simgpu.engine.native.planes import Unsupported

        if self.is_supported:
            try:
                code = Compiled(self.program, (LENIENT if self._is_lenient else STRICT) if self.check else ())
                self._code, self._missing = code, code.missing_routines
            except Unsupported:
                self.is_supported = False
        return self._code


def _both(program: Program) -> list[Native]:
    return [Native(program, check) for check in (False, True)]
