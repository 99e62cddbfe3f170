"""What `simgpu run` says, as text and as JSON."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simgpu.cli.console import say
from simgpu.cli.diagnostics import finding_json, print_finding
from simgpu.cli.outputs import Expectation
from simgpu.fidelity import Level
from simgpu.frontends.names import demangled
from simgpu.frontends.protocol import Parameter
from simgpu.numerics.dtypes import FLOAT_NAMES, Array
from simgpu.program.types import FloatType, element_of
from simgpu.runtime.executable import Executable, Outcome
from simgpu.verify.backend import Judgement, Origin
from simgpu.verify.compare import Difference

_CHUNK = 1 << 22  # elements summarised at a time
_LINES_LISTED = 6


@dataclass
class RunReport:
    executable: Executable
    outcome: Outcome
    outputs: dict[str, Array]
    expectations: list[Expectation]
    checked: bool
    made_up: bool = False  # the arguments are not the user's
    patterns: dict[str, list[str]] = field(default_factory=dict)  # of the differences, by output
    judgement: Judgement | None = None
    trace: dict[str, Any] | None = None

    @property
    def right(self) -> bool:
        allowed = self.judgement is not None and self.judgement.origin is Origin.ALLOWED
        return not self.outcome.findings and (allowed or not any(each.comparison.count for each in self.expectations))

    def print(self) -> None:
        executable, launch = self.executable, self.outcome.launch
        geometry = launch.geometry
        share = f"{len(launch.workgroups)} of " * (len(launch.workgroups) != geometry.workgroups)
        threads = f" of {_plural(geometry.threads, 'thread')}, wave{geometry.wave}"
        say(
            f"{demangled(executable.name)} on {executable.target}: {share}{_plural(geometry.workgroups, 'workgroup')}"
            + (threads if geometry.wave > 1 else ", not yet divided among threads")
        )
        if printed := str(launch.printed):
            say(printed.removesuffix("\n"))
        for each in self.outcome.suppressed:
            place = f"line {each.line}" + f" ({each.source})" * bool(each.source)
            say(f"suppressed: {each.kind} at {place}, {_plural(each.count, 'time')}", color="yellow")
        for note in self.outcome.notes:
            print_finding(note, executable.source, note=True)
        for finding in self.outcome.findings:
            print_finding(finding, executable.source)
        if self.outcome.findings:
            say(f"The kernel is wrong: {_plural(len(self.outcome.findings), 'finding')}.", color="red")
            if self.made_up and any(map(_holds_integers, executable.parameters)):
                say(
                    "Its integer inputs were made up, from -8 to 7. If they are indices or sizes, give them with --arg."
                )
            return
        for name, values in self.outputs.items():
            figures = "  ".join(f"{key} {value:.6g}" for key, value in self._summary(values).items())
            say(f"{name}: {'x'.join(map(str, (*values.shape, _type_name(values))))}  {figures}".rstrip())
        noted = {each.message for each in self.outcome.notes + self.outcome.suppressed}
        for gap in map(str, self.outcome.unwritten):  # of arrays that the kernel reads too
            if gap not in noted:
                say(gap, color="yellow")
        if launch.clamped:
            say(f"Buffer descriptors dropped {launch.clamped} access{'es' * (launch.clamped > 1)}, which is legal.")
        self._print_fidelity()
        for expectation in self.expectations:
            _print_expectation(expectation)
            for line in self.patterns.get(expectation.name, ()):
                say(f"  {line}")
        if self.judgement:
            say(self.judgement.text)
        if self.right:
            checks = "No faults found" if self.checked else "Only bounds were checked"
            if self.outcome.suppressed:
                checks += f", apart from {len(self.outcome.suppressed)} suppressed"
            say(f"{checks}. That covers {self.executable.frontend.coverage}.", color="green")

    def as_json(self) -> dict[str, Any]:
        launch = self.outcome.launch
        geometry = launch.geometry
        return {
            "verdict": "right" if self.right else "wrong",
            "entry": self.executable.name,
            "target": self.executable.target.name,
            "grid": geometry.grid,
            "block": geometry.block,
            "wave": geometry.wave,
            "workgroups": len(launch.workgroups),
            "checked": self.checked,
            "findings": [finding_json(finding) for finding in self.outcome.findings],
            "notes": [finding_json(note) for note in self.outcome.notes],
            "suppressed": [finding_json(finding) for finding in self.outcome.suppressed],
            "printed": str(launch.printed),
            "clamped": launch.clamped,
            "unwritten": [gap._asdict() for gap in self.outcome.unwritten],
            "fidelity": [record._asdict() for record in self.outcome.fidelity],
            "outputs": [
                {"name": name, "shape": values.shape, "type": _type_name(values), **self._summary(values)}
                for name, values in self.outputs.items()
            ],
            "expectations": [
                _expectation_json(each) | {"pattern": self.patterns.get(each.name, [])} for each in self.expectations
            ],
            "trace": self.trace,
            "backend": self.judgement and self.judgement._asdict(),
        }

    def _summary(self, values: Array) -> dict[str, float]:
        """Left out when only some workgroups ran: most of a huge output is then best not touched."""
        launch = self.outcome.launch
        return _figures(values) if len(launch.workgroups) == launch.geometry.workgroups else {}

    def _print_fidelity(self) -> None:
        lines: dict[tuple[Level, str], list[int]] = defaultdict(list)
        for line, operation, level in self.outcome.fidelity:
            lines[level, operation].append(line)
        if not lines:
            say("fidelity: exact")
        for (level, operation), found in sorted(lines.items()):
            more = f" and {len(found) - _LINES_LISTED} more" * (len(found) > _LINES_LISTED)
            listed = ", ".join(map(str, found[:_LINES_LISTED]))
            say(f"fidelity: {level}: {operation} at line{'s' * (len(found) > 1)} {listed}{more}")


def _figures(values: Array) -> dict[str, float]:
    """The range and mean of the finite elements, and how many others there are."""
    least, most, total, finite, nans = math.inf, -math.inf, 0.0, 0, 0
    flat = values.reshape(-1)
    with np.errstate(all="ignore"):
        for start in range(0, flat.size, _CHUNK):
            part = flat[start : start + _CHUNK].astype(np.float64)
            nans += int(np.isnan(part).sum())
            part = part[np.isfinite(part)]
            least, most = min(least, part.min(initial=math.inf)), max(most, part.max(initial=-math.inf))
            total, finite = total + (part / flat.size).sum(), finite + part.size
    figures = {"min": least, "max": most, "mean": total * (flat.size / finite)} if finite else {}
    counts = {"nan": nans, "inf": flat.size - finite - nans}
    return figures | {name: count for name, count in counts.items() if count}


def _print_expectation(expectation: Expectation) -> None:
    name, path, got, _, comparison = expectation
    which = " that these workgroups wrote" * (comparison.compared < got.size)
    if comparison.worst is None:
        say(f"{name} matches {path} in all {_plural(comparison.compared, 'element')}{which}")
        return
    box = ", ".join(f"{start}:{end}" for start, end in comparison.box)
    heading = f"{name} differs from {path} in {comparison.count} of {comparison.compared} elements{which}"
    say(f"{heading}, within {name}[{box}]", color="red")
    for difference in comparison.first:
        say(f"  {_described(name, difference, got)}")
    if comparison.count > 1:
        say(f"  worst: {_described(name, comparison.worst, got)}")


def _described(name: str, difference: Difference, got: Array) -> str:
    index, actual, expected, ulps = difference.index, difference.got, difference.expected, difference.ulps
    if got.dtype not in FLOAT_NAMES:
        return f"{name}{list(index)} is {actual}, not {expected}"
    digits = 17 if got.itemsize == 8 else 9
    apart = "" if ulps is None else f" ({_plural(ulps, 'ULP')})"
    return f"{name}{list(index)} is {actual:.{digits}g}, not {expected:.{digits}g}{apart}"


def _expectation_json(expectation: Expectation) -> dict[str, Any]:
    def record(difference: Difference) -> dict[str, Any]:
        numbers = {"got": difference.got, "expected": difference.expected}
        finite = {key: value if math.isfinite(value) else str(value) for key, value in numbers.items()}
        return {"index": difference.index, **finite, "ulps": difference.ulps}

    comparison = expectation.comparison
    return {
        "name": expectation.name,
        "file": expectation.path,
        "elements": comparison.compared,
        "wrong": comparison.count,
        "first": [record(difference) for difference in comparison.first],
        "worst": comparison.worst and record(comparison.worst),
    }


def _holds_integers(parameter: Parameter) -> bool:
    return parameter.type is not None and not isinstance(element_of(element_of(parameter.type)), FloatType)


def _type_name(values: Array) -> str:
    return FLOAT_NAMES.get(values.dtype) or ("i1" if values.dtype == bool else f"i{8 * values.itemsize}")


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
