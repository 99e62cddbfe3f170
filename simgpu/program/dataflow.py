"""Follows values through a program without running it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias, TypeVar

from simgpu.program.buffers import NULL_ID
from simgpu.program.graphs import reverse_postorder
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock, Step, Value
from simgpu.program.steps import Indeterminate, MemoryStep, Move

Label = TypeVar("Label")
Carried: TypeAlias = Callable[[Step], Sequence[Value]]  # the operands that pass something on to a step's result

ANY_BUFFER = -1  # stands for the id of a pointer that was made from an address


def moved(step: Step) -> tuple[Value, ...]:
    return step.operands[: step.moved] if isinstance(step, Move) else ()


def incoming(program: Program) -> dict[Value, list[Value]]:
    """What the edges give each parameter of a block."""
    return dict(sources_of_parameters(program.blocks))


def sources_of_parameters(blocks: Iterable[BasicBlock]) -> defaultdict[Value, list[Value]]:
    sources = defaultdict(list)
    for block in blocks:
        for edge in block.end.edges:
            for source, parameter in zip(edge.sources, edge.parameters):
                sources[parameter].append(source)
    return sources


def behind(program: Program, values: Iterable[Value], carried: Carried) -> list[Value]:
    """Those values, and all that pass something on to them: along edges, and through steps."""
    sources = program.analysis(incoming)
    return reverse_postorder(values, lambda value: carried(value.step) if value.step else sources.get(value, ()))


def flow(program: Program, seeds: Mapping[Value, Iterable[Label]], carried: Carried) -> dict[Value, set[Label]]:
    """The labels that can reach each value from the seeds: along edges, and through steps."""
    return _flow((*program.prologue, *program.steps), program.analysis(incoming), seeds, carried)


def flow_in(
    blocks: Sequence[BasicBlock], seeds: Mapping[Value, Iterable[Label]], carried: Carried
) -> dict[Value, set[Label]]:
    """Likewise, in a program that is still being built."""
    return _flow((step for block in blocks for step in block.steps), sources_of_parameters(blocks), seeds, carried)


def flow_among(
    program: Program, values: Sequence[Value], seeds: Mapping[Value, Iterable[Label]], carried: Carried
) -> dict[Value, set[Label]]:
    """Likewise, only to those values. From a constant that the whole program shares, a label would go far."""
    sources = program.analysis(incoming)
    given = {value: sources[value] for value in values if value in sources}
    return _flow((value.step for value in values if value.step), given, seeds, carried)


def _flow(
    steps: Iterable[Step], given: Mapping[Value, list[Value]], seeds: Mapping[Value, Iterable[Label]], carried: Carried
) -> dict[Value, set[Label]]:
    takers: defaultdict[Value, list[Value]] = defaultdict(list)
    for step in steps:
        if step.result:
            for operand in carried(step):
                takers[operand].append(step.result)
    for parameter, sources in given.items():
        for source in sources:
            takers[source].append(parameter)
    labels = {value: set(own) for value, own in seeds.items()}
    pending = list(reversed(labels))
    while pending:
        giver = pending.pop()
        for taker in takers[giver]:
            if not labels[giver] <= labels.setdefault(taker, set()):
                labels[taker] |= labels[giver]
                pending.append(taker)
    return labels


def buffer_ids(program: Program, values: Sequence[Value]) -> list[set[int]]:
    """The ids that the `buffer` of each of some pointers may hold, null's apart."""

    def copied(step: Step) -> Sequence[Value]:
        return () if step.result and step.result.constant is not None else moved(step)

    seeds: dict[Value, Iterable[int]] = {}
    for value in (sources := behind(program, values, copied)):
        if value.constant is not None:
            seeds[value] = value.constant.ravel().tolist()
        elif value.step and not isinstance(value.step, Move | Indeterminate):
            seeds[value] = [ANY_BUFFER]
    ids = flow_among(program, sources, seeds, moved)
    return [ids.get(value, set()) - {NULL_ID} for value in values]


def buffers_reached(program: Program) -> dict[MemoryStep, frozenset[int]]:
    """The ids of the buffers that each memory step may touch."""
    steps = [step for step in program.steps if isinstance(step, MemoryStep)]
    return dict(zip(steps, map(frozenset, buffer_ids(program, [step.pointer.buffer for step in steps]))))
