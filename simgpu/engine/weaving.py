"""Makes each block ready to run: its steps' actions, with the observers' woven in between."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from simgpu.engine import interpreter
from simgpu.engine.batch import Group
from simgpu.engine.observer import Action, Observer
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock, Step, Value
from simgpu.program.steps import Wait
from simgpu.program.values import UNIFORM

_Source: TypeAlias = Callable[[Step], Action | None]  # gives what is to be done at a step, if anything


class Routine(NamedTuple):
    body: list[tuple[Action, tuple[int, ...], Step]]  # each with the slots that die after it
    passed: list[Action]  # for when the block ends in a barrier
    steps: int  # that do something, which the watchdog counts


def weave(program: Program, observers: Sequence[Observer] = ()) -> dict[BasicBlock, Routine]:
    actions = program.analysis(interpreter.actions)

    def sources(kind: type[Step]) -> list[_Source]:
        watching = [observer for observer in observers if issubclass(kind, observer.kinds)]
        befores = [each.before for each in watching if type(each).before is not Observer.before]
        afters = [each.after for each in watching if type(each).after is not Observer.after]
        return [*befores, actions.get, *afters]

    by_kind = {kind: sources(kind) for kind in set(map(type, program.steps))}
    return {block: _routine(block, actions, observers, by_kind) for block in program.blocks}


def _routine(
    block: BasicBlock,
    actions: dict[Step, Action],
    observers: Sequence[Observer],
    sources: dict[type[Step], list[_Source]],
) -> Routine:
    body: list[tuple[Action, tuple[int, ...], Step]] = []
    for step, dead in zip(block.steps, block.dead_after):
        if step.predicate is None:
            for source in sources[type(step)]:
                if action := source(step):
                    body.append((action, (), step))
        else:
            woven = [action for source in sources[type(step)] if (action := source(step))]
            guards = [action for observer in observers if (action := observer.before_predicate(step))]
            body += [(action, (), step) for action in (*guards, _predicated(step, step.predicate, woven))]
        if dead:
            last, earlier, owner = body.pop() if body else (_nothing, (), step)
            body.append((last, earlier + dead, owner))
    body += [(action, (), block.end) for observer in observers if (action := observer.before(block.end))]
    passed = [action for o in observers if isinstance(block.end, Wait) and (action := o.after(block.end))]
    return Routine(body, passed, sum(step in actions for step in block.steps))


def _predicated(step: Step, predicate: Value, actions: list[Action]) -> Action:
    def run(group: Group) -> None:
        lanes, holds = group.mask, group.values[predicate.slot]
        active = lanes if holds.all() else lanes & holds
        if active.any():
            group.mask = active
            for action in actions:
                action(group)
            group.mask = lanes
        elif step.result:
            group.give(step.result, np.zeros(UNIFORM + step.result.shape, step.result.dtype))

    return run


def _nothing(group: Group) -> None:
    pass
