"""Bars are ratios of times taken in one run, so that they mean the same on any machine."""

import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

SHARED = Path(__file__).parents[2] / "shared"


@dataclass(frozen=True)
class Bar:
    name: str
    value: float
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""

    @property
    def met(self) -> bool:
        return (self.at_most is None or self.value <= self.at_most) and (
            self.at_least is None or self.value >= self.at_least
        )

    def __str__(self) -> str:
        limits = [f"{sign} {limit:g}" for sign, limit in (("<=", self.at_most), (">=", self.at_least)) if limit]
        verdict = ("met" if self.met else "MISSED") if limits else ""
        return f"{verdict:7}{self.name:62}{self.value:10.2f} {' '.join(limits):10} {self.detail}"


def best_times(
    *jobs: Callable[[], object], rounds: int = 3, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Each job's least time in seconds, warm. The jobs take turns, so that a slow spell falls on all."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, taken in zip(jobs, times):
            start = clock()
            job()
            taken.append(clock() - start)
    return [min(taken[1:]) for taken in times]


def report(bars: Iterable[Bar]) -> None:
    """Prints each bar as it is measured, and exits with 1 if any was missed."""
    missed = False
    for bar in bars:
        print(bar, flush=True)
        missed |= not bar.met
    sys.exit(int(missed))
