"""My pass, or the backend? Whether a result from a GPU can come from this IR."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from simgpu.fidelity import Inexact, Level
from simgpu.numerics.dtypes import FLOAT_NAMES, Array, bits_of
from simgpu.verify.perturbation import Reach

_MOST_PAIRS, _ROUNDING_PAIRS = 8, 3
_MARGIN = 2  # on the farthest that an element was seen to move
_HOPELESS = 1000  # times the farthest that any element moved: more runs will not get there


class Origin(StrEnum):
    IDENTICAL = "bit for bit"
    ALLOWED = "allowed"
    IMPOSSIBLE = "cannot come from this IR"
    UNDECIDED = "undecided"


class Judgement(NamedTuple):
    origin: Origin
    text: str
    rounding_accounts: bool | None = None  # another order of the arithmetic, as in NumPy, could give it


def judge_origin(got: Sequence[Array], expected: Sequence[Array], inexact: list[Inexact], reach: Reach) -> Judgement:
    differing = [_differs(*pair) for pair in zip(got, expected)]
    if not any(each.any() for each in differing):
        return Judgement(Origin.IDENTICAL, "It equals the simulation bit for bit: any error is in the IR itself.")
    free = [record for record in inexact if record.level is not Level.ASSUMED]
    if free and _reaches(reach, expected, differing, free, everything=False, pairs=_MOST_PAIRS):
        text = "It differs only as far as the approximate and order-dependent operations allow"
        return Judgement(Origin.ALLOWED, f"{text}: the backend is not to blame.", True)
    beyond = sum(int(each.sum()) for each in _beyond(reach, expected, differing))
    unknown = [record for record in free if (record.line, record.operation) not in reach.reached]
    if unknown := [record for record in unknown if "atomic" in record.operation or "cmpxchg" in record.operation]:
        text = f"The order of {unknown[0].operation} at line {unknown[0].line} is open"
        return Judgement(Origin.UNDECIDED, f"{text}, and what other orders give is not modelled.")
    floats = all(values.dtype in FLOAT_NAMES for values, differs in zip(got, differing) if differs.any())
    rounding = floats and _reaches(reach, expected, differing, inexact, everything=True, pairs=_ROUNDING_PAIRS)
    if rounding and len(free) < len(inexact):
        text = "It differs by no more than rounding, and some of this target's rounding is assumed"
        return Judgement(Origin.UNDECIDED, f"{text}, so the simulation may be what is off.", True)
    why = "by more than its inexact operations allow" if free else "and no operation is approximate or order-dependent"
    size = (
        "Rounding in another order, as NumPy's or a reassociating backend's, accounts for the differences"
        if rounding
        else "Rounding does not account for the differences. If a GPU gave it, suspect the backend, or the launch"
    )
    return Judgement(
        Origin.IMPOSSIBLE, f"It cannot come from this IR: {beyond} elements differ, {why}. {size}.", rounding
    )


def _differs(got: Array, expected: Array) -> Array:
    """No operation's NaN payload is relied on."""
    with np.errstate(all="ignore"):
        held = expected.astype(got.dtype)
        return (bits_of(got) != bits_of(held)) & ~((got != got) & (held != held))


def _gaps(reach: Reach, expected: Sequence[Array]) -> list[Array]:
    with np.errstate(invalid="ignore"):
        return [np.abs(wanted.astype(np.float64) - result) for wanted, result in zip(expected, reach.results)]


def _beyond(reach: Reach, expected: Sequence[Array], differing: list[Array]) -> list[Array]:
    return [
        differs & ~((gap <= _MARGIN * distance) & (distance > 0))
        for differs, gap, distance in zip(differing, _gaps(reach, expected), reach.distances)
    ]


def _reaches(
    reach: Reach,
    expected: Sequence[Array],
    differing: list[Array],
    inexact: list[Inexact],
    everything: bool,
    pairs: int,
) -> bool:
    widest = max(
        float(np.nan_to_num(gap[d], nan=np.inf).max(initial=0)) for gap, d in zip(_gaps(reach, expected), differing)
    )
    for done in reach.explore(inexact, everything=everything, pairs=pairs):
        if not any(each.any() for each in _beyond(reach, expected, differing)):
            return True
        farthest = max(float(distance.max(initial=0)) for distance in reach.distances)
        if not reach.reached or (done > 1 and 0 < _HOPELESS * farthest < widest):
            break
    return False
