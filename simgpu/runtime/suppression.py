"""Waives the findings and notes that the user knows of. A rule is `KIND`, `KIND:KERNEL` or `KIND:KERNEL:PLACE`."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from simgpu.errors import Finding, InputError
from simgpu.frontends.names import symbols_called
from simgpu.frontends.protocol import Frontend
from simgpu.positions import Position

# A deadlock is not among these, because the kernel does not run to its end.
KINDS = (
    "out-of-bounds", "race", "uninitialized", "poison", "divergent-barrier", "inactive-lanes", "unreplicated-operand",
    "missing-wait", "hazard", "assertion", "unwritten", "unfilled", "inline-assembly", "use-after-free",
    "invalid-free", "invalid-call", "element-type", "aliasing",
)  # fmt: skip

_COLON = re.compile(r"(?<!:):(?!:)")  # a kernel's name may hold `::`
_PLACE = re.compile(r"(?:(?P<file>.+):)?(?:(?P<first>\d{1,9})(?:-(?P<last>\d{1,9}))?|\*)")


class Rule(NamedTuple):
    """In each name, `*` stands for any text."""

    kind: str
    kernel: str = "*"
    file: str = "*"
    lines: range | None = None

    def waives(self, finding: Finding, name: str, file: str | None = None) -> bool:
        """`name` is the kernel's or, for a fault of the host's code, that of the runtime's function."""
        places = [Position(file or "", finding.line)]
        places += finding.frames if self.file != "*" else ()  # a bare line is one of the kernel's own file
        return (
            finding.kind in KINDS
            and _matches(self.kind, finding.kind)
            and (_matches(self.kernel, name) or bool(symbols_called(self.kernel, [name])))
            and any(map(self._covers, places))
        )

    def _covers(self, place: Position) -> bool:
        is_file = _matches(self.file, place.path) or _matches(f"*/{self.file}", place.path)
        return is_file and (self.lines is None or place.line in self.lines)


def rule_of(text: str) -> Rule:
    kind, kernel, place = [*(part.strip() or "*" for part in _COLON.split(text, maxsplit=2)), "*", "*"][:3]
    if not text.strip() or not any(_matches(kind, known) for known in KINDS):
        raise InputError(f"{text!r:.80} does not start with a kind that can be suppressed: {', '.join(KINDS)}")
    found = _PLACE.fullmatch(place)
    if found is None:
        raise InputError(f"the place in {text!r:.80} must be LINE, FIRST-LAST or FILE:LINE")
    lines = range(int(found["first"]), int(found["last"] or found["first"]) + 1) if found["first"] else None
    return Rule(kind, kernel.removeprefix("@"), found["file"] or "*", lines)


def rules_of(given: Any) -> list[Rule]:
    texts: list[Any] = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [None]
    if not all(isinstance(text, str) for text in texts):
        raise InputError(f"suppress takes a list of rules, such as ['race:my_kernel:15'], not {given!r:.60}")
    return list(map(rule_of, texts))


def rules_in(text: str, file: str) -> list[Rule]:
    """One to a line. `#` starts a comment."""
    rules = []
    for number, line in enumerate(text.split("\n"), 1):
        if written := line.partition("#")[0].strip():
            try:
                rules.append(rule_of(written))
            except InputError as error:
                raise InputError(error.cause, number, file) from None
    return rules


def waived(findings: Sequence[Finding], rules: Sequence[Rule], kernel: Frontend) -> list[Finding]:
    return [
        finding for finding in findings if any(rule.waives(finding, kernel.name, kernel.source.name) for rule in rules)
    ]


def _matches(pattern: str, name: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))
