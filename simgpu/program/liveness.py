"""Finds where each value dies, and drops the steps that nothing needs."""

from collections.abc import Iterable

from simgpu.program.ssa import BasicBlock, Step, Value
from simgpu.program.steps import Given, Load, Lookup, Matrix, Pure, State
from simgpu.program.values import values_in


def find_liveness(blocks: list[BasicBlock]) -> None:
    """Fills in what is live at each block, and what dies at each step and edge."""
    parameters = {block: _slots(values_in(block.parameters)) for block in blocks}
    live = _live_on_entry(blocks, parameters)
    if live[blocks[0]]:
        steps = (step for block in blocks for step in (*block.steps, block.end))
        culprit = next((step for step in steps if _slots(step.uses) & live[blocks[0]]), blocks[0].end)
        raise culprit.location.error("an operand is not defined on every path that leads here")
    for block in blocks:
        block.live = (*live[block], *parameters[block], *(loop.trips for loop in block.loops))
        needed = _used_at_end(block).union(*(live[successor] for successor in block.successors))
        for edge in block.end.edges:
            edge.dead = tuple(needed - live[edge.target] - parameters[edge.target])
        _sweep(block, needed)


def needed_in_prologue(prologue: list[Given | Pure], used: Iterable[Value]) -> list[Given | Pure]:
    """The steps that those values come from, less those that have become constant."""
    needed, kept = {value for value in used if value.late is not None}, []
    for step in reversed(prologue):
        if step.result in needed and step.result.late is not None:
            kept.append(step)
            needed.update(step.operands)
    return kept[::-1]


def _live_on_entry(blocks: list[BasicBlock], parameters: dict[BasicBlock, set[int]]) -> dict[BasicBlock, set[int]]:
    defined = {block: parameters[block] | {step.result.slot for step in block.steps if step.result} for block in blocks}
    live = {
        block: _used_at_end(block).union(*(_slots(step.uses) for step in block.steps)) - defined[block]
        for block in blocks
    }
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            before = len(live[block])
            for successor in block.successors:
                live[block] |= live[successor] - defined[block]
            changed |= len(live[block]) != before
    return live


def _sweep(block: BasicBlock, needed: set[int]) -> None:
    """Goes back through a block from what is needed at its end."""
    steps, block.steps = block.steps, []
    for step in reversed(steps):
        if step.result and step.result.slot not in needed and _only_gives_a_result(step):
            continue
        block.steps.append(step)
        touched = _slots([*step.uses, step.result] if step.result else step.uses)
        block.dead_after.append(tuple(touched - needed))
        needed |= touched
        if step.result:
            needed.remove(step.result.slot)
    block.steps.reverse()
    block.dead_after.reverse()


def _only_gives_a_result(step: Step) -> bool:
    """A matrix instruction stays, because it is a fault to run one in part of a wave."""
    if isinstance(step, Load):
        return step.optional
    return isinstance(step, Pure | State | Lookup) and not isinstance(step, Matrix)


def _used_at_end(block: BasicBlock) -> set[int]:
    return _slots(block.end.operands).union(*(_slots(edge.sources) for edge in block.end.edges))


def _slots(values: Iterable[Value]) -> set[int]:
    """Invariant values are in place from the start, and stay."""
    return {value.slot for value in values if value.constant is None and value.late is None}
