"""An allocation has one buffer however often it runs. That is right unless a trip of a loop sees an earlier one's."""

from collections.abc import Iterator, Mapping

from simgpu.program.dataflow import buffer_ids
from simgpu.program.location import Location
from simgpu.program.program import Program
from simgpu.program.ssa import BasicBlock, Value
from simgpu.program.values import Datum, Pointer


def refuse_carried(program: Program, allocations: Mapping[int, tuple[Location, BasicBlock]]) -> None:
    """`allocations` says, by buffer id, what made each and where."""
    if not any(block.loops for _, block in allocations.values()):
        return
    back_edges = [edge for block in program.blocks for edge in block.end.edges if edge.repeats]
    carried = [(edge.repeats, value) for edge in back_edges for value in _buffers_in(edge.target.parameters)]
    for (loop, _), ids in zip(carried, buffer_ids(program, [value for _, value in carried])):
        for location, block in (allocations[id] for id in sorted(ids & allocations.keys())):
            if loop in block.loops:
                raise location.error("the loop hands it on to its next trip, which is not modelled: allocate it before")


def _buffers_in(datum: Datum) -> Iterator[Value]:
    if isinstance(datum, Pointer):
        yield datum.buffer
    elif isinstance(datum, tuple | list):
        for part in datum:
            yield from _buffers_in(part)
