"""Runs one stage of a kernel on the trials, and holds its results against the reference's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from simgpu.engine.launch import Launch
from simgpu.engine.observer import Observer
from simgpu.errors import Finding, InputError
from simgpu.fidelity import Level
from simgpu.numerics.dtypes import Array, bits_of
from simgpu.program.buffers import Space
from simgpu.runtime.executable import Executable, Settings
from simgpu.verify.explain import explain
from simgpu.verify.liberties import Stage, fast_math_of, liberties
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


def measure(got: Array, expected: Interval, signed_zeros: bool = False) -> Measure:
    """Values are compared, so the payload of a NaN does not count."""
    with np.errstate(all="ignore"):
        values, allowed = widen(got), expected.wide()
        if allowed.is_point and np.array_equal(bits_of(values), bits_of(allowed.low)):
            return Measure(np.zeros(values.shape, bool), allowed.low, np.zeros(values.shape), 0.0, 0.0)
        right = ((allowed.low <= values) & (values <= allowed.high)) | allowed.unbounded
        if signed_zeros and not allowed.is_integer:
            right &= np.where(np.signbit(values), np.signbit(allowed.low), ~np.signbit(allowed.high)) | (values != 0)
        right |= np.isnan(values) & np.isnan(allowed.low)
        middle = allowed.low if allowed.is_point else allowed.low / 2 + allowed.high / 2
        slack = np.where(allowed.low < allowed.high, allowed.high / 2 - allowed.low / 2, 0)
        errors = np.where(right & ~np.isfinite(middle), 0, np.abs(values - middle.astype(np.float64)))
        shares = np.where(right & (slack == 0), 0, errors / slack)
    return Measure(~right, middle, slack, float(errors.max(initial=0)), float(shares.max(initial=0)))


Results = Callable[[Slot, Interval], Array]  # a stage's values, which may be chosen to suit what is expected


@dataclass
class Comparison:
    """One stage's results against the reference's, a trial at a time."""

    stage: Stage
    measures: list[Measure] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    allowed: tuple[str, ...] = ()  # the first difference that a liberty covers: the reason, then an example

    def add(self, trial: Trial, results: Results) -> None:
        measures, evidence = _compared(trial, trial.expected, results)
        for reason, tolerance in liberties(self.stage, trial.tolerance) if evidence else ():
            if trial.within and not _compared(trial, trial.within(tolerance), results)[1]:
                self.allowed = self.allowed or (reason, *evidence[:2])
                return
        self.evidence += evidence
        self.measures += measures if evidence or trial.kind != "rare" else []  # errors near 1e38 would drown the rest


def _compared(trial: Trial, expected: dict[Slot, Interval], results: Results) -> tuple[list[Measure], list[str]]:
    measures, evidence = [], []
    for slot, interval in expected.items():
        got = results(slot, interval)
        measures.append(measure(got, interval, trial.tolerance.signed_zeros))
        evidence += mismatch(slot, got, measures[-1], trial)
    return measures, evidence


def judge(
    executable: Executable, trials: Sequence[Trial], settings: Settings, stage: Stage, twins: dict[str, Row]
) -> Row:
    """Races and the like seldom depend on values, so most trials run without the checks.

    Rare inputs lie among random ones. A stage that gives the very bits of a right one on them rounds as that does, so
    it is spared the random trial. `twins` keeps the right stages, by the digest of those bits.
    """
    comparison = Comparison(stage)
    levels: set[Level] = set()
    findings, races_unseen = list[Finding](), False
    unchecked = replace(settings, check=False, observers=[Observer()])  # still observed, so not translated again
    digest, rare_digest, twin = blake2b(digest_size=8), blake2b(digest_size=8), None
    has_rare = any(trial.kind == "rare" for trial in trials)
    for trial in (trials[0], *sorted(trials[1:], key=lambda trial: trial.kind == "random")):
        if (
            trial.kind == "random"
            and has_rare
            and trial is not trials[0]
            and (twin := twins.get(rare_digest.hexdigest()))
        ):
            break
        try:
            arguments = _arguments(executable, trial)
            outcome = executable.execute(arguments, settings if trial is trials[0] or trial.checked else unchecked)
        except InputError as error:
            return not_run(error)
        found = [finding for finding in outcome.findings if not trial.excuses(finding)]
        if trial.kind == "rare" and found and fast_math_of(stage.function):
            found = [finding for finding in found if finding.kind != "poison"]
        if found and not findings:
            findings, races_unseen = found, all(_is_unseen_race(finding, outcome.launch) for finding in found)
        results = {slot: contents(slot, arguments[slot.argument]) for slot in trial.expected}
        if trial.kind != "rare":
            levels |= {record.level for record in outcome.fidelity}
        for values in results.values():
            (rare_digest if trial.kind == "rare" else digest).update(values.tobytes())
        comparison.add(trial, lambda slot, _: results[slot])  # noqa: B023
        comparison.evidence += _overwritten(trial, arguments)
        if comparison.evidence:
            break
    evidence = comparison.evidence
    worst = float(np.max([measured.worst_error for measured in comparison.measures], initial=0))
    share = float(np.max([measured.share_of_bound for measured in comparison.measures], initial=0))
    row = Row(
        Verdict.FAULT if findings else Verdict.WRONG if evidence else Verdict.RIGHT,
        worst_error=worst if np.isfinite(worst) else None,
        share_of_bound=share if np.isfinite(share) else None,
        fidelity=tuple(sorted(levels)) or (Level.EXACT,),
        evidence=(*(line for finding in findings for line in _quoted(finding, executable)), *evidence),
        findings=tuple(findings),
        races_unseen=races_unseen,
        digest="" if evidence else digest.hexdigest(),
        allowed=comparison.allowed,
    )
    if twin:
        return replace(
            row, worst_error=twin.worst_error, share_of_bound=twin.share_of_bound, digest=twin.digest, spared=True
        )
    if not evidence:
        twins[rare_digest.hexdigest()] = row
    return row


def _is_unseen_race(finding: Finding, launch: Launch) -> bool:
    reached = launch.reached.items()
    raced = {buffer for step, buffers in reached if step.location.line == finding.line for buffer in buffers}
    is_read = any(step.result and raced.intersection(buffers) for step, buffers in reached)
    return finding.kind == "race" and {buffer.space for buffer in raced} == {Space.LDS} and not is_read


def confirmed(rows: Sequence[Row], judge_in_full: Callable[[int], Row]) -> list[Row]:
    """The last stage that runs gets every trial, and so does each from a bad one back to a right one."""
    rows = list(rows)
    for end in [*(at for at, row in enumerate(rows) if row.verdict.is_bad), len(rows)]:
        for at in reversed(range(end)):
            rows[at] = judge_in_full(at) if rows[at].spared else rows[at]
            if rows[at].verdict is Verdict.RIGHT:
                break
    return rows


def not_run(error: InputError) -> Row:
    return Row(Verdict.NOT_RUN, evidence=(str(InputError(error.cause, error.line)),))


def _arguments(executable: Executable, trial: Trial) -> list[Any]:
    count = len(executable.parameters)
    needed = len(trial.constants) + 1 + max((slot.argument for slot in (*trial.inputs, *trial.expected)), default=-1)
    if count < needed:
        raise InputError(f"it takes {count} arguments, but its source takes {needed}", executable.frontend.line)
    return trial.arguments(count)


def _quoted(finding: Finding, executable: Executable) -> list[str]:
    lines = dict.fromkeys((finding.line, *(site.line for site in finding.sites)))
    quoted = [f"  {line} | {executable.source.line(line)[:160]}" for line in lines]
    return [str(finding), *quoted, *[f"  {finding.advice}"] * bool(finding.advice)]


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
    with np.errstate(all="ignore"):
        lines = [f"{list(at)} is {_shown(got[at])}, and should be {_shown(measured.middle[at])}{slack}"]
        if trial.kind != "rare":
            lines += [*explain(got, measured.middle, wrong, before, measured.slack), rounding]
        elif same := [own for own in trial.inputs if own.shape == slot.shape]:  # the values say more than the places
            lines.append("there, " + " and ".join(f"{own} is {_shown(trial.inputs[own][at])}" for own in same))
    return [f"{slot}: {wrong.sum()} of {wrong.size} elements are wrong on {trial}", *(f"  {line}" for line in lines)]


def _shown(value: Any) -> str:
    return str(value) if isinstance(value, np.integer) else f"{float(value):.9g}"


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
