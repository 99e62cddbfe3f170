"""Follows values through the stack slots in which unoptimised code keeps every variable, pointers included.

A store through a pointer to a slot is not seen. So this tells what a value may come from, not all that it may.
"""

from collections import defaultdict
from collections.abc import Sequence

from simgpu.program.buffers import Space
from simgpu.program.dataflow import ANY_BUFFER, behind, buffers_reached, flow_among, moved
from simgpu.program.program import Program
from simgpu.program.ssa import Step, Value
from simgpu.program.steps import AddressOf, BufferAt, Load, MemoryStep, Store
from simgpu.program.types import I32


def local_variables(program: Program) -> dict[Step, list[Value]]:
    """For each load of a whole private buffer, what is stored to it whole."""
    stored: dict[int, list[Value]] = defaultdict(list)
    loads: dict[Step, list[Value]] = {}
    for step in program.steps:
        if not isinstance(step, Load | Store) or (id := step.pointer.buffer.integer) is None:
            continue
        buffer = program.buffers[id]
        if (buffer.space is Space.PRIVATE or buffer.scratch) and buffer.size == step.size:
            stored[id] += step.values
            loads |= {step: stored[id]} if isinstance(step, Load) else {}
    return loads


def buffers_through_variables(program: Program) -> dict[MemoryStep, set[int]]:
    """As `buffers_reached`, of the steps for which that gives any buffer."""
    if not (variables := program.analysis(local_variables)):
        return {}

    def carried(step: Step) -> Sequence[Value]:
        return step.operands[:1] if isinstance(step, AddressOf | BufferAt) else variables.get(step) or moved(step)

    steps = [step for step, ids in program.analysis(buffers_reached).items() if ANY_BUFFER in ids]
    sources = behind(program, [step.pointer.buffer for step in steps], carried)
    seeds = {value: [value.integer] for value in sources if value.element == I32 and value.integer is not None}
    ids = flow_among(program, sources, seeds, carried)
    return {step: ids[step.pointer.buffer] for step in steps if step.pointer.buffer in ids}
