"""What a wave can do, besides meeting at a barrier, to put its memory accesses in order.

Fences, waits and marks are the events of `Notice` steps.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from simgpu.program.buffers import Space


class Scope(IntEnum):
    """Among whom a fence or an atomic orders accesses. One launch runs on one agent, so no scope is wider."""

    WAVE = auto()
    WORKGROUP = auto()
    AGENT = auto()


@dataclass(frozen=True)
class Fence:
    """Also the ordering of an atomic, which then holds for that atomic alone."""

    release: bool
    acquire: bool
    lds: bool = True
    global_memory: bool = True
    scope: Scope = Scope.WORKGROUP
    waits: bool = True  # if not, it releases only what is complete already
    writes_back: bool = True  # if not, it releases no write that may still be in a cache

    def covers(self, space: Space) -> bool:
        return self.scope > Scope.WAVE and (self.lds if space is Space.LDS else self.global_memory)


RELAXED = Fence(release=False, acquire=False, scope=Scope.AGENT)


class Counter(Enum):
    """Of a wave's unfinished instructions. A target with no store counter counts global writes among the `LOADS`."""

    LDS = auto()
    LOADS = auto()
    STORES = auto()
    SCALARS = auto()  # on a target without it, they count among the `LDS`


@dataclass(frozen=True)
class Counting:
    """How the wait counters see a memory step."""

    counters: Mapping[Space, Counter]  # by the space that the step turns out to touch
    instructions: int  # how many machine instructions it is
    is_exact: bool = True  # false if a backend has yet to choose them, and may split or merge them


@dataclass(frozen=True)
class Issued:
    """A machine instruction joins the counter's queue. The accesses that follow, if it makes any, are its own."""

    counter: Counter
    in_order: bool = True  # if not, only a count of zero completes it; it has no place in the queue, and no `Notice`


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
