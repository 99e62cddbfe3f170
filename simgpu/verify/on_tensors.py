"""Judges stages that are no kernels yet, by evaluating each with the reference: their results must be able to agree."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from simgpu.errors import InputError
from simgpu.ir.core import Op
from simgpu.numerics.dtypes import Array
from simgpu.program.types import I1, I8
from simgpu.verify.judge import Comparison
from simgpu.verify.liberties import Stage
from simgpu.verify.reference import Interval, Outcome, Slot, Source, Tolerance
from simgpu.verify.reference.intervals import dtype_of
from simgpu.verify.reference.shapes import SizeError, StrayIndex
from simgpu.verify.reference.storage import from_bytes, to_bytes
from simgpu.verify.report import Row, Verdict
from simgpu.verify.sizes import function_like
from simgpu.verify.trials import Trial

BY_NUMPY = ("evaluated with NumPy",)


def as_evaluated_by(source: Source, trial: Trial, owner: Source) -> Trial:
    """A trial of `owner`, with the results of another form of it. Tensors match by their order of use."""
    slots, owners = source.inputs, owner.inputs
    if len(slots) != len(owners):  # one binding may stand for two that were always given the same tensor
        slots, owners = ([slot for slot in each.used if slot.read] for each in (source, owner))
    inputs = {slot: _as(slot, trial.inputs[own], own) for slot, own in _matched(source, slots, owners)}

    @cache
    def evaluate(tolerance: Tolerance) -> Outcome:
        outcome, expected = source.evaluate(inputs, tolerance), {}
        for slot, own in _matched(source, list(outcome.results), list(trial.expected)):
            interval = outcome.results[slot]
            is_same = slot.element == own.element
            expected[own] = interval if is_same else Interval.between(-interval.high, -interval.low)  # true is -1
        return Outcome(expected, outcome.seen)

    expected, seen = evaluate(trial.tolerance)
    seen = replace(seen, undefined=seen.undefined or trial.seen.undefined)
    return replace(trial, expected=expected, seen=seen, within=lambda tolerance: evaluate(tolerance).results)


def _as(slot: Slot, values: Array, own: Slot) -> Array:
    return (
        values if slot.element == own.element else from_bytes(to_bytes(values, own.element), slot.shape, slot.element)
    )


def _matched(source: Source, slots: Sequence[Slot], others: Sequence[Slot]) -> list[tuple[Slot, Slot]]:
    """IREE turns a tensor of i1 into one of i8 on the way."""
    pairs = list(zip(slots, others))
    if len(slots) != len(others) or not all(
        len(slot.shape) == len(own.shape) and (slot.element == own.element or (slot.element, own.element) == (I1, I8))
        for slot, own in pairs
    ):
        raise InputError("its tensors are not those of the other stages", source.function.line)
    for slot, own in pairs:
        if slot.shape != own.shape:
            error = SizeError(f"{slot} has the shape {slot.shape}, where the source has {own.shape}")
            error.line = source.function.line
            raise error
    return pairs


def judge_form(function: Op, module: Op, trials: Sequence[Trial], owner: Source) -> Row:
    """A later form of the function `owner`. It must take whatever dynamic sizes that takes."""
    source = function_like(owner, function, module)
    try:
        return judge_on_tensors(source, trials, owner)
    except SizeError as error:
        if not owner.dynamic or [slot.shape for slot in source.inputs] != [slot.shape for slot in owner.inputs]:
            raise
        return Row(Verdict.WRONG, fidelity=BY_NUMPY, evidence=(f"the sizes that suit the source fail here: {error}",))


def judge_on_tensors(source: Source, trials: Sequence[Trial], owner: Source) -> Row:
    comparison, is_bounded = Comparison(Stage(source.function)), False
    for trial in trials:
        try:
            own = as_evaluated_by(source, trial, owner)
        except StrayIndex as error:
            if not error.is_sure:
                raise
            return Row(Verdict.WRONG, fidelity=BY_NUMPY, evidence=(f"on {trial}, unlike in the source, {error}",))
        comparison.add(trial, lambda slot, expected, own=own: _nearest(own.expected[slot], expected, slot))  # type: ignore[misc]
        if own.seen.undefined and not trial.seen.undefined and trial.tolerance.signed_zeros:
            comparison.evidence += _poisoned(own, trial)
        if comparison.evidence:
            return Row(Verdict.WRONG, fidelity=BY_NUMPY, evidence=tuple(comparison.evidence))
        is_bounded |= trial.kind != "rare" and any(
            not (own.open(slot) | trial.open(slot)).all() for slot in own.expected
        )
    if not is_bounded:
        raise InputError("its results may be anything, so they show nothing", source.function.line)
    return Row(Verdict.RIGHT, fidelity=BY_NUMPY, allowed=comparison.allowed)


def _poisoned(own: Trial, trial: Trial) -> list[str]:
    """Poison may be anything, so it would agree with whatever is expected."""
    counts = {
        slot: int((own.open(slot) & (expected.low == expected.high)).sum()) for slot, expected in trial.expected.items()
    }
    return [f"{slot}: {count} elements are poison on {trial}" for slot, count in counts.items() if count]


def _nearest(interval: Interval, expected: Interval, slot: Slot) -> Array:
    """The value within `interval` that comes closest to being expected."""
    with np.errstate(all="ignore"):
        interval, expected = interval.wide(), expected.wide()
        nearest = interval.low
        if not interval.is_point:
            nearest = np.clip(expected.low, interval.low, interval.high)
            nearest = np.where(np.isnan(expected.low) & ~interval.unbounded, interval.low, nearest)
        if not interval.is_point and not interval.is_integer:
            negative = np.signbit(interval.high) | np.signbit(interval.low) & np.signbit(expected.low)
            nearest = np.where(nearest == 0, np.where(negative, -0.0, 0.0), nearest)
        return nearest.astype(dtype_of(slot.element))
