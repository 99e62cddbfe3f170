"""Plants a fault in one instruction of a compiled kernel, and sees whether `bisect` names that instruction.

Only faults that need the search are counted: those that change a result, and that no check finds.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import simgpu
from simgpu.runtime.executable import Settings
from simgpu.verify.files import bisect_paths
from simgpu.verify.report import Verdict
from tests.sweep.planted.faults import plant

NAMED, LISTED, MISSED = "named", "listed beside the one that is named", "missed"
_TRIES = 12


class Subject(NamedTuple):
    name: str
    ir: str
    assembly: str
    entry: str
    arguments: Callable[[], list]
    sizes: dict


class Planted(NamedTuple):
    kind: str
    line: int
    text: str
    outcome: str
    said: object


def try_a_fault(subject, random, folder):
    """None if none of a few faults needs the search."""
    right = _results(subject, subject.assembly)
    for _ in range(_TRIES):
        kind, line, text = plant(subject.assembly, random)
        if _results(subject, text) not in (None, right):
            row = last_stage(subject, text, folder)
            if row.verdict is Verdict.WRONG:
                return Planted(kind, line, text, outcome_of(row.instruction, line), row.instruction)
    return None


def last_stage(subject, assembly, folder):
    files = {Path(folder, "kernel.ll"): subject.ir, Path(folder, "kernel.s"): assembly}
    for path, text in files.items():
        path.write_text(text)
    settings = Settings(**subject.sizes, threads=1)
    _, (history,) = bisect_paths([*map(str, files)], None, subject.entry, lambda _: subject.arguments(), 0, settings)
    return history.rows[-1]


def outcome_of(instruction, line):
    if instruction is None:
        return MISSED
    if instruction.line == line:
        return NAMED
    return LISTED if line in dict(instruction.feeding + instruction.onward) else MISSED


def _results(subject, assembly):
    """None if it does not assemble, cannot be run, or has a finding."""
    arguments = subject.arguments()
    try:
        simgpu.parse(assembly, entry=subject.entry).launch(*arguments, **subject.sizes, threads=1)
    except simgpu.Error:
        return None
    return [each.tobytes() for each in arguments if hasattr(each, "tobytes")]
