"""What `simgpu run --trace` does once the launch is over."""

import shlex
from collections.abc import Mapping
from typing import Any

from simgpu.cli.outputs import Expectation
from simgpu.cli.trace import why_report
from simgpu.errors import InputError
from simgpu.runtime.replay import Replay
from simgpu.trace.elsewhere import NOBODY, writers_of
from simgpu.trace.launch import WrongElements
from simgpu.trace.ranges import element_name
from simgpu.trace.trace import Opened


def run_command(file: str, options: Mapping[str, object]) -> list[str]:
    """`simgpu run` with those options. Each has a value, a list of values or a truth."""
    words = ["simgpu", "run", file]
    for name, given in options.items():
        for value in filter(None, given if isinstance(given, list) else [given]):
            words += [f"--{name}"] if value is True else [f"--{name}", str(value)]
    return words


def record_and_explain(
    replay: Replay, path: str, expectations: list[Expectation], command: list[str]
) -> dict[str, Any]:
    """Writes the trace, and follows the first wrong element back."""
    wrong = [
        WrongElements(int(name[3:]), got, expected, comparison.wrong, shlex.join(["--expect", f"{name[3:]}={file}"]))
        for name, file, got, expected, comparison in expectations
        if name.startswith("arg")
    ]
    opened = Opened(replay.record(path, wrong, command), path)
    recording, why = opened.recording, None
    lines = list(map(str, opened.diagnoses))
    for mismatch in [each for each in recording.mismatches if each.count][:1]:
        buffer = recording.buffers[mismatch.buffer]
        writers = writers_of(recording.writers, mismatch.buffer, mismatch.elements * buffer.element_bits // 8)
        first, explained = (element_name(buffer, mismatch.elements[at]) for at in (0, (writers != NOBODY).argmax()))
        if (writers != NOBODY).any():
            try:
                why = why_report(opened, explained)
                lines = [why["text"]]
            except InputError as error:
                lines.insert(0, error.cause)
        if writers[0] == NOBODY:
            lines.insert(0, f"{first} was never written")
    lines.append(f"The trace of {', '.join(workgroup.name for workgroup in recording.workgroups)} is in {path}")
    return {
        "path": path,
        "workgroups": [each.id for each in recording.workgroups],
        "why": why,
        "text": "\n".join(lines),
    }
