"""Notes the hazards of the code that ran. They were found before it did, so they cost nothing as it runs."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from simgpu.engine.launch import Launch
from simgpu.errors import Finding

_MAX_NOTES = 8  # beyond that, one note stands for all the lines that break a rule
_MAX_LINES = 5  # that such a note lists


def note_hazards(launch: Launch) -> None:
    by_line = {each.note.line: each for each in reversed(launch.program.hazards) if each.path <= launch.visited}
    alike: dict[Hashable, list[Finding]] = defaultdict(list)
    for line, hazard in sorted(by_line.items()):
        alike[hazard.rule if len(by_line) > _MAX_NOTES else line].append(hazard.note)
    for first, *others in alike.values():
        lines = ", ".join(str(each.line) for each in others[:_MAX_LINES]) + ", ..." * (len(others) > _MAX_LINES)
        more = f". The same rule is broken at line{'s' * (len(others) > 1)} {lines}" if others else ""
        launch.notes.add(replace(first, count=1 + len(others), advice=first.advice + more))
