"""What a whole run came to, from the records of all its processes."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from simgpu.drivers.options import Options
from simgpu.drivers.records import Failure
from simgpu.drivers.wording import heading

_LISTED = 20  # lines of each list; the JSON has them all


class Summary:
    def __init__(self, options: Options, records: Iterable[dict[str, Any]]) -> None:
        self.options = options
        self.launches = Counter[str]()  # by kernel
        self.seconds: dict[str, float] = defaultdict(float)
        self.unfinished: dict[tuple[int, int], str] = {}  # kernels, by process and launch
        self.each_launch: dict[tuple[int, int], tuple[str, float]] = {}  # the kernel and its seconds, likewise
        self.failures: list[Failure] = []
        self.notes: dict[tuple[str, str, str], dict[str, Any]] = {}  # by kernel, place and kind
        self.suppressed = Counter[tuple[str, str, str]]()  # likewise
        self.inexact: dict[str, set[str]] = defaultdict(set)  # operations, by level
        self.remarks: dict[str, None] = {}
        self.has_misfit = False  # a process has imported a release that its driver does not fit
        for record in records:
            self._add(record.pop("event"), record)

    def _add(self, event: str, record: dict[str, Any]) -> None:
        match event:
            case "started":
                self.launches[record["kernel"]] += 1
                self.unfinished[record["process"], record["launch"]] = record["kernel"]
                self.each_launch[record["process"], record["launch"]] = record["kernel"], 0
            case "ended":
                self.seconds[record["kernel"]] += record["seconds"]
                self.unfinished.pop((record["process"], record["launch"]), None)
                self.each_launch[record["process"], record["launch"]] = record["kernel"], record["seconds"]
            case "failure":
                self.failures.append(Failure(**record))
            case "note":
                self.notes.setdefault(_identity(record["kernel"], record["finding"]), record["finding"])
            case "suppressed":
                self.suppressed[_identity(record["kernel"], record["finding"])] += 1
            case "inexact":
                self.inexact[record["level"]].add(record["operation"])
            case "remark" | "misfit":
                self.remarks[record["text"]] = None
                self.has_misfit |= event == "misfit"

    @property
    def verdict(self) -> str:
        if any(failure.findings for failure in self.failures):
            return "wrong"
        return "not run" if self.failures or (self.has_misfit and not self.launches) else "right"

    def totals(self) -> str:
        launches = _counted(self.launches.total(), "launch", "launches")
        kernels, seconds = _counted(len(self.launches), "kernel", "kernels"), sum(self.seconds.values())
        return f"{launches} of {kernels} on {self.options.target}, simulated in {seconds:.1f} s"

    def caveats(self) -> list[str]:
        lines = [f"fidelity: {level}: {', '.join(sorted(names))}" for level, names in sorted(self.inexact.items())]
        lines += self.remarks
        return lines + _shortened(
            f"suppressed: {kind} at {place} in {kernel}, {_counted(times, 'time', 'times')}"
            for (kernel, place, kind), times in self.suppressed.items()
        )

    def lines(self) -> list[str]:
        lines = [f"simgpu: {self.totals()}", *self.caveats()]
        lines += _shortened(f"{heading(note, note=True)} [{kernel}]" for (kernel, *_), note in self.notes.items())
        lines += _shortened(
            f"Launch {launch} of {kernel} was still running when process {process} ended."
            for (process, launch), kernel in self.unfinished.items()
        )
        return [*lines, *_shortened(self._faults()), self.conclusion()]

    def _faults(self) -> list[str]:
        """The first of each kind at each place speaks for the others."""
        alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for failure in self.failures:
            kernel = f" [{failure.kernel}]" * bool(failure.kernel)
            for finding in failure.findings:
                alike[_identity(failure.kernel or "", finding)].append(heading(finding) + kernel)
            if failure.error:
                alike[kernel, failure.error].append(f"error: {failure.error}{kernel}")
        return [first + f", {len(others) + 1} times" * bool(others) for first, *others in alike.values()]

    def conclusion(self) -> str:
        findings = sum(len(failure.findings) for failure in self.failures)
        errors = sum(bool(failure.error) for failure in self.failures)
        if findings:
            kept = f" The failing launches are kept in {self.options.traces}."
            has_kept = any(failure.trace for failure in self.failures)
            return f"The program is wrong: {_counted(findings, 'finding', 'findings')}.{kept * has_kept}"
        if errors:
            return f"simgpu could not carry out {_counted(errors, 'call', 'calls')} of the program."
        if not self.launches:
            return "No kernel was launched, so nothing was checked."
        checks = "No faults found" if self.options.check else "Only bounds were checked"
        checks += " in the launches that ended" * bool(self.unfinished)
        return checks + f", apart from {self.suppressed.total()} suppressed" * bool(self.suppressed) + "."

    def as_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "target": self.options.target,
            "checked": self.options.check,
            "launches": self.launches.total(),
            "kernels": [
                {"name": name, "launches": launches, "seconds": self.seconds[name]}
                for name, launches in self.launches.items()
            ],
            "failures": list(map(asdict, self.failures)),
            "unfinished": [
                {"process": process, "launch": launch, "kernel": kernel}
                for (process, launch), kernel in self.unfinished.items()
            ],
            "notes": [{"kernel": kernel, **note} for (kernel, *_), note in self.notes.items()],
            "suppressed": [
                {"kernel": kernel, "place": place, "kind": kind, "launches": launches}
                for (kernel, place, kind), launches in self.suppressed.items()
            ],
            "fidelity": {level: sorted(names) for level, names in self.inexact.items()},
            "remarks": list(self.remarks),
        }


def _identity(kernel: str, finding: dict[str, Any]) -> tuple[str, str, str]:
    return kernel, finding["place"] or finding["message"], finding["kind"]


def _counted(count: int, one: str, several: str) -> str:
    return f"{count:,} {one if count == 1 else several}"


def _shortened(lines: Iterable[str]) -> list[str]:
    whole = list(lines)
    return whole[:_LISTED] + [f"... and {len(whole) - _LISTED:,} more like these"] * (len(whole) > _LISTED)
