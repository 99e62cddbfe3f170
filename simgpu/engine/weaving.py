"""Makes each block ready to run: its steps' actions, with the observers' woven in between."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simgpu.engine import interpreter
from simgpu.engine.batch import Group
from simgpu.engine.observer import Action, Observer
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock, Step, Value
from simgpu.program.steps import Wait
from simgpu.program.values import UNIFORM


class Routine(NamedTuple):
    body: list[tuple[Action, tuple[int, ...], Step]]  # each with the slots that die after it
    passed: list[Action]  # for when the block ends in a barrier
    steps: int  # that do something, which the watchdog counts


def weave(program: Program, observers: Sequence[Observer] = ()) -> dict[BasicBlock, Routine]:
    actions = program.analysis(interpreter.actions)
    return {block: _routine(block, actions, observers) for block in program.blocks}


def _routine(block: BasicBlock, actions: dict[Step, Action], observers: Sequence[Observer]) -> Routine:
    body: list[tuple[Action, tuple[int, ...], Step]] = []
    for step, dead in zip(block.steps, block.dead_after):
        befores, afters = [o.before(step) for o in observers], [o.after(step) for o in observers]
        woven = [action for action in (*befores, actions.get(step), *afters) if action]
        if step.predicate is not None:
            guards = [action for observer in observers if (action := observer.before_predicate(step))]
            woven = [*guards, _predicated(step, step.predicate, woven)]
        body += [(action, (), step) for action in woven]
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
