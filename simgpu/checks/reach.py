"""What can be told about a program's accesses before it runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from operator import is_
from typing import TypeVar

from simgpu.engine.access import Access
from simgpu.engine.batch import Group
from simgpu.engine.buffers import NULL_ID, Buffer
from simgpu.engine.memory import MemoryStep
from simgpu.engine.program import Program
from simgpu.engine.steps import Move, Step
from simgpu.engine.values import Register, registers_in

Label = TypeVar("Label")

_MAX_REMEMBERED = 1 << 14  # addresses, for each step


def flow(
    program: Program, seeds: Mapping[Register, Iterable[Label]], carried: Callable[[Step], Iterable[Register]]
) -> dict[Register, set[Label]]:
    """The labels that can reach each register: along edges, and from a step's `carried` operands to its result."""
    takers: defaultdict[Register, list[Register]] = defaultdict(list)
    for node in program.nodes:
        for step in node.steps:
            if step.result:
                for operand in carried(step):
                    takers[operand].append(step.result)
        for edge in node.end.edges:
            for source, parameter in zip(edge.sources, edge.parameters):
                takers[source].append(parameter)
    labels = {register: set(own) for register, own in seeds.items()}
    pending = list(reversed(labels))
    while pending:
        giver = pending.pop()
        for taker in takers[giver]:
            if not labels[giver] <= labels.setdefault(taker, set()):
                labels[taker] |= labels[giver]
                pending.append(taker)
    return labels


def buffers_reached(program: Program) -> dict[MemoryStep, list[Buffer]]:
    """The buffers that each memory step may touch."""
    steps = [step for step in program.steps if isinstance(step, MemoryStep)]
    every = range(len(program.buffers))

    # Work back from the pointers to the constants that name buffers. Any other source may name any of them.
    sources: defaultdict[Register, list[Register]] = defaultdict(list)
    for edge in (edge for node in program.nodes for edge in node.end.edges):
        for source, parameter in zip(edge.sources, edge.parameters):
            sources[parameter].append(source)
    seeds: dict[Register, Iterable[int]] = {}
    pending, seen = [step.pointer.buffer for step in steps], set()
    while pending:
        register = pending.pop()
        if register in seen:
            continue
        seen.add(register)
        if register.known is not None:
            seeds[register] = set(register.known.ravel().tolist())
        elif register.step is None or isinstance(register.step, Move):
            pending += moved(register.step) if register.step else sources[register]
        else:
            seeds[register] = every if register.step.operands else ()
    ids = flow(program, seeds, moved)
    return {
        step: [program.buffers[id] for id in sorted(ids.get(step.pointer.buffer, ())) if id != NULL_ID and id in every]
        for step in steps
    }


def moved(step: Step) -> tuple[Register, ...]:
    return step.operands[: step.moved] if isinstance(step, Move) else ()


def access_finder(step: MemoryStep) -> Callable[[Group], list[Access]]:
    """`step.accesses`. Where all workgroups agree, the very same accesses serve until their operands change."""
    slots = [register.slot for register in registers_in((step.pointer, step.mask)) if register.known is None]

    def accesses(group: Group) -> list[Access]:
        inputs, state = [group.mask, *(group.values[slot] for slot in slots)], group.batch.state
        if step in state and all(map(is_, inputs, state[step][0])):
            return state[step][1]
        found = step.accesses(group)
        if all(len(each) == 1 and each.size <= _MAX_REMEMBERED for each in inputs):
            state[step] = inputs, found
        return found

    return accesses
