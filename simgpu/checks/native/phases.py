"""Finds the barriers that order LDS on every path, because each wave's accesses are complete when it arrives."""

from simgpu.engine.native.memory import candidates, may_be
from simgpu.program.buffers import Space
from simgpu.program.dataflow import behind, moved
from simgpu.program.graphs import reverse_postorder
from simgpu.program.ordering import Counter, CounterWait, Fence
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock, Step, Value
from simgpu.program.steps import Arrive, BufferAt, Indeterminate, MemoryStep, Move, Notice, Wait


class Phases:
    """A *phase* lasts from one such barrier to the next."""

    def __init__(self, program: Program) -> None:
        self.in_lds = {step for step in program.steps if isinstance(step, MemoryStep) and _may_touch_lds(program, step)}
        pending: dict[BasicBlock, set[Counter]] = {block: set() for block in program.blocks}  # as it starts
        self.ending: set[BasicBlock] = set()  # in such a barrier
        changed = True
        while changed:
            changed = False
            for block in program.blocks:
                after, orders = self._follow(block, set(pending[block]))
                (self.ending.add if orders else self.ending.discard)(block)
                for successor in block.successors:
                    changed |= not after <= pending[successor]
                    pending[successor] |= after
        neighbours: dict[BasicBlock, list[BasicBlock]] = {block: [] for block in program.blocks}
        for block in set(program.blocks) - self.ending:
            for successor in block.successors:
                neighbours[block].append(successor)
                neighbours[successor].append(block)
        self.leader: dict[BasicBlock, BasicBlock] = {}  # the same for all blocks that may run in one phase
        for block in program.blocks:
            if block not in self.leader:
                self.leader |= dict.fromkeys(reverse_postorder([block], neighbours.__getitem__), block)

    def repeats(self, block: BasicBlock) -> bool:
        """Whether it may run twice in one phase."""

        def successors(block: BasicBlock) -> list[BasicBlock]:
            return [] if block in self.ending else block.successors

        return block in reverse_postorder(successors(block), successors)

    def _follow(self, block: BasicBlock, pending: set[Counter]) -> tuple[set[Counter], bool]:
        """What is pending at its end, and whether it ends a phase."""
        orders = False
        for step in block.steps:
            if isinstance(step, MemoryStep) and step in self.in_lds:
                assert step.counting
                if not step.copy:  # `Copies` follows those as the code runs
                    pending.add(step.counting.counters[Space.LDS])
                orders = False
            elif isinstance(step, Arrive):
                orders = not pending
            else:
                pending -= _completed_by(step)
        return pending, orders and isinstance(block.end, Wait)


def _may_touch_lds(program: Program, step: MemoryStep) -> bool:
    """A pointer from a table may lead to any buffer, but only a flat address leads to LDS."""
    if (buffers := candidates(program, step)) is not None:
        return may_be(buffers, Space.LDS)

    def may_name_lds(id: Value) -> bool:
        if id.constant is not None:
            return any(program.buffers[each].space is Space.LDS for each in id.constant.ravel().tolist())
        return (
            id.step.is_flat if isinstance(id.step, BufferAt) else not isinstance(id.step, Move | Indeterminate | None)
        )

    return any(map(may_name_lds, behind(program, [step.pointer.buffer], moved)))


def _completed_by(step: Step) -> set[Counter]:
    match step.event if isinstance(step, Notice) and not step.predicate else None:
        case Fence(release=True, waits=True) as fence if fence.covers(Space.LDS):
            return set(Counter)
        case CounterWait(counter, 0):
            return {counter}
    return set()
