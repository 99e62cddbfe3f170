"""Estimated bounds for a program so deep that its intervals, which assume the worst at every step, say nothing."""

from dataclasses import replace

import numpy as np

from simgpu.numerics.dtypes import Array
from simgpu.verify.reference import Source
from simgpu.verify.reference.intervals import dtype_of, widen
from simgpu.verify.trials import Trial, trial_of

_SAMPLES = 6
_MARGIN = 4  # times the farthest that a sample moves a result
_TELLING = 1 / 16  # the width of a useful interval, against the size of the results


def tells_little(trial: Trial) -> bool:
    """Whether most of the intervals of some result are too wide to show a bug."""
    with np.errstate(all="ignore"):
        for interval in trial.expected.values():
            if not interval.is_point and interval.low.size:
                low, high = (widen(end).astype(np.float64) for end in interval.ends)
                if np.mean(high - low > max(_TELLING * _size(low / 2 + high / 2), interval.is_integer)) > 0.5:
                    return True
    return False


def estimated(source: Source, trial: Trial) -> Trial:
    """Each tensor is the middle of its interval. Other points of the intervals show how far rounding moves a result."""
    description = f"{trial.description}; the bounds are estimates"
    middle = trial_of(source, trial.kind, description, trial.inputs, replace(trial.tolerance, sample=0))
    samples = [source.evaluate(trial.inputs, replace(trial.tolerance, sample=n + 1)).results for n in range(_SAMPLES)]
    expected = dict(middle.expected)
    with np.errstate(all="ignore"):
        for slot, centre in middle.expected.items():
            ends = [end for results in (middle.expected, *samples) for end in results[slot].wide().ends]
            if centre.is_integer:
                expected[slot] = centre.unless(np.ptp(ends, axis=0) != 0, slot.element)
                continue
            moved = np.max([np.where(end == ends[0], 0, np.abs(end - ends[0])) for end in ends], axis=0)
            around = centre.blurred(0, _MARGIN * np.maximum(moved, _size(moved)))
            expected[slot] = around.rounded(dtype_of(slot.element)).unless(~np.isfinite(moved))
    return replace(middle, expected=expected, within=None)


def _size(values: Array) -> float:
    """The median magnitude of those that are finite and not zero."""
    counted = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(counted)) if counted.size else 0.0
