"""Gathers what threads print, in an order that does not depend on how the work was divided."""

from collections.abc import Callable
from threading import Lock

import numpy as np

from simgpu.numerics.dtypes import Array

MAX_PRINTS = 10_000


class Printed:
    """Thread by thread, in order of workgroup, wave and lane. Only the first `MAX_PRINTS` in that order are kept."""

    def __init__(self) -> None:
        self._kept: list[tuple[tuple[int, int, int], str]] = []
        self._last: tuple[int, int, int] | None = None  # the last thread that has room, once there is no more
        self._count = 0
        self._lock = Lock()

    def add(self, workgroups: Array, mask: Array, text: Callable[..., str], operands: list[Array]) -> None:
        """The mask and the operands are whole, as `[workgroup, wave, lane]`."""
        with self._lock:
            self._count += int(np.count_nonzero(mask))
            for workgroup, wave, lane in np.argwhere(mask).tolist():
                thread = int(workgroups[workgroup]), wave, lane
                if self._last and thread >= self._last:
                    break
                self._kept.append((thread, text(*(values[workgroup, wave, lane].item() for values in operands))))
            if len(self._kept) > 2 * MAX_PRINTS:
                self._kept = self._first()
                self._last = self._kept[-1][0]

    def __str__(self) -> str:
        more = f"\n(and {self._count - MAX_PRINTS:,} more prints)\n" if self._count > MAX_PRINTS else ""
        return "".join(text for _, text in self._first()) + more

    def _first(self) -> list[tuple[tuple[int, int, int], str]]:
        return sorted(self._kept, key=lambda entry: entry[0])[:MAX_PRINTS]
