"""Backward slices within loops: all that can sway a step, through values, through branches and through memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeAlias

from simgpu.program.dataflow import buffers_reached
from simgpu.program.graphs import breadth_first, immediate_dominators
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock, Step, Value
from simgpu.program.steps import MemoryStep

Cause: TypeAlias = Step | Value
Overlap: TypeAlias = Callable[[frozenset[int], frozenset[int]], bool]  # whether buffers of those ids may share memory


class LoopBody:
    """The blocks of one loop, its header first."""

    def __init__(self, blocks: Sequence[BasicBlock]) -> None:
        self.blocks, self.header, self.loop = blocks, blocks[0], blocks[0].loops[-1]
        inside = set(blocks)
        self.exits = [block.end for block in blocks if not inside.issuperset(block.successors)]

    @cached_property
    def incoming(self) -> dict[Value, list[tuple[Value, BasicBlock]]]:
        """What the loop's own edges give each parameter, and from where."""
        sources = defaultdict(list)
        for block in self.blocks:
            for edge in block.end.edges:
                for source, parameter in zip(edge.sources, edge.parameters):
                    sources[parameter].append((source, block))
        return dict(sources)

    @cached_property
    def steps(self) -> list[Step]:
        """Each after those that give its operands."""
        return [step for block in self.blocks for step in block.steps]

    @cached_property
    def writes(self) -> list[MemoryStep]:
        return [step for step in self.steps if isinstance(step, MemoryStep) and step.writes]

    @cached_property
    def controllers(self) -> dict[BasicBlock, list[Step]]:
        """The branches that decide whether a trip runs each block: its control dependences."""
        end_of_trip, rest = BasicBlock(), set(self.blocks[1:])
        following = {
            block: [each if each in rest else end_of_trip for each in block.successors] for block in self.blocks
        }
        preceding = defaultdict(list)
        for block, successors in following.items():
            for successor in successors:
                preceding[successor].append(block)
        joins = immediate_dominators(end_of_trip, preceding.__getitem__)
        controllers: dict[BasicBlock, list[Step]] = {block: [] for block in self.blocks}
        for block, successors in following.items():
            for controlled in successors:
                while controlled is not joins[block]:
                    controllers[controlled].append(block.end)
                    controlled = joins[controlled]
        return controllers


def backward_slice(
    program: Program, bodies: Sequence[LoopBody], roots: Iterable[Step], overlap: Overlap
) -> list[Cause]:
    """The roots, and the steps and values by which those loops sway them. It stops at values from outside."""
    around, entered = defaultdict(list), set[BasicBlock]()
    for body in bodies:
        for block in body.blocks:
            around[block].append(body)
    reached, unreached = program.analysis(buffers_reached), defaultdict(list)
    for write in (step for body in bodies for step in body.writes):
        unreached[reached[write]].append(write)

    def causes(effect: Cause) -> Iterator[Cause]:
        if isinstance(effect, Step):
            yield from effect.uses
            if effect.block not in entered:
                entered.add(effect.block)
                yield from (branch for body in around[effect.block] for branch in body.controllers[effect.block])
            if isinstance(effect, MemoryStep) and effect.result:
                for ids in [ids for ids in unreached if overlap(ids, reached[effect])]:
                    yield from unreached.pop(ids)
        elif effect.step is None:
            for body in bodies:
                arrivals = body.incoming.get(effect, ())
                yield from (source for source, _ in arrivals)
                if len({source for source, _ in arrivals}) > 1:
                    yield from (block.end for _, block in arrivals)
        elif not effect.invariant and effect.step.block in around:
            yield effect.step

    return breadth_first(roots, causes)
