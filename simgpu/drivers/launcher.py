"""The one way in which a driver launches a kernel, and tells the run what else it has found."""

import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from simgpu.drivers import records, snapshots
from simgpu.drivers.options import Options
from simgpu.drivers.records import Failure
from simgpu.drivers.wording import failure_lines, finding_lines, finding_record, kernel_name, launch_name
from simgpu.errors import Finding, InputError, InternalError, owning_bugs
from simgpu.frontends.protocol import Frontend
from simgpu.runtime.executable import Executable, Outcome, Settings
from simgpu.runtime.replay import Replay
from simgpu.runtime.suppression import rules_in
from simgpu.terminal import plain


@dataclass(frozen=True)
class Loaded:
    """A kernel that the program has handed to a driver."""

    executable: Executable[Frontend]
    image: bytes  # the code object or the LLVM IR that it was read from
    name: str  # as the program's source spells it
    configuration: str = ""  # what tells it from others of that name


class Launcher:
    """Serves one process of the program: this one, unless `process` gives the id of another."""

    def __init__(
        self, options: Options, process: int | None = None, caller: Callable[[], str | None] = lambda: None
    ) -> None:
        """`caller` gives the place in the program that is calling the driver, if the driver can tell."""
        self.options = options
        self._process = process
        self._caller = caller
        self._rules = rules_in(options.suppress, "--suppress")
        self._numbers = count(1)
        self._said: set[Hashable] = set()

    @property
    def process(self) -> int:
        return self._process or os.getpid()

    def launch(self, kernel: Loaded, arguments: Sequence[Any], settings: Settings) -> Outcome:
        """Runs a kernel with the run's options, and prints and records what comes of it.

        The driver passes on to the program what the kernel printed, its findings, and any `InputError` or
        `InternalError` that this raises.
        """
        options, number, start = self.options, next(self._numbers), time.perf_counter()
        gaps = snapshots.Gaps() if options.traces else None
        settings = replace(
            settings,
            check=options.check,
            threads=options.threads,
            suppress=self._rules,
            replayable=bool(gaps),
            watches_clean_launches=bool(settings.observers),
            observers=[*settings.observers, *filter(None, [gaps])],
        )
        self._record("started", launch=number, kernel=kernel.name)
        try:
            with owning_bugs():
                outcome = kernel.executable.execute(arguments, settings)
                self._record_doubts(kernel, outcome)
                if outcome.findings:
                    self._fail(self._failure(kernel, number, outcome, gaps))
        except (InputError, InternalError) as error:
            self._fail(Failure(self.process, number, kernel.name, kernel.configuration, error=str(error)))
            raise
        finally:
            self._record("ended", launch=number, kernel=kernel.name, seconds=time.perf_counter() - start)
        return outcome

    def report(self, finding: Finding, function: str = "") -> bool:
        """A fault of the program that lies in no launch, but in a call of that function. False if a rule waives it."""
        if any(rule.waives(finding, function) for rule in self._rules):
            self._record("suppressed", kernel=function, finding=finding_record(finding, None))
            return False
        self._fail(Failure(self.process, findings=[finding_record(finding, None)]))
        return True

    def refuse(self, error: InputError | InternalError) -> None:
        """Something other than a launch that simgpu could not carry out."""
        self._fail(Failure(self.process, error=str(error)))

    def remark(self, text: str) -> None:
        """A sentence for the summary, which fails nothing."""
        if self._is_new(text):
            self._record("remark", text=text)

    def _failure(self, kernel: Loaded, number: int, outcome: Outcome, gaps: snapshots.Gaps | None) -> Failure:
        failure = Failure(self.process, number, kernel.name, kernel.configuration, list(outcome.launch.geometry.grid))
        failure.findings = [finding_record(finding, kernel.executable.source) for finding in outcome.findings]
        if self.options.traces and outcome.replay and gaps:
            try:
                replay = replace(outcome.replay, findings=outcome.findings, name=kernel.name)  # in the driver's words
                self._keep(failure, kernel, replay, gaps, self.options.traces)
            except (OSError, InputError) as error:  # the findings matter more
                self.remark(f"A launch of {kernel.name} could not be kept: {error}")
        return failure

    def _keep(self, failure: Failure, kernel: Loaded, replay: Replay, gaps: snapshots.Gaps, traces: str) -> None:
        os.makedirs(traces, exist_ok=True)
        name, options = re.sub(r"\W+", "_", kernel.name)[:80], self.options
        folder = Path(traces, f"{name}-{failure.launch}")
        for other in count(2):  # other processes, and earlier runs, number their launches too
            with suppress(FileExistsError):
                folder.mkdir()
                break
            folder = Path(traces, f"{name}-{failure.launch}-{other}")
        command = ["simgpu", "replay", str(folder)]
        replay.record(folder / "launch.trace", command=command)
        failure.trace = str(folder / "launch.trace")
        context = {"target": options.target, "check": options.check, "suppress": options.suppress}
        snapshots.keep(folder, kernel.image, replay, gaps, title=launch_name(failure), **context)
        failure.replay = shlex.join(command)

    def _fail(self, failure: Failure) -> None:
        failure.caller = self._caller()
        if self._process is None:
            failure.test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0] or None
        records.append(self.options.folder, "failure", **asdict(failure))
        _print(failure_lines(failure))

    def _record_doubts(self, kernel: Loaded, outcome: Outcome) -> None:
        code = kernel.executable.source
        for each in outcome.suppressed:
            self._record("suppressed", kernel=kernel.name, finding=finding_record(each, code))
        for each in outcome.notes:
            if self._is_new((kernel.name, kernel.configuration, each.kind, each.line)):
                note = finding_record(each, code)
                self._record("note", kernel=kernel.name, finding=note)
                _print(finding_lines(note, kernel_name(kernel.name, kernel.configuration), note=True))
        for _, operation, level in outcome.fidelity:
            if self._is_new((level, operation)):
                self._record("inexact", level=level, operation=operation)

    def _is_new(self, key: Hashable) -> bool:
        is_new = key not in self._said
        self._said.add(key)
        return is_new

    def _record(self, event: str, **fields: Any) -> None:
        records.append(self.options.folder, event, process=self.process, **fields)


def _print(lines: list[str]) -> None:
    print(plain("\n".join(lines) + "\n"), end="", file=sys.stderr, flush=True)
