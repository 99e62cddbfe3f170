"""Follows a load whose statement of inline assembly ends before it does. The compiler knows nothing of that load.

Its result is no longer a register but an SSA value. So the ticket (see `tracking`) goes beside the value, through
whatever only moves bits, and is held against the counters wherever the value is used.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import TypeAlias

from simgpu.errors import Site
from simgpu.frontends.amdgcn.timing.tracking import MISSING_WAIT, count_ways_in, pass_on
from simgpu.hardware import counters, waits
from simgpu.program import indices
from simgpu.program.buffers import Space
from simgpu.program.builder import Builder
from simgpu.program.dataflow import flow_in
from simgpu.program.location import Location
from simgpu.program.opcodes import Opcode
from simgpu.program.ordering import Counter, CounterWait, Fence, ImplicitWait, Issued
from simgpu.program.ssa import BasicBlock, Step, Value
from simgpu.program.steps import Annotation, Lookup, MemoryStep, Move, Notice, Repack, Store
from simgpu.program.types import I32


@dataclass(frozen=True, eq=False)
class Unawaited:
    """The event of a notice that follows the statement."""

    value: Value
    location: Location
    mnemonic: str
    issued: Issued
    newer: int  # instructions of the statement that have joined the queue since


@dataclass
class Results:
    """A program's one record of them."""

    unawaited: list[Unawaited] = field(default_factory=list)
    handovers: set[Step] = field(default_factory=set)  # the steps that only put a statement's inputs in registers

    def add(self, build: Builder, load: Unawaited) -> None:
        if not self.unawaited:
            build.last_passes.append(partial(_follow, build, self))
        self.unawaited.append(load)
        build.notice(load)


_Lasts: TypeAlias = dict[tuple[Issued, bool], Value]  # by queue: the last ticket issued (False), and complete (True)


def _follow(build: Builder, results: Results, blocks: Sequence[BasicBlock]) -> None:
    follower, ways_in = _Follower(build, results, blocks), count_ways_in(blocks)
    starts = {blocks[0]: follower.lasts}
    for block in blocks:
        follower.lasts = dict(starts[block])
        build.block, steps, block.steps = block, block.steps, []
        for step in steps:
            follower.check(step)
            block.steps.append(step)
            follower.follow(step)
        follower.check(block.end)
        for edge in block.end.edges:
            pairs = list(zip(edge.sources, edge.parameters))
            tickets = {(to, load): follower.ticket(source, load) for source, to in pairs for load in follower.held(to)}
            pass_on(build, edge, tickets, follower.tickets, is_only_way=ways_in[edge.target] == 1)
            pass_on(
                build, edge, follower.lasts, starts.setdefault(edge.target, {}), is_only_way=ways_in[edge.target] == 1
            )


class _Follower:
    def __init__(self, build: Builder, results: Results, blocks: Sequence[BasicBlock]) -> None:
        self.build, self._handovers = build, results.handovers
        self._queues = list(dict.fromkeys(load.issued for load in results.unawaited))
        self.lasts: _Lasts = {(queue, each): self._number(0) for queue in self._queues for each in (False, True)}
        self.tickets: dict[tuple[Value, Unawaited], Value] = {}
        seeds: dict[Value, list[int]] = {}
        for number, load in enumerate(results.unawaited):
            seeds.setdefault(load.value, []).append(number)
        reached = flow_in(blocks, seeds, self._carried)
        self._loads = {value: [results.unawaited[each] for each in sorted(own)] for value, own in reached.items()}

    def held(self, value: Value | None) -> Sequence[Unawaited]:
        """The loads whose bits it may hold."""
        return self._loads.get(value, ()) if value else ()

    def ticket(self, value: Value, load: Unawaited) -> Value:
        return self.tickets.get((value, load)) or self._number(0)

    def check(self, step: Step) -> None:
        self.build.location = step.location
        if isinstance(step, Annotation):
            return
        # A compiler keeps private variables in registers, if it can.
        is_kept = isinstance(step, Store) and self._space_of(step) is Space.PRIVATE
        for value in step.operands[len(self._carried(step)) + is_kept :]:
            for load in (load for load in self.held(value) if (value, load) in self.tickets):
                self._require(load, self.tickets[value, load], step.predicate)

    def follow(self, step: Step) -> None:
        for load in self.held(step.result) if self._carried(step) else ():
            assert step.result
            tickets = (self.ticket(each, load) for each in self._carried(step))
            self.tickets[step.result, load] = reduce(partial(self.build.elementwise, Opcode.SMAX), tickets)
        for queue, count in self._counted(step) if isinstance(step, MemoryStep) else ():
            self._issue(queue, count)
        match step.event if isinstance(step, Notice) else None:
            case Issued() as queue if queue in self._queues:
                self._issue(queue, 1)
            case Unawaited() as load:
                self._issue(load.issued, int(not load.issued.in_order))
                self.tickets[load.value, load] = self._all_but(load.issued, load.newer)
            case CounterWait(counter, count):
                for queue in (
                    each for each in self._queues if each.counter is counter and (each.in_order or not count)
                ):
                    self._complete(queue, self._all_but(queue, count))
            case Fence(release=True, waits=True) | ImplicitWait() as event:
                for queue in self._queues:
                    space = Space.GLOBAL if queue.counter is Counter.LOADS else Space.LDS
                    if isinstance(event, ImplicitWait) or event.covers(space):
                        self._complete(queue, self._all_but(queue, 0))

    def _carried(self, step: Step) -> tuple[Value, ...]:
        """The first operands, whose bits only pass through it."""
        if step in self._handovers or isinstance(step, Repack | Lookup):
            return step.operands
        if isinstance(step, Move) and not step.across_lanes and step.opcode is not Opcode.SELECT:
            return step.operands[: step.moved]
        return ()

    def _counted(self, step: MemoryStep) -> Iterator[tuple[Issued, int]]:
        """Of an access that the compiler makes. Where its memory is not known, it counts as one of each."""
        if step.counting is None:
            counting, space = counters.as_compiled(self.build.target, step), self._space_of(step)
            spaces = {Space.LDS: [Space.LDS], None: [Space.LDS, Space.GLOBAL]}.get(space, [Space.GLOBAL])
            queues = {Issued(counting.counters[each]) for each in spaces}
            yield from ((queue, counting.instructions) for queue in self._queues if queue in queues)

    def _space_of(self, step: MemoryStep) -> Space | None:
        id = step.pointer.buffer.integer
        return None if id is None else self.build.buffers[id].space

    def _require(self, load: Unawaited, ticket: Value, lanes: Value | None) -> None:
        build, queue, line = self.build, load.issued, load.location.line
        if queue.in_order:
            self._complete(queue, self._all_but(queue, counters.capacity(build.target, queue.counter)))
        is_complete = indices.compare(build, "sle", ticket, self.lasts[queue, True])
        message = f"it uses the result of the {load.mnemonic} at line {line} before a wait has completed that load"
        wait = waits.spelled(build.target, {queue.counter: 0})
        advice = f"the compiler does not wait for a load in inline assembly: put `{wait}` after it"
        with build.predicated(lanes):
            build.require(
                is_complete, kind=MISSING_WAIT, message=message, advice=advice, related=(Site(line, "the load"),)
            )
        self._complete(queue, indices.select(build, lanes, ticket, self._number(0)))  # so that it is reported once

    def _issue(self, queue: Issued, count: int) -> None:
        self.lasts[queue, False] = self._all_but(queue, -count)

    def _complete(self, queue: Issued, ticket: Value) -> None:
        self.lasts[queue, True] = self.build.elementwise(Opcode.SMAX, self.lasts[queue, True], ticket)

    def _all_but(self, queue: Issued, count: int) -> Value:
        last = self.lasts[queue, False]
        return self.build.elementwise(Opcode.SUB, last, self._number(count)) if count else last

    def _number(self, number: int) -> Value:
        return self.build.constant(number, I32)
