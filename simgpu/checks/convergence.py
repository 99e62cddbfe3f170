"""Barriers and matrix instructions need whole waves, and every wave of a workgroup must reach as many barriers."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from simgpu.checks.reporting import Culprits, lane_ranges
from simgpu.engine.batch import Batch, Group
from simgpu.engine.findings import site_of
from simgpu.engine.observer import Action, Observer
from simgpu.errors import Finding, Moment
from simgpu.hardware.lanes import INACTIVE_LANES, WHOLE_WAVE_ADVICE
from simgpu.numerics.dtypes import Array
from simgpu.program.ssa import Step
from simgpu.program.steps import Arrive, Matrix, Wait

DIVERGENT = "divergent-barrier"


@dataclass
class _Tally:
    """By workgroup and wave."""

    waited: Array  # barriers that the wave had arrived at when it last waited
    arrivals: dict[tuple[int, tuple[int, ...]], Array] = field(default_factory=dict)  # by line, and its callers


class Convergence(Observer):
    kinds = Arrive, Wait, Matrix

    def begin(self, batch: Batch) -> None:
        batch.state[self] = _Tally(np.zeros_like(batch.arrived))

    def before(self, step: Step) -> Action | None:
        if isinstance(step, Arrive):
            return lambda group: self._arrive(step, group)
        if isinstance(step, Wait):
            return lambda group: self._wait(step, group)
        if isinstance(step, Matrix):
            mirrors = mirrors_of(step)
            return lambda group: _check_matrix(step, mirrors, group)
        return None

    def end(self, batch: Batch) -> None:
        """Waves may wait at different lines, so only totals can convict. The blame goes where their counts differ."""
        arrived, workgroups = batch.arrived, np.arange(len(batch.workgroups))
        ahead, behind = arrived.argmax(axis=1), arrived.argmin(axis=1)
        for (line, callers), arrivals in batch.state[self].arrivals.items():
            extra = np.maximum(arrivals[workgroups, ahead] - arrivals[workgroups, behind], 0)
            if not extra.any():
                continue
            first = np.flatnonzero(extra)[0]
            waiter, absent, workgroup = ahead[first], behind[first], int(batch.workgroups[first])
            message = (
                f"wave {waiter} reaches this barrier {_times(arrivals[first, waiter])} and wave {absent} "
                f"{_times(arrivals[first, absent])}; in all they arrive at {arrived[first, waiter]} and "
                f"{arrived[first, absent]} barriers"
            )
            site = site_of(line, Moment(workgroup, int(waiter)), batch.launch.geometry, callers=callers)
            advice = "every wave of a workgroup must arrive at the same number of barriers"
            finding = Finding(DIVERGENT, line, message, int(extra.sum()), workgroup, (site,), advice)
            batch.launch.findings.add(finding)

    def _arrive(self, step: Arrive, group: Group) -> None:
        batch = group.batch
        arrivals = batch.state[self].arrivals
        for callers, waves in batch.calls.by_callers(step, group.waves):
            if (place := (step.location.line, callers)) not in arrivals:
                arrivals[place] = np.zeros_like(batch.arrived)
            arrivals[place] += waves
        if not group.whole and (culprits := _in_partial_waves(group, batch.present)):
            absent = np.broadcast_to(batch.present & ~group.mask, batch.shape)[culprits.first[:2]]
            message = f"wave {culprits.first[1]} reaches this barrier without its {lane_ranges(absent)}"
            advice = "the conditions and trip counts around a barrier must be the same in all lanes of a wave"
            batch.launch.findings.add(culprits.finding(group, step, DIVERGENT, message, advice))

    def _wait(self, step: Wait, group: Group) -> None:
        batch, waves = group.batch, group.waves
        waited = batch.state[self].waited
        unsignalled = (waited == batch.arrived) & waves
        np.copyto(waited, batch.arrived, where=waves)
        if unsignalled.any() and (culprits := Culprits.among(group, unsignalled[..., None])):
            message = f"wave {culprits.first[1]} waits for a barrier that it has not signalled"
            batch.launch.findings.add(culprits.finding(group, step, DIVERGENT, message))


def _times(count: int) -> str:
    return {0: "never", 1: "once", 2: "twice"}.get(int(count), f"{count} times")


def _throughout(lanes: Array) -> Array:
    """Whether a mask holds in all lanes of each wave."""
    return np.asarray(lanes.all(axis=2, keepdims=True))


def _in_partial_waves(group: Group, needed: Array) -> Culprits | None:
    return Culprits.among(group, ~_throughout(group.mask | ~needed))


def mirrors_of(step: Matrix) -> list[Array | None]:
    """Of A and of B."""
    return [_mirrors(layout.tobytes(), len(layout)) for layout in step.layouts[:2]]


@cache
def _mirrors(layout: bytes, lanes: int) -> Array | None:
    """For each lane, the first that holds the same elements; None if no lanes mirror each other."""
    held = np.frombuffer(layout, np.uint8).reshape(lanes, -1).tolist()
    is_empty = [set(elements) == {0xFF} for elements in held]  # all its coordinates are -1
    mirrors = [lane if is_empty[lane] else held.index(elements) for lane, elements in enumerate(held)]
    return None if len(set(mirrors)) == lanes else np.array(mirrors)


def _check_matrix(step: Matrix, mirrors: list[Array | None], group: Group) -> None:
    findings = group.batch.launch.findings
    whole_waves = _throughout(group.mask) if group.mask.shape[2] > 1 else None
    if whole_waves is not None and (culprits := Culprits.among(group, ~whole_waves)):
        idle = lane_ranges(~culprits.mask[culprits.first[:2]])
        message = f"wave {culprits.first[1]} runs {step.instruction} without its {idle}"
        findings.add(culprits.finding(group, step, INACTIVE_LANES, message, WHOLE_WAVE_ADVICE))
    for name, operand, layout, mirror in zip("AB", step.operands, step.layouts, mirrors):
        values = group.values[operand.slot]
        if mirror is None or values.shape[2] == 1:
            continue
        bits = values.view(f"u{values.itemsize}")
        differs = bits != bits[:, :, mirror]
        if whole_waves is not None:
            differs = differs & whole_waves[..., None]
        if differs.any() and (culprits := Culprits.among(group, differs)):
            _, wave, lane = culprits.first
            _, row, column = layout[lane, culprits.pick(differs).argmax()]
            message = (
                f"operand {name} is not replicated in {culprits.lanes} of wave {wave}: "
                f"lanes {mirror[lane]} and {lane} hold different values of {name}[{row}, {column}]"
            )
            period = len(np.unique(mirror))
            advice = f"every {period} lanes must hold all of {name}: load it, and guard it, by lane % {period}"
            findings.add(culprits.finding(group, step, "unreplicated-operand", message, advice))
