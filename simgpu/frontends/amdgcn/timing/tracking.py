"""Builds the steps that follow suspected loads as the kernel runs, so that only a path that runs accuses anyone.

Each queue numbers its instructions from 1, and a load holds its number as a ticket in the lanes that it writes. It is
pending while the ticket is above the last that is complete. Those are ordinary values: most of them fold away.
"""

from collections import Counter as Tally
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from simgpu.errors import Site
from simgpu.frontends.amdgcn.lifter import Lifter
from simgpu.frontends.amdgcn.timing.footprints import numbers_in
from simgpu.frontends.amdgcn.timing.marks import Indexed, Mark
from simgpu.frontends.amdgcn.timing.pending import Entry, Pending, Suspect
from simgpu.hardware import counters, waits
from simgpu.program import indices
from simgpu.program.builder import Builder
from simgpu.program.opcodes import Opcode
from simgpu.program.ordering import Counter, CounterWait, Issued
from simgpu.program.ssa import BasicBlock, Edge, Step, Value
from simgpu.program.steps import Notice
from simgpu.program.types import I32

MISSING_WAIT = "missing-wait"

Key = TypeVar("Key")


class _Last(NamedTuple):
    """The last ticket of a counter's queue that has been issued, or that is complete."""

    counter: Counter
    is_complete: bool


_Variable: TypeAlias = Entry | _Last


def track(
    build: Lifter, blocks: Sequence[BasicBlock], entries: Mapping[BasicBlock, Pending], suspected: set[Entry]
) -> None:
    """The blocks are in reverse postorder."""
    ways_in = count_ways_in(blocks)
    starts: dict[BasicBlock, dict[_Variable, Value]] = {blocks[0]: {}}
    for block in blocks:
        tracker = _Tracker(build, entries[block].copy(), suspected, dict(starts[block]))
        build.block, steps, block.steps = block, block.steps, []
        for step in steps:
            block.steps.append(step)
            if isinstance(step, Notice):
                tracker.follow(step)
        for edge in block.end.edges:
            values = {each: tracker.value(each) for each in _variables(entries[edge.target], suspected)}
            pass_on(build, edge, values, starts.setdefault(edge.target, {}), is_only_way=ways_in[edge.target] == 1)


def count_ways_in(blocks: Sequence[BasicBlock]) -> Mapping[BasicBlock, int]:
    return Tally(successor for block in blocks for successor in block.successors)


def pass_on(
    build: Builder, edge: Edge, values: Mapping[Key, Value], after: dict[Key, Value], *, is_only_way: bool
) -> None:
    """Enters in `after` what stands for each value beyond the edge. Every edge to one block must pass the same keys."""
    for key, value in values.items():
        if is_only_way:
            after[key] = value
            continue
        if key not in after:
            after[key] = build.value(value.type)
            edge.target.parameters = [*(edge.target.parameters or ()), after[key]]
        edge.sources.append(value)
        edge.parameters.append(after[key])


def cure(build: Lifter, needs: Sequence[tuple[Entry, int]]) -> str:
    """The weakest wait that completes those loads, each with that many newer ones in its queue."""
    counts: dict[Counter, int] = {}
    for entry, newer in needs:
        counts[entry.issued.counter] = min(newer, counts.get(entry.issued.counter, newer))
    return waits.spelled(build.target, counts)


def target_of(build: Lifter, load: Mark) -> str:
    return build.spelling_of(next(use.register for use in load.footprint.uses if use.is_written))


def _variables(pending: Pending, suspected: set[Entry]) -> list[_Variable]:
    tracked = [entry for entry in pending.newer if entry in suspected]
    queues = dict.fromkeys(entry.issued.counter for entry in tracked if entry.issued.in_order)
    return [*tracked, *(_Last(counter, is_complete) for counter in queues for is_complete in (False, True))]


class _Tracker:
    def __init__(self, build: Lifter, pending: Pending, suspected: set[Entry], values: dict[_Variable, Value]) -> None:
        self.build, self.pending, self.suspected = build, pending, suspected
        self.values = values  # one that is left out is 0

    def value(self, variable: _Variable) -> Value:
        return self.values.get(variable) or self._number(0)

    def follow(self, step: Notice) -> None:
        self.build.location, before = step.location, self.pending.newer
        suspects = self.pending.follow(step)
        match step.event:
            case Mark() as mark:
                advice = f"put `{cure(self.build, [each[:2] for each in suspects])}` before it" if suspects else ""
                for suspect in sorted(suspects, key=lambda each: each.newer):
                    self._check(mark, suspect, advice)
                for issued in mark.awaits:
                    self._begin(Entry(mark, issued))
            case Issued(counter) if _Last(counter, False) in self.values:
                self._issue(counter, step)
            case CounterWait(counter, count) if _Last(counter, False) in self.values:
                self._complete_all_but(counter, count)
        if self.values and self.pending.newer is not before:
            live = _variables(self.pending, self.suspected)
            self.values = {each: self.values[each] for each in live if each in self.values}

    def _begin(self, entry: Entry) -> None:
        if entry in self.suspected:
            ticket = self._number(1)
            if entry.issued.in_order:
                ticket = self.values.setdefault(_Last(entry.issued.counter, False), ticket)
            self.values[entry] = indices.select(self.build, entry.load.loaded_lanes, ticket, self.value(entry))

    def _issue(self, counter: Counter, step: Step) -> None:
        more = self._number(1) if step.predicate is None else indices.resize(self.build, step.predicate, I32)
        self.values[_Last(counter, False)] = self.build.elementwise(Opcode.ADD, self.value(_Last(counter, False)), more)

    def _complete_all_but(self, counter: Counter, count: int) -> None:
        last = self.build.elementwise(Opcode.SUB, self.value(_Last(counter, False)), self._number(count))
        self.values[_Last(counter, True)] = self.build.elementwise(Opcode.SMAX, self.value(_Last(counter, True)), last)

    def _check(self, mark: Mark, suspect: Suspect, advice: str) -> None:
        build, (entry, _, operand), issued = self.build, suspect, suspect.entry.issued
        counter, in_order = issued.counter, issued.in_order
        if in_order:
            self._complete_all_but(counter, counters.capacity(build.target, counter))
        ticket, lanes = self.value(entry), mark.lanes
        is_complete = indices.compare(
            build, "sle", ticket, self.value(_Last(counter, True)) if in_order else self._number(0)
        )
        use, registers = operand.use if isinstance(operand, Indexed) else operand, target_of(build, entry.load)
        if isinstance(operand, Indexed):
            hits = self._hits(operand, numbers_in(entry.load.footprint.writes))
            lanes = hits if lanes is None else build.elementwise(Opcode.BOTH, lanes, hits)
        name = build.spelling_of(use.register) + " plus an index" * isinstance(operand, Indexed)
        load, line = entry.load.footprint.instruction.mnemonic, entry.load.location.line
        message = (
            f"{mark.footprint.instruction.mnemonic} {'overwrites' if use.is_written else 'reads'} {name} "
            f"before a wait has completed the {load} of {registers} at line {line}"
        )
        with build.predicated(lanes):
            build.require(
                is_complete, kind=MISSING_WAIT, message=message, advice=advice, related=(Site(line, "the load"),)
            )
        self.values[entry] = indices.select(build, lanes, self._number(0), ticket)

    def _hits(self, operand: Indexed, numbers: range) -> Value:
        """Whether the index brings the operand onto one of those registers."""
        more = operand.use.register.count - 1
        distance = self.build.elementwise(Opcode.SUB, operand.index, self._number(numbers.start - more - operand.first))
        return indices.compare(self.build, "ult", distance, self._number(len(numbers) + more))

    def _number(self, number: int) -> Value:
        return self.build.constant(number, I32)
