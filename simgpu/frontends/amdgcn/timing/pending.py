"""Which loads may be unfinished at each place, on any path. In a compiler's code that proves every use safe."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import heappop, heappush
from typing import NamedTuple, Self

from simgpu.frontends.amdgcn.timing.footprints import Registers, Use
from simgpu.frontends.amdgcn.timing.marks import Indexed, Mark
from simgpu.hardware import counters
from simgpu.machine.targets import Target
from simgpu.program.ordering import Counter, CounterWait, Issued
from simgpu.program.ssa import BasicBlock, Step
from simgpu.program.steps import Notice


class Entry(NamedTuple):
    """A load in a counter's queue. A flat load has two."""

    load: Mark
    issued: Issued


class Suspect(NamedTuple):
    """An operand that a pending load may have yet to write."""

    entry: Entry
    newer: int  # the fewest instructions that have joined the queue in between
    operand: Use | Indexed


class Pending:
    def __init__(self, target: Target, newer: Mapping[Entry, int]) -> None:
        self.target = target
        self._own: list[Issued] = []  # the queues that the current instruction has joined, before its mark
        self._keep(newer.items())

    def copy(self) -> Self:
        return type(self)(self.target, self.newer)

    def absorb(self, other: "Pending") -> bool:
        """Where paths meet. Says whether that has changed it."""
        worse = {entry: n for entry, n in other.newer.items() if n < self.newer.get(entry, n + 1)}
        self._keep((self.newer | worse).items())
        return bool(worse)

    def follow(self, step: Step) -> Sequence[Suspect]:
        match step.event if isinstance(step, Notice) else None:
            case Mark() as mark:
                return self._instruction(mark)
            case Issued(counter) as issued if self.newer and step.predicate is None:
                self._own.append(issued)
                aged = ((entry, n + (entry.issued == issued)) for entry, n in self.newer.items())
                most = counters.capacity(self.target, counter)
                self._keep((entry, n) for entry, n in aged if n < most or entry.issued != issued)
            case CounterWait(counter, count) if self.newer:
                self._keep(each for each in self.newer.items() if each[0].issued.counter != counter or each[1] < count)
        return ()

    def _instruction(self, mark: Mark) -> Sequence[Suspect]:
        suspects = list(self._suspects(mark)) if mark.touched & self._registers else ()
        self._own.clear()
        if suspects:  # a load is reported at its first use only
            met = {each.entry for each in suspects if isinstance(each.operand, Use) and _covers(mark, each.entry.load)}
            self._keep(each for each in self.newer.items() if each[0] not in met)
        if mark.awaits:
            self._keep((self.newer | {Entry(mark, issued): 0 for issued in mark.awaits}).items())
        return suspects

    def _suspects(self, mark: Mark) -> Iterator[Suspect]:
        for entry, newer in self.newer.items():
            target, newer = entry.load.footprint.writes, newer - (entry.issued in self._own)
            # Before gfx12, vector loads also write their registers in order.
            follows = mark.awaits == entry.load.awaits == (Issued(Counter.LOADS),) and self.target.major < 12
            clashes = (
                use for use in mark.footprint.uses if use.registers & target and not (follows and use.is_written)
            )
            if use := min(clashes, key=lambda use: use.is_written, default=None):
                yield Suspect(entry, newer, use)
            else:
                yield from (Suspect(entry, newer, each) for each in mark.indexed if each.use.registers & target)

    def _keep(self, entries: Iterable[tuple[Entry, int]]) -> None:
        self.newer = dict(entries)  # for each, the fewest that have joined its queue since; 0 if it keeps no order
        self._registers: Registers = 0
        for entry in self.newer:
            self._registers |= entry.load.footprint.writes


def pending_at_entries(blocks: Sequence[BasicBlock], target: Target) -> tuple[dict[BasicBlock, Pending], set[Entry]]:
    """Of blocks in reverse postorder. It also gives the loads that have a suspect."""
    ranks = {block: rank for rank, block in enumerate(blocks)}
    entries, suspected, waiting = {blocks[0]: Pending(target, {})}, set[Entry](), [0]
    while waiting:
        block = blocks[heappop(waiting)]
        pending = entries[block].copy()
        for step in block.steps:
            if isinstance(step, Notice) and (suspects := pending.follow(step)):
                suspected.update(each.entry for each in suspects)
        for successor in block.successors:
            is_new = successor not in entries
            has_changed = entries.setdefault(successor, Pending(target, {})).absorb(pending)
            if (is_new or has_changed) and ranks[successor] not in waiting:
                heappush(waiting, ranks[successor])
    return entries, suspected


def _covers(use: Mark, load: Mark) -> bool:
    return use.lanes is None or use.lanes is load.loaded_lanes
