"""Runs one stage of a kernel on the trials, and holds its results against the reference's."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from simgpu.engine.observer import Observer
from simgpu.errors import Finding, InputError
from simgpu.fidelity import Level
from simgpu.numerics.dtypes import Array
from simgpu.runtime.executable import Executable, Settings
from simgpu.verify.explain import explain
from simgpu.verify.reference import Interval, Slot
from simgpu.verify.reference.intervals import widen
from simgpu.verify.report import Row, Verdict
from simgpu.verify.trials import Trial, contents


class Measure(NamedTuple):
    wrong: Array
    middle: Array
    slack: Array  # half the width of what is allowed
    worst_error: float
    share_of_bound: float


def measure(got: Array, expected: Interval) -> Measure:
    """Values are compared, so the sign of a zero and the payload of a NaN do not count."""
    values, allowed = widen(got), expected.wide()
    with np.errstate(all="ignore"):
        right = ((allowed.low <= values) & (values <= allowed.high)) | allowed.unbounded
        right |= np.isnan(values) & np.isnan(allowed.low)
        middle = allowed.low if allowed.is_point else allowed.low / 2 + allowed.high / 2
        slack = np.where(allowed.low < allowed.high, allowed.high / 2 - allowed.low / 2, 0)
        errors = np.where(right & ~np.isfinite(middle), 0, np.abs(values - middle.astype(np.float64)))
        shares = np.where(right & (slack == 0), 0, errors / slack)
    return Measure(~right, middle, slack, float(errors.max(initial=0)), float(shares.max(initial=0)))


def judge(executable: Executable, trials: Sequence[Trial], settings: Settings) -> Row:
    """Races and the like seldom depend on values, so only the first trial runs under the checks."""
    measures: list[Measure] = []
    levels: set[Level] = set()
    findings: list[Finding] = []
    evidence: list[str] = []
    unchecked = replace(settings, check=False, observers=[Observer()])  # still observed, so not translated again
    digest = blake2b(digest_size=8)
    for trial in trials:
        try:
            arguments = _arguments(executable, trial)
            outcome = executable.execute(arguments, settings if trial is trials[0] else unchecked)
        except InputError as error:
            return not_run(error)
        levels |= {record.level for record in outcome.fidelity}
        findings = findings or [finding for finding in outcome.findings if not trial.excuses(finding)]
        for slot, expected in trial.expected.items():
            got = contents(slot, arguments[slot.argument])
            digest.update(got.tobytes())
            measures.append(measure(got, expected))
            evidence += mismatch(slot, got, measures[-1], trial)
        evidence += _overwritten(trial, arguments)
        if evidence:
            break
    worst = float(np.max([measured.worst_error for measured in measures], initial=0))
    share = float(np.max([measured.share_of_bound for measured in measures], initial=0))
    return Row(
        Verdict.FAULT if findings else Verdict.WRONG if evidence else Verdict.RIGHT,
        worst_error=worst if np.isfinite(worst) else None,
        share_of_bound=share if np.isfinite(share) else None,
        fidelity=tuple(sorted(levels)) or (Level.EXACT,),
        evidence=(*(line for finding in findings for line in _quoted(finding, executable)), *evidence),
        findings=tuple(findings),
        digest="" if evidence else digest.hexdigest(),
    )


def not_run(error: InputError) -> Row:
    return Row(Verdict.NOT_RUN, evidence=(str(InputError(error.cause, error.line)),))


def _arguments(executable: Executable, trial: Trial) -> list[Any]:
    count = len(executable.parameters)
    needed = len(trial.constants) + 1 + max(slot.argument for slot in (*trial.inputs, *trial.expected))
    if count < needed:
        raise InputError(f"it takes {count} arguments, but its source takes {needed}", executable.frontend.line)
    return trial.arguments(count)


def _quoted(finding: Finding, executable: Executable) -> list[str]:
    lines = dict.fromkeys((finding.line, *(site.line for site in finding.sites)))
    return [str(finding), *(f"  {line} | {executable.source.line(line)[:160]}" for line in lines)]


def mismatch(slot: Slot, got: Array, measured: Measure, trial: Trial) -> list[str]:
    wrong = measured.wrong
    if not wrong.any():
        return []
    at = tuple(int(index) for index in np.argwhere(np.atleast_1d(wrong))[0][: wrong.ndim])
    slack = f" ± {measured.slack[at]:.2g}" * bool(measured.slack[at])
    rounding = (
        f"rounding does not account for them: the worst is {measured.share_of_bound:.3g} times what it allows"
        if np.isfinite(measured.share_of_bound)
        else "rounding does not account for them"
        if measured.slack[wrong].any()
        else "rounding does not account for them: these results are the same in any order"
    )
    before = contents(slot, trial.buffers[slot.argument])
    return [
        f"{slot}: {wrong.sum()} of {wrong.size} elements are wrong on {trial}",
        f"  {list(at)} is {widen(got)[at]:.9g}, and should be {measured.middle[at]:.9g}{slack}",
        *(f"  {line}" for line in (*explain(got, measured.middle, wrong, before, measured.slack), rounding)),
    ]


def _overwritten(trial: Trial, arguments: Sequence[Any]) -> list[str]:
    lines = []
    for argument, before in trial.buffers.items():
        changed = arguments[argument].reshape(-1).view(np.uint8) != before
        for slot in trial.expected:
            if slot.argument == argument:
                changed[slot.offset : slot.offset + slot.size] = False
        if changed.any():
            lines.append(
                f"arg{argument}: {changed.sum()} bytes of no result were overwritten, from byte {changed.argmax()}"
            )
    return lines
