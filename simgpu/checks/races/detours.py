"""Finds the branches that only choose how a value is computed, as those inside a math library's functions do."""

from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass

from simgpu.program.polling import polling_loops
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock, Step, Value
from simgpu.program.steps import (
    Annotation,
    Branch,
    Doubt,
    Exit,
    Indeterminate,
    Jump,
    Load,
    Lookup,
    Matrix,
    Move,
    Pure,
    Reduce,
    Refuse,
    Require,
    State,
)
from simgpu.program.values import values_in


@dataclass(eq=False)
class Detour:
    """The blocks between a branch and the place where its ways meet again. Nothing in them has an effect."""

    join: BasicBlock | None  # none if both ways just end
    results: list[Value]  # what they hand to the join
    crosses_lanes: bool = False  # so that a lane's results also depend on the ways that the others take


def detours(program: Program) -> dict[Branch, Detour]:
    users: defaultdict[Value, set[BasicBlock]] = defaultdict(set)
    for block in program.blocks:
        passed = (source for edge in block.end.edges for source in edge.sources)
        for value in (*(value for step in (*block.steps, block.end) for value in step.uses), *passed):
            users[value].add(block)
    polls = {step for loop in program.analysis(polling_loops) for step in loop.polls}
    branches = (block.end for block in program.blocks if isinstance(block.end, Branch))
    return {branch: detour for branch in branches if (detour := _detour(branch, users, polls))}


def _detour(branch: Branch, users: Mapping[Value, set[BasicBlock]], polls: Container[Step]) -> Detour | None:
    inside: set[BasicBlock] = set()
    ahead, some_end = set(branch.block.successors), False
    while len(ahead) > 1 or (ahead and some_end):
        block = min(ahead, key=lambda block: block.rank)
        # A loop that ends on what it reads may be waiting for a write, and then decides when all after it happens.
        waiting = block.steps if block is branch.block else polls if block.loops != branch.block.loops else ()
        if not all(_has_no_effect(step, may_read=step not in waiting) for step in (*block.steps, block.end)):
            return None
        inside.add(block)
        some_end |= isinstance(block.end, Exit)
        ahead = ahead.union(block.successors) - inside
    if not ahead:
        return Detour(None, [])
    (join,) = ahead
    defined = [value for block in inside for value in values_in(block.parameters)]
    defined += [step.result for block in inside for step in block.steps if step.result]
    results = [*values_in(join.parameters), *(value for value in defined if not users[value] <= inside)]
    return Detour(join, results, any(_crosses_lanes(step) for block in inside for step in block.steps))


def _has_no_effect(step: Step, *, may_read: bool) -> bool:
    if isinstance(step, Load):
        return may_read
    if isinstance(step, Exit):
        return not step.operands
    if isinstance(step, Require):
        return step.kind != "assertion"
    return isinstance(step, Pure | Indeterminate | State | Lookup | Annotation | Doubt | Refuse | Jump | Branch)


def _crosses_lanes(step: Step) -> bool:
    return isinstance(step, Matrix) or (isinstance(step, Move | Reduce) and step.across_lanes)
