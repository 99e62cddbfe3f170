"""Differences from the source that a stage itself declares. They are reported apart, and fail no run."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from simgpu.ir.core import Op
from simgpu.verify.reference import Tolerance
from simgpu.verify.reference.fast_math import flags_of

_FLUSHING = re.compile(r"preserve.?sign|positive.?zero")


class Stage(NamedTuple):
    """What a stage's liberties are read from."""

    function: Op
    is_irees_rocdl: bool = False


class Liberty(NamedTuple):
    reason: str
    tolerance: Tolerance


def fast_math_of(function: Op) -> frozenset[str]:
    return frozenset().union(*map(flags_of, function.walk()))


def liberties(stage: Stage, tolerance: Tolerance) -> Iterator[Liberty]:
    """Each alone, then all together."""
    changes: dict[str, dict[str, Any]] = {}
    if not tolerance.own_flags:
        tolerance = replace(tolerance, own_flags=True)
        yield Liberty("the source's fast-math flags allow it", tolerance)
    if flags := fast_math_of(stage.function):
        changes[f"its fast-math flags ({', '.join(sorted(flags))}) allow it"] = {"fast_math": flags}
    if stage.is_irees_rocdl:
        changes["IREE drops NaNs from maximumf, minimumf and clampf on purpose"] = {"drops_nan": True}
    if any(
        _FLUSHING.search(str(value))
        for name, value in stage.function.attributes.items()
        if "denormal" in f"{name}{value}"
    ):
        changes["it states that subnormals are flushed"] = {"flushes": True}
    for reason, change in changes.items():
        yield Liberty(reason, replace(tolerance, **change))
    if len(changes) > 1:
        together = {name: value for change in changes.values() for name, value in change.items()}
        yield Liberty(", and ".join(changes), replace(tolerance, **together))
