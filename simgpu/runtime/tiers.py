"""Chooses between the interpreter and the native tier, and hands a launch from one to the other.

Savings and costs are reckoned from counts of steps, not from a clock. So a small kernel never waits for a compiler.
"""

import os
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import TypeAlias

from simgpu.engine import costs
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Interruption, Observer
from simgpu.engine.trial import seems_endless
from simgpu.engine.undo import Rollback
from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array
from simgpu.program.ssa import BasicBlock
from simgpu.runtime.native import Native, Ran, Screened, Unfinished

Interpret: TypeAlias = Callable[[Launch, Sequence[Observer]], Screened]  # with those observers before its own

TIERS = ("auto", "interpreter", "native")
_PATIENCE = 0.25  # seconds that one batch may run natively before the interpreter looks whether its loop is endless
_TRIAL_SECONDS = 0.3  # that it has for that, for each workgroup that native code would run to the limit on steps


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
    """`start` gives the launch afresh."""
    launch, wish = start(), os.environ.get("SIMGPU_TIER") or "auto"
    if wish not in TIERS:
        raise InputError(f"SIMGPU_TIER must be one of {', '.join(TIERS)}, not {wish!r}")
    native = Native.of(launch.program, check)
    is_open = wish != "interpreter" and native.is_supported and may_be_native(launch)
    if not is_open or not (wish == "native" or native.is_rested()):
        return Ran(launch, interpret(launch, ()), False)

    def finish(unused: list[Launch]) -> Ran:
        """Natively if that can be done. It starts with any launch that is still unused."""
        attempt = partial(native.attempt, lambda: unused.pop() if unused else start(), threads, progress)
        ran = attempt(_PATIENCE)
        slow = ran.slow if isinstance(ran, Unfinished) else ()
        if slow and not seems_endless(start(), slow[0], _TRIAL_SECONDS * len(slow)):
            ran = attempt(inf)
        return ran if isinstance(ran, Ran) else Ran(again := start(), interpret(again, ()), False)

    if wish == "native" or native.pays(costs.least_saving(launch, check)):
        return finish([launch])
    if not any(block.loops for block in launch.program.blocks):
        native.forgone += costs.least_saving(launch, check)
        return Ran(launch, interpret(launch, ()), False)

    meter, rollback = _Meter(launch, native), Rollback(launch)
    launch.meter = meter
    try:
        return Ran(launch, interpret(launch, [rollback] if rollback.steps else []), False)
    except _Overdue:
        rollback.undo()
    finally:
        native.forgone += meter.saving
    return finish([])


class _Meter:
    """How long loops take shows only as they run. This adds up what the native tier would have saved so far."""

    def __init__(self, launch: Launch, native: Native) -> None:
        self._native, self._program, self._workgroups = native, launch.program, launch.workgroups
        self._lanes = launch.geometry.waves * launch.geometry.wave
        self.saving = self._waste = self._next_look = 0.0

    def __call__(self, block: BasicBlock, workgroups: Array) -> None:
        cost, lanes = self._program.analysis(costs.block_costs)[block], len(workgroups) * self._lanes
        self.saving += cost.saving(1, lanes, self._native.check)
        self._waste += cost.alike_by_lane * lanes
        if self.saving > self._next_look:
            self._next_look = 1.25 * self.saving
            if self._pays(workgroups[-1]):
                raise _Overdue

    def _pays(self, last: int) -> bool:
        """`last` is the last workgroup to have started. Later batches are taken to be like those so far."""
        ahead = len(self._workgroups) / bisect_right(self._workgroups, last) - 1
        return self._native.pays(self.saving * max(ahead, 1), self._waste)  # the last batch may be half done
