"""Chooses between the interpreter and the native tier, and hands a launch from one to the other.

A program is compiled once the time that this would have saved, or is about to, is several times what it costs. Both are
reckoned from counts of steps, not from a clock. So a small kernel never waits for a compiler.
"""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from math import inf
from threading import RLock
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from simgpu.checks import suite
from simgpu.checks.races.screen import Sharing
from simgpu.checks.races.sites import Extent
from simgpu.engine.costs import Cost, block_costs, lowering_seconds
from simgpu.engine.dispatch import BATCH_LANES
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Interruption, Observer
from simgpu.engine.undo import Rollback
from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock

if TYPE_CHECKING:
    from simgpu.engine.native.compiled import Compiled

Screened: TypeAlias = Mapping[Extent, Sharing]  # what the race check saw of global memory
Interpret: TypeAlias = Callable[[Launch, Sequence[Observer]], Screened]

TIERS = ("auto", "interpreter", "native")
_RETURN = 3  # compiling must save so many times its cost. At worst, a launch then takes a third longer for it
_ROUTINE_SECONDS, _IMPORT_SECONDS = 0.02, 0.02
_CHECKED = 2.5  # times what the interpreter takes without checks
_PATIENCE = 0.25  # seconds that a batch may run before the interpreter looks whether its loop is endless
_LOOK = 0.3  # seconds that it has for that, which are some thousands of trips
_LONGEST_REST = 64  # launches


class Ran(NamedTuple):
    launch: Launch
    screened: Screened
    is_native: bool


class _Overdue(Interruption):
    """The native tier is to take the launch over, from its start."""


def run(
    start: Callable[[], Launch],
    interpret: Interpret,
    *,
    check: bool,
    threads: int,
    progress: Callable[[int], None] | None,
    may_be_native: Callable[[Launch], bool],
) -> Ran:
    """`start` gives the launch afresh. `interpret` runs one, with those observers besides its own."""
    launch, wish = start(), os.environ.get("SIMGPU_TIER") or "auto"
    if wish not in TIERS:
        raise InputError(f"SIMGPU_TIER must be one of {', '.join(TIERS)}, not {wish!r}")
    tier = tier_of(launch.program, check)
    if wish == "interpreter" or not may_be_native(launch) or not tier.is_available(insists=wish == "native"):
        return Ran(launch, interpret(launch, ()), False)
    meter = _Meter(launch, tier)
    if wish == "native" or tier.pays(meter.least_saving):
        ran = tier.run(start, threads, progress, _PATIENCE)
        if isinstance(ran, Ran):
            return ran
        launch, meter.deadline = start(), _LOOK if ran else inf
    rollback = (
        Rollback(launch) if meter.deadline != inf and any(block.loops for block in launch.program.blocks) else None
    )
    launch.meter, meter.may_interrupt = meter, bool(rollback)
    try:
        return Ran(launch, interpret(launch, [rollback] if rollback and rollback.steps else []), False)
    except _Overdue:
        assert rollback
        rollback.undo()
    finally:
        tier.forgone += meter.saving
    ran = tier.run(start, threads, progress, inf)
    return ran if isinstance(ran, Ran) else Ran(launch := start(), interpret(launch, ()), False)


def tier_of(program: Program, check: bool) -> _Tier:
    return program.analysis(_tiers)[check]


def _tiers(program: Program) -> list[_Tier]:
    return [_Tier(program, check) for check in (False, True)]


class _Tier:
    """The native tier, for one program with or without checks."""

    def __init__(self, program: Program, check: bool) -> None:
        self.program, self.check = program, check
        self.forgone = 0.0  # seconds that it would have saved so far
        self._code: Compiled | None = None
        self._is_supported, self._is_lenient = program.workgroup.wave > 1 and not program.results, False
        self._cost = _IMPORT_SECONDS + self._is_supported * lowering_seconds(program) * (
            1 + check
        )  # that is still to pay
        self._rest = self._resting = 0  # launches for which a program that keeps stopping is not tried
        self._lock = RLock()

    def is_available(self, *, insists: bool) -> bool:
        self._resting -= 1
        return self._is_supported and (insists or self._resting < 0)

    def pays(self, saving: float, waste: float = 0) -> bool:
        """Whether to run natively, which saves so many seconds but repeats work of `waste`."""
        with self._lock:
            if self._code is None and self.forgone + saving >= _RETURN * (self._cost + waste) and self._compile():
                assert self._code
                self._cost = _ROUTINE_SECONDS * self._code.missing_routines
            return self._code is not None and self.forgone + saving >= _RETURN * (self._cost + waste)

    def run(
        self, start: Callable[[], Launch], threads: int, progress: Callable[[int], None] | None, patience: float
    ) -> Ran | bool:
        """If the interpreter must take over, it says whether that is only because a batch has taken so long."""
        from simgpu.checks.native.races import Screens
        from simgpu.engine.native import planes, runner
        from simgpu.engine.native.routines.calls import Status

        status = Status.LEFT
        with suppress(planes.Unsupported):
            while code := self._code or self._compile():
                launch, self._cost = start(), 0
                status, bound = runner.run(launch, code, threads, progress, patience)
                if status is Status.DONE:
                    self._rest = 0
                    if self.check:
                        suite.conclude(launch)
                    return Ran(launch, next((each for each in bound if isinstance(each, Screens)), {}), True)
                if status is not Status.DOUBT or self._is_lenient:
                    break
                self._code, self._is_lenient = None, True
        if status is not Status.PAUSED:
            self._resting, self._rest = self._rest, min(2 * self._rest + 1, _LONGEST_REST)
        return status is Status.PAUSED

    def _compile(self) -> Compiled | None:
        from simgpu.checks.native.suite import LENIENT, STRICT  # most commands never come here
        from simgpu.engine.native.compiled import Compiled
        from simgpu.engine.native.planes import Unsupported

        try:
            if self._is_supported:
                self._code = Compiled(self.program, (LENIENT if self._is_lenient else STRICT) if self.check else ())
        except Unsupported:
            self._is_supported = False
        return self._code


class _Meter:
    """Adds up what the native tier would have saved, block by block as the interpreter runs them."""

    def __init__(self, launch: Launch, tier: _Tier) -> None:
        self._tier, self._costs, self._factor = tier, launch.program.analysis(block_costs), _CHECKED**tier.check
        self._ids, self._lanes = launch.workgroups, launch.geometry.waves * launch.geometry.wave
        self.saving = self._waste = 0.0
        self.may_interrupt = False
        self.deadline: float | None = None  # for the saving, if it is not for the tier to say
        self._next_look = 0.0

    @property
    def least_saving(self) -> float:
        """If each block runs once."""
        lanes = len(self._ids) * self._lanes
        total = self._tier.program.analysis(_total_cost)
        return self._factor * (total.fixed * -(-lanes // BATCH_LANES) + total.by_lane * lanes)

    def __call__(self, block: BasicBlock, workgroups: Array) -> None:
        cost, lanes = self._costs[block], len(workgroups) * self._lanes
        self.saving += self._factor * (cost.fixed + cost.by_lane * lanes)
        self._waste += cost.alike_by_lane * lanes
        if self.may_interrupt and self.saving > self._next_look:
            self._next_look = 1.25 * self.saving
            started = bisect_right(self._ids, workgroups[-1])
            ahead = self.saving * max(len(self._ids) / started - 1, 1)
            if self._tier.pays(ahead, self._waste) if self.deadline is None else self.saving > self.deadline:
                raise _Overdue


def _total_cost(program: Program) -> Cost:
    return Cost(*map(sum, zip(*program.analysis(block_costs).values())))
