"""Finds the host's own loads and stores that race with work that it has not waited for.

A page of pinned, registered or managed memory is protected while work may still use all of it, so a touch faults at its
own line. Other pages cannot be, since a system call may rightly use the rest of them. A store to one of those is found
later, by comparing.
"""

import mmap
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simgpu.drivers.hip.abi import HipError
from simgpu.drivers.hip.connection import Connection
from simgpu.drivers.hip.footprints import Spans, Touch
from simgpu.drivers.hip.memory import Block, Kind
from simgpu.drivers.hip.ordering import Clock, Conflict, Operation, Timeline
from simgpu.drivers.hip.protection import ANY_ACCESS, NO_ACCESS, READ_ONLY, Fault, Pages, Protection
from simgpu.numerics.dtypes import Array

_MAX_RANGES = 64  # of an allocation's that are protected. Each takes a call, and a mapping of the program's


class User(NamedTuple):
    """Work that may still be running."""

    operation: Operation
    timeline: Timeline
    may_be_polled: bool = False  # it has atomics on the host's memory

    def is_within(self, clock: Clock) -> bool:
        return self.operation.tick <= max(self.timeline.finished, clock.get(self.timeline, 0))

    def race_with(self, touch: Touch) -> "Race | None":
        for address, own in self.operation.conflicts_with(touch):
            if own.writes or not (own.is_atomic or (own.step and own.step.volatile)):  # else it polls a flag
                return Race(Conflict(address, touch, self.operation, own, self.timeline), not self.may_be_polled)
        return None


class Race(NamedTuple):
    conflict: Conflict
    is_certain: bool


class _Cover(NamedTuple):
    user: User
    spans: Spans
    writes: bool


@dataclass
class _Sample:
    """Some of the program's bytes, as work left them."""

    user: User
    address: int
    bytes: Array
    is_exposed: bool = False  # the program has had a turn since


class _Guard:
    """Of one allocation."""

    def __init__(self) -> None:
        self.covers: dict[Hashable, _Cover] = {}
        self.written: Spans | None = None  # all that they write
        self.touched: Spans | None = None  # or read
        self.samples: list[_Sample] = []
        self.protected: list[Pages] = []

    def add(self, cover: _Cover) -> None:
        spans = cover.spans
        self.covers[cover.user.timeline, cover.writes, spans.starts.tobytes(), spans.stops.tobytes()] = cover
        self.touched = Spans.merged([spans, *filter(None, [self.touched])])
        if cover.writes:
            self.written = Spans.merged([spans, *filter(None, [self.written])])

    def drop(self, is_over: Callable[[User], bool]) -> None:
        self.covers = {key: cover for key, cover in self.covers.items() if not is_over(cover.user)}
        self.touched = Spans.merged([cover.spans for cover in self.covers.values()]) if self.covers else None
        written = [cover.spans for cover in self.covers.values() if cover.writes]
        self.written = Spans.merged(written) if written else None

    def due(self, block: Block) -> list[Pages]:
        """Registered memory may have been read-only to begin with, so only what work wrote is protected."""
        hidden = list(_whole_pages(block, self.written, NO_ACCESS))
        readable = _whole_pages(block, self.touched if block.kind is not Kind.REGISTERED else None, READ_ONLY)
        return [each for each in readable if each._replace(access=NO_ACCESS) not in hidden] + hidden


def _whole_pages(block: Block, spans: Spans | None, access: int) -> Iterator[Pages]:
    """The rest of the last page of what HIP allocated is nobody's."""
    if spans:
        is_last = (spans.stops == block.address + block.size) & (block.kind is not Kind.REGISTERED)
        starts = spans.starts + -spans.starts % mmap.PAGESIZE
        stops = np.where(is_last, spans.stops + mmap.PAGESIZE - 1, spans.stops) // mmap.PAGESIZE * mmap.PAGESIZE
        for index in np.flatnonzero(starts < stops)[:_MAX_RANGES]:
            yield Pages(int(starts[index]), int(stops[index]), access)


class Guards:
    def __init__(self, accuse: Callable[[Race], None]) -> None:
        """`accuse` hears of the stores that are found by comparing."""
        self._protection, self._accuse = Protection(), accuse
        self._guards: dict[Block, _Guard] = defaultdict(_Guard)
        self._unsettled: dict[Block, None] = {}

    def cover(self, user: User, block: Block, spans: Spans, *, writes: bool) -> None:
        self._guards[block].add(_Cover(user, spans, writes))
        self._unsettled[block] = None

    def sample(self, user: User, block: Block, address: int, octets: Array) -> None:
        self._guards[block].samples.append(_Sample(user, address, octets))
        self._unsettled[block] = None

    def watch(self, thread: Connection, user: User, block: Block, touch: Touch) -> None:
        """Of a copy or a fill, whose ends may lie in pages that are not protected."""
        self.cover(user, block, touch.spans, writes=touch.writes)
        first, last = int(touch.spans.starts[0]), int(touch.spans.stops[-1])
        head, tail = min(first + mmap.PAGESIZE, last), max(last - mmap.PAGESIZE, first + mmap.PAGESIZE)
        for start, stop in ((first, head), (tail, last)):
            if start < stop:
                self.sample(user, block, start, np.frombuffer(thread.read(start, stop - start), np.uint8))

    def settle(self, thread: Connection) -> None:
        """Call it before the program has its turn."""
        while self._unsettled:
            guard = self._guards[block := self._unsettled.popitem()[0]]
            if (due := guard.due(block)) != guard.protected:
                self._unprotect(thread, guard)
                if due:
                    self._protection.catch_faults(thread)
                for pages in due:
                    self._protection.set(thread, pages)
                guard.protected = due
            for sample in guard.samples:
                sample.is_exposed = True
            if not guard.covers and not guard.samples:
                del self._guards[block]

    def lift(self, thread: Connection, start: int, stop: int) -> None:
        """simgpu itself is about to touch those addresses."""
        for block in [each for each in self._guards if each.address < stop and start < each.address + each.size]:
            guard = self._guards[block]
            if any(each.start < stop and start < each.stop for each in guard.protected):
                self._unprotect(thread, guard)
                self._unsettled[block] = None
            self._compare(thread, block, lambda each: each.address < stop and start < each.address + each.bytes.size)

    def release(self, thread: Connection, clock: Clock) -> None:
        """Of the work up to then, and all that the host has waited for."""
        for block, guard in list(self._guards.items()):
            if any(cover.user.is_within(clock) for cover in guard.covers.values()):
                guard.drop(lambda user: user.is_within(clock))
            self._unsettled[block] = None
            self._compare(thread, block, lambda each: each.user.is_within(clock))

    def forget(self, thread: Connection, block: Block) -> None:
        self._unsettled.pop(block, None)
        if guard := self._guards.pop(block, None):
            self._unprotect(thread, guard)

    def protects(self, block: Block, address: int) -> bool:
        return block in self._guards and any(
            each.start <= address < each.stop for each in self._guards[block].protected
        )

    def hand_back(self, thread: Connection, fault: Fault) -> None:
        """Of a fault that is the program's own. Its handler may not expect any of ours."""
        for block in list(self._guards):
            self.forget(thread, block)
        self._protection.hand_back(thread, fault)

    def on_fault(self, thread: Connection, block: Block, touch: Touch) -> Race | None:
        """The program then has the allocation back, until more work uses it."""
        covers = reversed(self._guards[block].covers.values())
        users = (cover.user for cover in covers if cover.spans.first_shared(touch.spans) is not None)
        race = next(filter(None, (user.race_with(touch) for user in users)), None)
        self.forget(thread, block)
        return race

    def _unprotect(self, thread: Connection, guard: _Guard) -> None:
        for pages in guard.protected:
            self._protection.set(thread, pages._replace(access=ANY_ACCESS))
        guard.protected = []

    def _compare(self, thread: Connection, block: Block, is_due: Callable[[_Sample], bool]) -> None:
        """Each sample serves once."""
        guard = self._guards[block]
        due = [each for each in guard.samples if is_due(each) and each.is_exposed]
        guard.samples = [each for each in guard.samples if not is_due(each)]
        if due:
            self._unprotect(thread, guard)
            self._unsettled[block] = None
        for sample in due:
            now = sample.bytes.copy()
            with suppress(HipError):  # the program may have unmapped what it registered
                thread.read_into(now, sample.address)
            if (changed := np.flatnonzero(now != sample.bytes)).size:
                stores = Touch(block.address, Spans.of(sample.address + changed, sample.address + changed + 1), True)
                if race := sample.user.race_with(stores):
                    return self._accuse(race)
