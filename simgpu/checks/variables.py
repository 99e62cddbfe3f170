"""Notes a device variable that only the host could have filled."""

from simgpu.engine.launch import Launch
from simgpu.errors import Finding
from simgpu.program.dataflow import buffers_reached

_ADVICE = "simgpu runs no host code, such as hipMemcpyToSymbol: give it an initial value, or pass it as an argument"


def unfilled_notes(launch: Launch) -> list[Finding]:
    """A variable that the kernel writes, such as a counter, may well be meant to start at zero."""
    notes = []
    for buffer in launch.program.buffers:
        if buffer.left_to_host:
            steps = [step for step, ids in launch.program.analysis(buffers_reached).items() if buffer.id in ids]
            lines = [step.location.line for step in steps if step.block in launch.visited]
            if lines and not any(step.writes for step in steps):
                message = f"it reads {buffer.name}, which holds only zeros: nothing in this launch fills it"
                notes.append(Finding("unfilled", min(lines), message, advice=_ADVICE))
    return notes
