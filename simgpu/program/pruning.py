"""Drops the steps, and the parameters of blocks, that nothing with an effect depends on, however far away."""

from collections.abc import Sequence

from simgpu.program.dataflow import sources_of_parameters
from simgpu.program.graphs import breadth_first
from simgpu.program.liveness import only_gives_a_result
from simgpu.program.ssa import BasicBlock, Step, Value
from simgpu.program.steps import Indeterminate


def prune(blocks: Sequence[BasicBlock]) -> None:
    """The parameters must be plain values."""
    edges, sources = [edge for block in blocks for edge in block.end.edges], sources_of_parameters(blocks)

    def behind(value: Value) -> Sequence[Value]:
        return () if value.invariant else value.step.uses if value.step else sources[value]

    roots = (value for block in blocks for step in (*block.steps, block.end) if _stays(step) for value in step.uses)
    needed = set(breadth_first(roots, behind))
    for block in blocks:
        block.steps = [step for step in block.steps if step.result in needed or _stays(step)]
        block.parameters = [parameter for parameter in block.parameters or () if parameter in needed]
    for edge in edges:
        edge.sources = [source for source, parameter in zip(edge.sources, edge.parameters) if parameter in needed]
        edge.parameters = [parameter for parameter in edge.parameters if parameter in needed]


def _stays(step: Step) -> bool:
    return not only_gives_a_result(step) and not isinstance(step, Indeterminate)
