"""An allocation has one buffer however often it runs. That is right unless a trip of a loop sees an earlier one's."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from simgpu.engine.buffers import NULL_ID
from simgpu.engine.flow import reverse_postorder
from simgpu.engine.program import Node
from simgpu.engine.steps import Move
from simgpu.engine.values import Datum, Pointer, Register
from simgpu.ir.core import Op


def refuse_carried(nodes: list[Node], allocations: Mapping[int, tuple[Op, Node]]) -> None:
    """`allocations` says, by buffer id, what made each and where."""
    if not any(place.loops for _, place in allocations.values()):
        return
    edges = [edge for node in nodes for edge in node.end.edges]
    incoming: defaultdict[Register, list[Register]] = defaultdict(list)
    for edge in edges:
        for source, parameter in zip(edge.sources, edge.parameters):
            incoming[parameter].append(source)

    def sources(register: Register) -> Sequence[Register]:
        step = register.step
        return step.operands[: step.moved] if isinstance(step, Move) else incoming[register]

    for edge in (edge for edge in edges if edge.repeats):
        origins = reverse_postorder(_buffer_registers(edge.target.parameters), sources)
        for op, place in filter(None, (allocations.get(each.integer or NULL_ID) for each in origins)):
            if edge.repeats in place.loops:
                raise op.error("the loop hands it on to its next trip, which is not modelled: allocate it before")


def _buffer_registers(datum: Datum) -> Iterator[Register]:
    if isinstance(datum, Pointer):
        yield datum.buffer
    elif isinstance(datum, tuple | list):
        for part in datum:
            yield from _buffer_registers(part)
