"""Gathers what threads print, in an order that does not depend on how the work was divided."""

from threading import Lock
from typing import NamedTuple

MAX_PRINTS = 10_000


class Turn(NamedTuple):
    """Text comes in this order. A lane's own keeps the order in which it was printed."""

    workgroup: int
    barriers: int  # that the wave had arrived at
    wave: int
    lane: int


def text_of(octets: bytes) -> str:
    return octets.decode(errors="backslashreplace")


class Printed:
    """Only the first `MAX_PRINTS` in the order of their turns are kept."""

    def __init__(self) -> None:
        self._kept: list[tuple[Turn, bytes]] = []
        self._last: Turn | None = None  # the last that has room, once there is no more
        self._count = 0
        self._lock = Lock()

    def add(self, turn: Turn, text: bytes) -> None:
        with self._lock:
            self._count += 1
            if self._last is None or turn < self._last:
                self._kept.append((turn, text))
            if len(self._kept) > 2 * MAX_PRINTS:
                self._kept = self._first()
                self._last = self._kept[-1][0]

    def skips(self, turn: Turn, count: int) -> bool:
        """If there is no room from that turn on, it counts so many prints whose text nobody need make."""
        with self._lock:
            is_full = self._last is not None and turn >= self._last
            self._count += count * is_full
        return is_full

    def __str__(self) -> str:
        more = f"\n(and {self._count - MAX_PRINTS:,} more prints)\n" if self._count > MAX_PRINTS else ""
        return text_of(b"".join(text for _, text in self._first())) + more

    def _first(self) -> list[tuple[Turn, bytes]]:
        return sorted(self._kept, key=lambda entry: entry[0])[:MAX_PRINTS]
