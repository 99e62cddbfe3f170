"""Brings a recording of format 1 up to date. The fields that it lacks have their defaults by now."""

import re

import numpy as np

from simgpu.numerics.dtypes import FLOAT_DTYPES, Array, bits_of
from simgpu.trace.records import Recording, Site

_EXACT = 2**53  # an f64 holds every integer below this


def from_format_1(recording: Recording) -> None:
    steps = [step for workgroup in recording.workgroups for step in workgroup.steps]
    stored = {step.memory.buffer: value.element for step in steps if step.memory for value in step.values}
    for value in (value for step in steps if step.kind == "atomic" for value in step.values):
        value.name = "operand"
    for remark in recording.remarks:  # only its message tells of its other lines
        lines = [remark.line, *map(int, re.findall(r"\bline (\d{1,9})\b", remark.message))]
        remark.sites = [Site(line, "") for line in dict.fromkeys(lines)]
    for each in recording.mismatches:
        element = stored.get(each.buffer, "f64")
        (each.got, each.got_type), (each.expected, each.expected_type) = (
            _narrowed(values, element) for values in (each.got, each.expected)
        )
        each.is_rounded = element not in FLOAT_DTYPES and "f64" in (each.got_type, each.expected_type)


@np.errstate(all="ignore")
def _narrowed(values: Array, element: str) -> tuple[Array, str]:
    """Format 1 held every number as an f64. Gives their bits in the buffer's own type, if that loses nothing."""
    if element not in FLOAT_DTYPES and not (abs(values) < _EXACT).all():
        return bits_of(values), "f64"
    narrow = values.astype(FLOAT_DTYPES.get(element, np.int64))
    if np.array_equal(narrow.astype(np.float64), values, equal_nan=True):
        return bits_of(narrow), element if element in FLOAT_DTYPES else "i64"
    return bits_of(values), "f64"
