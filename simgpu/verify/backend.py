"""My pass, or the backend? Whether a result from a GPU can come from this IR."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from simgpu.fidelity import Inexact, Level
from simgpu.numerics.dtypes import Array, bits_of

if TYPE_CHECKING:  # it brings in the whole reference, which a plain run does not need
    from simgpu.verify.perturbation import Reach

_MOST_PAIRS, _ROUNDING_PAIRS = 8, 4
_MARGIN = 2  # on the farthest that an element was seen to move
# Gaps, as shares of the root mean square of the results. No rounding of narrow floats is taken to explain a large one.
_SMALL, _LARGE = 1 / 32, 1 / 2
_HOPELESS = 1000  # times the farthest that any element moved: more runs will not get there


class Origin(StrEnum):
    IDENTICAL = "bit for bit"
    ALLOWED = "allowed"
    IMPOSSIBLE = "cannot come from this IR"
    UNDECIDED = "undecided"


class Judgement(NamedTuple):
    origin: Origin | None  # None if what was expected is not a GPU's result
    rounding_accounts: bool  # the same arithmetic in another order, as NumPy's, could give it
    text: str


def judge_origin(
    got: Sequence[Array], expected: Sequence[Array], inexact: list[Inexact], reach: Reach, from_gpu: bool
) -> Judgement:
    gaps = _Gaps(got, expected, reach)
    if not from_gpu:
        accounts = gaps.closed(inexact, everything=True, pairs=_ROUNDING_PAIRS)
        return Judgement(None, accounts, _rounding(accounts))
    if not any(each.any() for each in gaps.differing):
        return Judgement(Origin.IDENTICAL, True, "It equals the simulation bit for bit: any error is in the IR itself.")
    free = [record for record in inexact if record.level is not Level.ASSUMED]
    if gaps.widest == 0:
        text = "It equals the simulation but for the signs of some zeros"
        if free:
            return Judgement(Origin.ALLOWED, True, f"{text}, which its inexact operations allow.")
        return Judgement(Origin.IMPOSSIBLE, True, f"{text}. This IR fixes those too.")
    if free and gaps.closed(free, everything=False, pairs=_MOST_PAIRS):
        text = "It differs only as far as the approximate and order-dependent operations allow."
        return Judgement(Origin.ALLOWED, True, text)
    beyond = gaps.beyond()
    if free and not beyond:
        text = "It differs far more than rounding is likely to make it: nearly every rounding would have to go one way."
        return Judgement(Origin.UNDECIDED, False, f"{text} Hold both against the same arithmetic in a wider type.")
    for record in free:
        if (record.line, record.operation) not in reach.reached and "atomic" in record.operation:
            text = f"The order of {record.operation} at line {record.line} is open, and other orders are not modelled."
            return Judgement(Origin.UNDECIDED, False, text)
    accounts = gaps.closed(inexact, everything=True, pairs=_ROUNDING_PAIRS)
    if accounts and len(free) < len(inexact):
        text = "It differs by no more than rounding. Some of this target's is assumed, so the simulation may be off."
        return Judgement(Origin.UNDECIDED, True, text)
    why = " by more than its inexact operations allow" if free else ", and this IR fixes every bit"
    text = f"It cannot come from this IR: {beyond} element{'s differ' if beyond > 1 else ' differs'}{why}."
    advice = "If a GPU gave it, from the same arguments and launch sizes, suspect the backend."
    return Judgement(Origin.IMPOSSIBLE, accounts, f"{text} {advice}\n{_rounding(accounts)}")


def _rounding(accounts: bool) -> str:
    if accounts:
        return "Rounding accounts for the differences: the same arithmetic in another order could give them."
    return "Rounding does not account for the differences."


class _Gaps:
    def __init__(self, got: Sequence[Array], expected: Sequence[Array], reach: Reach) -> None:
        self.reach = reach
        with np.errstate(all="ignore"):
            held = [wanted.astype(values.dtype) for values, wanted in zip(got, expected)]
            self.wanted = [values.astype(np.float64) for values in held]
            finite = [values[np.isfinite(values)] for values in reach.results]
            self.scales = [np.sqrt(np.square(values).sum() / max(values.size, 1)) for values in finite]
            # No NaN's payload is relied on.
            self.differing = [(bits_of(a) != bits_of(b)) & ~((a != a) & (b != b)) for a, b in zip(got, held)]
            self.sizes = [
                np.where(differs, np.nan_to_num(np.abs(b.astype(np.float64) - a), nan=np.inf), 0)
                for differs, a, b in zip(self.differing, reach.results, held)
            ]
        # Float64 cannot tell the widest integers apart, so those that differ do so by 1 at least.
        self.sizes = [
            size if a.dtype.kind not in "iu" else np.maximum(size, differs)
            for size, differs, a in zip(self.sizes, self.differing, got)
        ]
        self.widest = max(float(size.max(initial=0)) for size in self.sizes)

    def beyond(self) -> int:
        return sum(int((size > _MARGIN * moved).sum()) for size, moved in zip(self.sizes, self.reach.distances))

    def _are_likely(self, sizes: Sequence[Array]) -> bool:
        """The worst case grows with the length of a sum until it allows anything, so it counts only for small gaps."""
        return not self._are_large(sizes) and all(
            (size <= np.maximum(_MARGIN * likely, np.minimum(_MARGIN * worst, _SMALL * scale))).all()
            for size, scale, worst, likely in zip(sizes, self.scales, self.reach.distances, self.reach.likely)
        )

    def _are_large(self, sizes: Sequence[Array]) -> bool:
        return self.reach.is_narrow and any((size > _LARGE * scale).any() for size, scale in zip(sizes, self.scales))

    def _past_exact_sums(self) -> list[Array]:
        """How far each element lies outside the simulation's result and the one with nearly exact sums."""
        with np.errstate(invalid="ignore"):
            return [
                np.fmin(size, np.abs(wanted - np.clip(wanted, np.minimum(own, exact), np.maximum(own, exact))))
                for size, wanted, own, exact in zip(
                    self.sizes, self.wanted, self.reach.results, self.reach.compensated()
                )
            ]

    def closed(self, inexact: list[Inexact], *, everything: bool, pairs: int) -> bool:
        for done in self.reach.explore(inexact, everything=everything, pairs=pairs):
            if self._are_likely(self.sizes):
                return True
            farthest = max(float(distance.max(initial=0)) for distance in self.reach.distances)
            is_hopeless = 0 < _HOPELESS * farthest < self.widest or self._are_large(self.sizes)
            if not self.reach.reached or (done > 1 and is_hopeless):
                break
        return bool(self.reach.reached) and self._are_likely(self._past_exact_sums())
