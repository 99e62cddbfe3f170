"""What a wave can do, besides meeting at a barrier, to put its memory accesses in order. Each is a `Notice`'s event."""

from dataclasses import dataclass
from enum import Enum, auto


class Counter(Enum):
    """Of a wave's unfinished instructions. A target with no store counter counts global writes among the `LOADS`."""

    LDS = auto()
    LOADS = auto()
    STORES = auto()


@dataclass(frozen=True)
class Fence:
    """At workgroup scope or, if `agent`, wider. Narrower fences order nothing between waves, and are not announced."""

    release: bool
    acquire: bool
    lds: bool = True
    global_memory: bool = True
    agent: bool = False


@dataclass(frozen=True)
class CounterWait:
    """Waits until at most `count` of the counter's machine instructions are unfinished."""

    counter: Counter
    count: int


@dataclass(frozen=True)
class ImplicitWait:
    """The backend waits for everything here, though the IR does not ask it to."""


@dataclass(frozen=True)
class AsyncMark:
    """Closes a group of async copies."""


@dataclass(frozen=True)
class AsyncWait:
    """Waits for the async copies that were issued before all but the newest `count` marks."""

    count: int
