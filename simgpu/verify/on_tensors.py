"""Judges stages that are no kernels yet, by evaluating each with the reference: their results must be able to agree."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from simgpu.errors import InputError
from simgpu.numerics.dtypes import Array
from simgpu.program.types import I1, I8
from simgpu.verify.judge import measure, mismatch
from simgpu.verify.reference import Interval, Slot, Source, Tolerance
from simgpu.verify.reference.intervals import dtype_of
from simgpu.verify.reference.storage import to_bytes
from simgpu.verify.report import Row, Verdict
from simgpu.verify.trials import Trial, contents

BY_NUMPY = ("evaluated with NumPy",)


def as_evaluated_by(source: Source, trial: Trial, owner: Source, tolerance: Tolerance) -> Trial:
    """A trial of `owner`, with the results of another form of it. Tensors match by their order of use."""
    inputs = {slot: _as(slot, trial.inputs[own], own) for slot, own in _matched(source, source.inputs, owner.inputs)}
    results, expected = source.evaluate(inputs, tolerance).results, {}
    for slot, own in _matched(source, list(results), list(trial.expected)):
        interval = results[slot]
        expected[own] = (
            interval if slot.element == own.element else Interval.between(-interval.high, -interval.low)
        )  # true is -1
    return replace(trial, expected=expected)


def _as(slot: Slot, values: Array, own: Slot) -> Array:
    return values if slot.element == own.element else contents(slot, to_bytes(values, own.element))


def _matched(source: Source, slots: Sequence[Slot], others: Sequence[Slot]) -> list[tuple[Slot, Slot]]:
    """IREE turns a tensor of i1 into one of i8 on the way."""
    if len(slots) != len(others) or not all(
        slot.shape == own.shape and (slot.element == own.element or (slot.element, own.element) == (I1, I8))
        for slot, own in zip(slots, others)
    ):
        raise InputError("its tensors are not those of the other stages", source.function.line)
    return list(zip(slots, others))


def judge_on_tensors(source: Source, trials: Sequence[Trial], owner: Source, tolerance: Tolerance) -> Row:
    for trial in trials:
        for slot, interval in as_evaluated_by(source, trial, owner, tolerance).expected.items():
            expected = trial.expected[slot]
            got = _nearest(interval, expected).astype(dtype_of(slot.element))
            if evidence := mismatch(slot, got, measure(got, expected), trial):
                return Row(Verdict.WRONG, fidelity=BY_NUMPY, evidence=tuple(evidence))
    return Row(Verdict.RIGHT, fidelity=BY_NUMPY)


def _nearest(interval: Interval, expected: Interval) -> Array:
    """The value within `interval` that comes closest to being expected."""
    interval, expected = interval.wide(), expected.wide()
    nearest = np.clip(expected.low, interval.low, interval.high)
    return np.where(np.isnan(expected.low) & ~interval.unbounded, interval.low, nearest)
