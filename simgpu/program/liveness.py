"""Finds where each value lives and dies, and drops the steps that nothing needs.

A value's lifetime is one interval of the blocks in rank order, as in linear-scan register allocation. It may cover
blocks in which the value is dead, but it takes no more room, and no more time to find, for being long.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable

from simgpu.program.graphs import dominance
from simgpu.program.ssa import BasicBlock, Step, Value
from simgpu.program.steps import Given, Load, Lookup, Matrix, Pure, State
from simgpu.program.values import values_in

_MAX_REMEMBERED = 1024  # slots, for each pair of blocks


def entry_of(block: BasicBlock) -> int:
    """The point at which its parameters have their values."""
    return 2 * block.rank


def end_of(block: BasicBlock) -> int:
    """The point after its steps."""
    return 2 * block.rank + 1


class Lifetimes:
    """By slot, the first and the last point of each value that outlasts the steps of its block."""

    def __init__(self, starts: dict[int, int], ends: dict[int, int]) -> None:
        self.starts, self.ends = starts, ends
        self._by_end = tuple(sorted(ends, key=ends.__getitem__))
        self._stale: dict[tuple[int, int], tuple[int, ...]] = {}

    def covers(self, slot: int, point: int) -> bool:
        return slot in self.ends and self.starts[slot] <= point <= self.ends[slot]

    def stale(self, last_rank: int, block: BasicBlock, rank: int) -> tuple[int, ...]:
        """What has died between one block and the next to run, which is reached by an edge of that rank.

        So have that block's own results, of an earlier time.
        """
        if (slots := self._stale.get((last_rank, rank))) is None:
            first, stop = (bisect_left(self._by_end, 2 * each, key=self.ends.__getitem__) for each in (last_rank, rank))
            # A back edge has given the parameters new lives.
            ended = (slot for slot in self._by_end[first:stop] if self.starts[slot] != entry_of(block))
            slots = (*ended, *block.lasting_results)
            if len(slots) <= _MAX_REMEMBERED:
                self._stale[last_rank, rank] = slots
        return slots


def find_liveness(blocks: list[BasicBlock]) -> Lifetimes:
    """Also fills in, for each block, what dies at each step and what lasts."""
    homes = {value.slot: block for block in blocks for value in values_in(block.parameters)}
    starts = {slot: entry_of(block) for slot, block in homes.items()}
    ends = dict(starts)
    homes |= {step.result.slot: block for block in blocks for step in block.steps if step.result}
    latches = {edge.repeats: 2 * edge.rank for block in blocks for edge in block.end.edges if edge.repeats}
    for block in reversed(blocks):
        for loop in block.loops:
            starts[loop.trips], ends[loop.trips] = entry_of(block), latches[loop]
    dominates = dominance(blocks[0], lambda block: block.successors)
    undefined: list[Step] = []

    def use(slot: int, step: Step) -> bool:
        """Says whether that may be the value's end, given all later uses."""
        block, home = step.block, homes.get(slot)
        if home is None or not dominates(home, block):
            undefined.append(step)
            return False
        # A value from outside a loop is needed by every trip.
        end = next((latches[loop] for loop in block.loops if loop not in home.loops), end_of(block))
        if home is not block or step is block.end or slot in ends:
            ends[slot] = max(ends.get(slot, end), end)
        return ends.get(slot, end) == end_of(block)

    for block in reversed(blocks):
        _sweep(block, ends, use)
        starts |= dict.fromkeys(block.lasting_results, end_of(block))
    if undefined:
        raise undefined[-1].location.error("an operand is not defined on every path that leads here")
    return Lifetimes(starts, ends)


def needed_in_prologue(prologue: list[Given | Pure], used: Iterable[Value]) -> list[Given | Pure]:
    """The steps that those values come from, less those that have become constant."""
    needed, kept = {value for value in used if value.late is not None}, []
    for step in reversed(prologue):
        if step.result in needed and step.result.late is not None:
            kept.append(step)
            needed.update(step.operands)
    return kept[::-1]


def _sweep(block: BasicBlock, ends: dict[int, int], use: Callable[[int, Step], bool]) -> None:
    """Goes back through a block, once all later ones have been through."""
    used = _slots(block.end.operands).union(*(_slots(edge.sources) for edge in block.end.edges))
    for slot in used:
        use(slot, block.end)
    steps, block.steps = block.steps, []
    for step in reversed(steps):
        dead = []
        if step.result and step.result.slot not in used and step.result.slot not in ends:
            if only_gives_a_result(step):
                continue
            dead.append(step.result.slot)
        for slot in _slots(step.uses) - used:
            used.add(slot)
            if use(slot, step):
                dead.append(slot)
        block.steps.append(step)
        block.dead_after.append(tuple(dead))
    block.steps.reverse()
    block.dead_after.reverse()
    block.lasting_results = tuple(step.result.slot for step in block.steps if step.result and step.result.slot in ends)
    block.last_uses = tuple(slot for dead in block.dead_after for slot in dead if slot in ends)


def only_gives_a_result(step: Step) -> bool:
    """A matrix instruction stays, because it is a fault to run one in part of a wave."""
    if isinstance(step, Load):
        return step.optional
    return isinstance(step, Pure | State | Lookup) and not isinstance(step, Matrix)


def _slots(values: Iterable[Value]) -> set[int]:
    """Invariant values are in place from the start, and stay."""
    return {value.slot for value in values if value.constant is None and value.late is None}
