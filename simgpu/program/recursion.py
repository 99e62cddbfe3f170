"""Functions that call each other, built once each. A call is a jump, and a return jumps back to where the call was.

An SSA value has one place, which a deeper call overwrites. So what a function needs after a call is kept on a stack
in private memory, and is loaded again in each basic block that uses it.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from simgpu.program import indices, steps
from simgpu.program.buffers import MAX_SHORT_BUFFERS, Buffer, Space
from simgpu.program.builder import Builder
from simgpu.program.graphs import reverse_postorder
from simgpu.program.opcodes import Opcode
from simgpu.program.packing import byte_size
from simgpu.program.ssa import BasicBlock, Step, Value
from simgpu.program.types import I1, I32, I64, INDEX
from simgpu.program.values import Datum, Pointer, map_values, values_in

MAX_DEPTH = 1024
MAX_ALLOCATIONS = 2048  # in all frames together
MAX_STACK_BYTES = 1 << 17  # for each lane, which is about what the hardware can give


class _Call(NamedTuple):
    block: BasicBlock  # which ends with it
    callee: Hashable
    after: BasicBlock


@dataclass
class _Function:
    entry: BasicBlock = field(default_factory=BasicBlock)
    exit: BasicBlock = field(default_factory=BasicBlock)


@dataclass
class _Shared:
    """By all of a program's recursions."""

    copies: dict[Hashable, list[int]] = field(default_factory=dict)  # by allocation, its buffer's id at each depth
    ballots: set[Value] = field(default_factory=set)  # that are theirs, and not the kernel's


class Recursion:
    """One call from outside, and all that it leads to. `call` it, `define` each callee, and `finish`."""

    def __init__(self, build: Builder) -> None:
        self._build = build
        self._functions: dict[Hashable, _Function] = {}
        self._calls: list[_Call] = []  # the first is the one from outside
        self._levels: dict[BasicBlock, Value] = {}  # the number of the frame that each runs in, from 0
        self._allocations: dict[Hashable, list[int]] = {}
        self._level: Value  # of the function that is being defined
        self._lanes = _active_lanes(build)

    def call(self, callee: Hashable, arguments: Sequence[Datum], like: Sequence[Datum]) -> list[Datum]:
        """Gives results of the same kinds as `like`."""
        build = self._build
        after = BasicBlock(parameters=map_values(lambda part: build.value(part.type), list(like)))
        number = build.constant(len(self._calls), I32)
        self._calls.append(_Call(build.block, callee, after))
        build.jump(self._functions.setdefault(callee, _Function()).entry, [number, *arguments])
        return list(build.enter(after))

    def define(self, callee: Hashable, body: Callable[[list[Datum]], Sequence[Datum]]) -> None:
        build, function = self._build, self._functions[callee]
        number, *arguments = build.enter(function.entry)
        self._level = self._levels[function.entry] = build.value(INDEX)
        build.jump(function.exit, [number, *body(arguments)])

    def own_copy(self, allocation: Hashable, buffer: Buffer) -> Value:
        """The id of this frame's buffer, given one to copy. Each frame has its own, so that its bounds are checked."""
        ids = self._allocations[allocation] = self._build.state(_Shared).copies.setdefault(allocation, [buffer.id])
        return self._build.elementwise(
            lambda levels: np.array(ids, np.uint32).take(levels.view(np.int64), mode="clip"), self._level, type=I32
        )

    def finish(self) -> None:
        """Building then goes on after the call from outside."""
        build, (outer, *inner) = self._build, self._calls
        resumed = {call.block: call.after for call in inner}
        exits = {function.exit for function in self._functions.values()}
        start = self._functions[outer.callee].entry
        blocks = reverse_postorder(
            [start], lambda block: [] if block in exits else [*block.successors, *filter(None, [resumed.get(block)])]
        )
        reached = set(blocks)
        inner = [call for call in inner if call.block in reached]
        if any(_involves_other_lanes(build, step) for block in blocks for step in block.steps):
            self._keep_lanes_together([*(call.block for call in inner), *filter(exits.__contains__, blocks)])
        for callee, function in self._functions.items():
            if function.exit in reached:
                blocks += self._return(function, [call for call in (outer, *inner) if call.callee == callee])
        self._count_levels(blocks, inner)
        depth = self._make_frames(blocks, inner)
        for call in inner:
            with self._appending(call.block):
                too_deep = indices.compare(build, "uge", self._levels[call.block], depth - 1)
                build.refuse(f"the recursion is more than {depth:,} calls deep, which is the limit", too_deep)
        build.enter(outer.after)

    def _return(self, function: _Function, calls: list[_Call]) -> list[BasicBlock]:
        """Builds the choice among the places to return to, and gives its new blocks."""
        build, blocks = self._build, []
        number, *results = build.enter(function.exit)
        for call in calls[:-1]:
            blocks.append(BasicBlock())
            is_caller = indices.compare(build, "eq", number, build.constant(self._calls.index(call), I32))
            build.branch(is_caller, call.after, blocks[-1], results, results)
            results = list(build.enter(blocks[-1]))
        build.jump(calls[-1].after, results)
        return blocks

    def _keep_lanes_together(self, blocks: list[BasicBlock]) -> None:
        """Lanes at different depths share a block here, as they never do on a GPU."""
        build = self._build
        cause = "lanes part ways in a recursion that has barriers or cross-lane operations, which is not modelled"
        for block in blocks:
            with self._appending(block):
                build.refuse(cause, indices.compare(build, "ne", _active_lanes(build), self._lanes))

    def _count_levels(self, blocks: list[BasicBlock], calls: list[_Call]) -> None:
        """Every block takes its level as one more parameter."""
        build, outer = self._build, self._calls[0]
        changes = {function.entry: 1 for function in self._functions.values()} | {call.after: -1 for call in calls}
        for block in blocks:
            block.parameters = [*(block.parameters or ()), self._levels.setdefault(block, build.value(INDEX))]
        for block in (outer.block, *blocks):
            level = self._levels.get(block) or build.constant(-1)
            for edge in block.end.edges:
                if edge.target is not outer.after:
                    with self._appending(block):
                        edge.sources.append(indices.add(build, level, changes.get(edge.target, 0)))
                    edge.parameters.append(self._levels[edge.target])

    def _make_frames(self, blocks: list[BasicBlock], calls: list[_Call]) -> int:
        """Gives how many there is room for."""
        build, places, size = self._build, dict[Value, int](), 0
        homes = {value: block for block in blocks for value in _defined_in(block)}
        others = {self._calls[0].after, *(function.entry for function in self._functions.values())}
        after_calls = reverse_postorder(
            [call.after for call in calls], lambda block: [each for each in block.successors if each not in others]
        )
        needs = {
            block: [value for value in _used_in(block) if homes.get(value, block) is not block] for block in after_calls
        }
        for value in dict.fromkeys(value for values in needs.values() for value in values):
            places[value], size = size, size + byte_size(value.type)
        depth = self._copy_allocations(size)
        stack = build.allocate(Buffer("the call stack", Space.PRIVATE, size * depth, (size * depth,)))

        def place(value: Value, block: BasicBlock) -> Pointer:
            return stack._replace(offset=indices.linear(build, (self._levels[block], size), (places[value],)))

        for value in places:
            with self._appending(homes[value]):
                build.store(place(value, homes[value]), value)
        for block, values in needs.items():
            with self._appending(block):
                own, block.steps = block.steps, []
                loaded = {value: build.load(place(value, block), value.type) for value in values}
                _rename([*own, block.end], loaded)
                block.steps += own
        return depth

    def _copy_allocations(self, stack_bytes: int) -> int:
        """Gives the depth that they allow."""
        build, copies = self._build, self._allocations.values()
        frame_bytes = stack_bytes + sum(build.buffers[ids[0]].size for ids in copies)
        depth = min(MAX_DEPTH, MAX_ALLOCATIONS // max(len(copies), 1), MAX_STACK_BYTES // max(frame_bytes, 1))
        depth = max(depth, 1)
        for ids in copies:
            while len(ids) < depth:
                first = build.buffers[ids[0]]
                build.allocate(copy := replace(first, address=None))
                copy.line = first.line
                ids.append(copy.id)
        if copies and len(build.buffers) > MAX_SHORT_BUFFERS:
            raise build.location.error(f"the kernel's recursions need more than {MAX_SHORT_BUFFERS:,} allocations")
        return depth

    @contextmanager
    def _appending(self, block: BasicBlock) -> Iterator[None]:
        """Steps go to the end of a block that is already built."""
        build, outer = self._build, self._build.location
        build.block, build.location = block, block.end.location if hasattr(block, "end") else outer
        yield
        build.location = outer


def _active_lanes(build: Builder) -> Value:
    lanes = build.reduce(Opcode.BALLOT, build.constant(1, I1), build.active(), type=I64, across_lanes=True)
    build.state(_Shared).ballots.add(lanes)
    return lanes


def _involves_other_lanes(build: Builder, step: Step) -> bool:
    crosses = getattr(step, "across_lanes", False) and step.result not in build.state(_Shared).ballots
    return crosses or isinstance(step, steps.Arrive | steps.Matrix)


def _defined_in(block: BasicBlock) -> list[Value]:
    return [*values_in(block.parameters), *(step.result for step in block.steps if step.result)]


def _used_in(block: BasicBlock) -> list[Value]:
    used = [value for step in (*block.steps, block.end) for value in step.uses]
    used += [value for edge in block.end.edges for value in edge.sources]
    return [value for value in dict.fromkeys(used) if not value.invariant]


def _rename(users: list[Step], names: dict[Value, Value]) -> None:
    def renamed(datum: Any) -> Any:
        return map_values(lambda value: names.get(value, value), datum)

    for step in users:
        for each in fields(step):
            setattr(step, each.name, renamed(getattr(step, each.name)))
        for edge in getattr(step, "edges", ()):
            edge.sources = renamed(edge.sources)
