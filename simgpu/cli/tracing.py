"""What `simgpu run --trace` does once the launch is over."""

from typing import Any

from simgpu.cli.outputs import Expectation
from simgpu.cli.trace import why_report
from simgpu.errors import InputError
from simgpu.runtime.replay import Replay, WrongElements
from simgpu.trace.ranges import element_name
from simgpu.trace.trace import Opened


def record_and_explain(replay: Replay, path: str, expectations: list[Expectation]) -> dict[str, Any]:
    """Writes the trace, and follows the first wrong element back."""
    wrong = [
        WrongElements(int(name.removeprefix("arg")), got, expected, comparison.wrong)
        for name, _, got, expected, comparison in expectations
        if name.startswith("arg")
    ]
    opened = Opened(replay.record(path, wrong), path)
    recording, why = opened.recording, None
    lines = list(map(str, opened.diagnoses))
    for mismatch in [each for each in recording.mismatches if each.count][:1]:
        element = element_name(recording.buffers[mismatch.buffer], mismatch.elements[0])
        try:
            why = why_report(opened, element)
            lines = [why["text"]]
        except InputError:
            whole = all(workgroup.complete for workgroup in recording.workgroups)
            lines.insert(0, f"{element} was never written" if whole else f"the trace ends before {element} is written")
    lines.append(f"The trace of {', '.join(workgroup.name for workgroup in recording.workgroups)} is in {path}")
    return {
        "path": path,
        "workgroups": [each.id for each in recording.workgroups],
        "why": why,
        "text": "\n".join(lines),
    }
