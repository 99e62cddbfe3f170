"""Notes on outputs that a launch left unwritten, in part or whole."""

from collections.abc import Sequence

from simgpu.checks.coverage import Unwritten
from simgpu.engine.launch import Launch
from simgpu.errors import Finding
from simgpu.program.dataflow import ANY_BUFFER, buffers_reached


def unwritten_notes(launch: Launch, gaps: Sequence[Unwritten]) -> list[Finding]:
    """An output is an argument that the kernel stores to and does not read. A note stands at its first store."""
    reached, notes = launch.program.analysis(buffers_reached), []
    arguments = {buffer.name: buffer.id for buffer in launch.program.buffers if buffer.argument is not None}
    for gap in gaps:
        id = arguments.get(gap.name)
        if id is None or launch.memory.buffers[id].name != gap.name:  # it is reachable memory, or a view into some
            continue
        steps = [step for step, ids in reached.items() if id in ids]
        if not steps and gap.count < gap.total:  # it was written through an address, so by one of these
            steps = [step for step, ids in reached.items() if ANY_BUFFER in ids and step.writes]
        if steps and not any(step.result for step in steps):
            notes.append(Finding("unwritten", steps[0].location.line, str(gap)))
    return notes
