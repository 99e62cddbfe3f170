"""Names the first pass of a log after which a kernel is wrong."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from simgpu.errors import InputError
from simgpu.frontends.mlir.logs import Log, Version
from simgpu.frontends.protocol import Parameter
from simgpu.frontends.source import Source
from simgpu.ir.dumps import split_dumps
from simgpu.machine.targets import Target, find_target
from simgpu.program.inputs import Scalar
from simgpu.runtime.arguments import bind
from simgpu.runtime.executable import Executable, Settings
from simgpu.verify import reference
from simgpu.verify.baseline import baseline_trials
from simgpu.verify.constants import source_like, source_with_constants
from simgpu.verify.encodings import is_encoded, plain_trials
from simgpu.verify.history import conclude, describe
from simgpu.verify.judge import judge, not_run
from simgpu.verify.on_tensors import as_evaluated_by, judge_on_tensors
from simgpu.verify.report import History, Row, Verdict
from simgpu.verify.trials import Trial, given_trial, seeded_trials
from simgpu.verify.workers import run_each

Arguments = Callable[[Sequence[Parameter]], list[Any]]

_BEFORE_THE_INTERFACE = re.compile(r"!stream\.binding|%\w+: !\w+\.dispatch\.tensor<")
_PAST_TENSORS = re.compile(r"\bstream\.(?:tensor|async|cmd)\.|hal\.command_buffer")
_ON_TENSORS = re.compile(r"\btensor\.(?:empty|parallel_insert_slice)|alloc_tensor")
_SCATTERS_TO_TENSOR = re.compile(r"= iree_linalg_ext\.scatter ")
_UNDISTRIBUTED = re.compile(r"scf\.forall")


@dataclass
class Bisection:
    log: Log
    target: Target
    arguments: Arguments | None = None  # the user's own, in place of seeded ones
    seed: int = 0
    settings: Settings = Settings()  # noqa: RUF009

    def histories(self, entry: str | None = None) -> list[History]:
        kernels = self.log.kernels(entry)
        if not kernels:
            raise InputError("no dump holds a function")
        if self.arguments and len(kernels) > 1:
            raise InputError(f"--arg is for one kernel: choose an entry among {', '.join(kernels)}")
        programs = [] if entry or self.arguments or not self.log.dispatches else self._programs()
        return [*programs, *map(self._kernel, kernels)]

    def _kernel(self, name: str) -> History:
        stages, history = _stages(self.log.versions(name)), History(name)
        distinct = list({version.key: version for version, _ in reversed(stages)}.values())
        distinct.sort(key=lambda version: version.dump.number)
        early = [
            version
            for version in distinct
            if _BEFORE_THE_INTERFACE.search(version.function.text) or is_encoded(version)
        ]
        launched = [version for version in distinct if version not in early]
        if not launched:
            early, launched = [], early
        rows: dict[object, Row] = {}
        try:
            trials, source = self._trials(history, launched)
        except InputError as error:
            history.error = str(InputError(error.cause, error.line))
            return history
        packing = None
        if source and not self.arguments and any(map(is_encoded, early)):
            with suppress(InputError):  # then the stages with encodings are reported as not run
                packing, trials = plain_trials(self.log, name, source, reference.Tolerance(self.target), self.seed)
                source = packing.plain
        for version in early:
            try:
                trials, rows[version.key] = self._before_interface(history, version, trials, source, rows)
            except InputError as error:
                rows[version.key] = not_run(error)
        trials = list(map(packing, trials)) if packing else trials
        describe(history, trials)

        def run(version: Version, settings: Settings) -> Row:
            try:
                return judge(Executable(self.log.kernel(version, self.target)), trials, settings)
            except InputError as error:
                return not_run(error)

        rows |= zip([version.key for version in launched], run_each(run, launched, self.settings), strict=True)
        _excuse_passing_races(launched, rows)
        _conclude(history, stages, rows)
        if first := next((at for at, row in enumerate(history.rows) if row.verdict is not Verdict.NOT_RUN), 0):
            trusted = history.rows[first].name
            history.caveats.append(f"Nothing before {trusted} could be run: the passes up to it are not judged.")
        last, last_pass = stages[-1]
        if history.first_bad is None and name in self.log.dispatches and last.function.kind != "llvm.func":
            history.caveats.append(f"Its dumps stop short of ROCDL: the verdict covers no pass after {last_pass}.")
        return history

    def _trials(self, history: History, versions: list[Version]) -> tuple[list[Trial], reference.Source | None]:
        """From the earliest stage that the NumPy reference can evaluate or, before that, that runs."""
        tolerance, refusal = reference.Tolerance(self.target), None
        for version in versions:
            after = f"{version.dump} (stage {version.dump.number})"
            try:
                executable = Executable(self.log.kernel(version, self.target))
            except InputError as error:
                refusal = refusal or error
                continue
            given = self.arguments(executable.parameters) if self.arguments else None
            if given is not None:
                bind(executable.parameters, given)  # a wrong --arg is no reason to try a later stage
            try:
                source = _source(executable, given)
                history.reference = f"its source {after}, evaluated with NumPy"
                if given is None:
                    return seeded_trials(source, tolerance, self.seed), source
                return [given_trial(source, tolerance, given)], source
            except InputError as error:
                no_source = InputError(error.cause, error.line)
            try:
                trials = baseline_trials(executable, given, self.seed, self.settings)
                history.reference = f"its earliest stage that runs, {after}"
                history.inputs.append(f"NumPy cannot evaluate it ({no_source}), so the bounds are estimates")
                return trials, None
            except InputError as error:
                refusal = refusal or error
        assert refusal
        history.reference = ""
        raise refusal

    def _before_interface(
        self,
        history: History,
        version: Version,
        trials: list[Trial],
        owner: reference.Source | None,
        rows: dict[object, Row],
    ) -> tuple[list[Trial], Row]:
        """Until IREE fixes a dispatch's bindings, its arguments change. The first such form becomes the reference."""
        module, function = self.log.read(version)
        if owner is None:
            raise InputError("it has no bindings yet, and NumPy cannot evaluate it", function.line)
        if is_encoded(version) and not any(slot.encoding for slot in owner.slots):
            raise InputError("its encodings have no layouts yet", function.line)
        source, tolerance = source_like(owner, function, module), reference.Tolerance(self.target)
        if all(row.verdict is Verdict.NOT_RUN for row in rows.values()):
            trials = [as_evaluated_by(source, trial, owner, tolerance) for trial in trials]
            history.reference = f"its source {version.dump} (stage {version.dump.number}), evaluated with NumPy"
        return trials, judge_on_tensors(source, trials[:1], owner, tolerance)

    def _programs(self) -> Iterator[History]:
        """The public functions that the dispatches were cut from, for as long as they compute on tensors."""
        for name in self.log.functions:
            first = next(member for member in self.log.members[name] if member.is_function)
            header = first.text.partition("\n")[0]
            if name not in self.log.dispatches and "private" not in header and "tensor<" in first.text:
                yield self._program(name)

    def _program(self, name: str) -> History:
        stages = [each for each in _stages(self.log.versions(name)) if "tensor<" in each[0].function.text]
        stages = [each for each in stages if not _PAST_TENSORS.search(each[0].function.text)]
        history, rows = History(name, is_kernel=False), dict[object, Row]()
        owner, trials, tolerance = None, [], reference.Tolerance(self.target)
        for version, _ in stages:
            if version.key not in rows:
                try:
                    module, function = self.log.read(version)
                    source = reference.Source(function, module, size=owner.size if owner else 0)
                    if owner is None:
                        trials, owner = seeded_trials(source, tolerance, self.seed), source
                        history.reference = (
                            f"its source {version.dump} (stage {version.dump.number}), evaluated with NumPy"
                        )
                    rows[version.key] = judge_on_tensors(source, trials[:1], owner, tolerance)
                except InputError as error:
                    rows[version.key] = not_run(error)
        describe(history, trials[:1])
        _conclude(history, stages, rows)
        history.caveats.append("Later passes make host code of it, which is not judged: only its dispatches are.")
        return history


def bisect(source: Source, target: str | None, entry: str | None, **options: Any) -> tuple[str, list[History]]:
    """The target, and each kernel's history."""
    with source.named_in_errors():
        dumps = split_dumps(source.text)
        if not dumps[0].pass_name:
            raise InputError("it has no `IR Dump` headers: make a log with --mlir-print-ir-after-all 2> LOG")
        log = Log(source, dumps)
        chip = find_target(target) if target else log.target
        return chip.name, Bisection(log, chip, **options).histories(entry)


def _source(executable: Executable, given: Sequence[Any] | None) -> reference.Source:
    function, module = executable.frontend.entry, executable.frontend.module
    if function.body.arguments or not any(op.name.startswith("hal.interface.") for op in function.body.ops):
        return reference.Source(function, module)
    constants = [at for at, parameter in enumerate(executable.parameters) if not parameter.is_buffer]
    if given is None:
        return source_with_constants(function, module, len(constants))
    bound = bind(executable.parameters, given)
    words = [int(each.values.flat[0]) for each in bound if isinstance(each, Scalar)]
    return reference.Source(function, module, words)


def _stages(versions: list[Version]) -> list[tuple[Version, str]]:
    """Each with the pass that left it. A dump from before a pass shows what the one before it did."""
    if any(not version.dump.before for version in versions):
        kept = [version for at, version in enumerate(versions) if not version.dump.before or at == 0]
        return [(version, "the input" if version.dump.before else version.dump.pass_name) for version in kept]
    return list(zip(versions, ["the input", *(version.dump.pass_name for version in versions)]))


def _excuse_passing_races(versions: list[Version], rows: dict[object, Row]) -> None:
    """Bufferizing leaves copies of buffers onto themselves, and barriers may be placed only afterwards.

    So a race before threads are handed out is a fault only if it changes results, or is still there once they are.
    """
    is_gone = False
    for version in reversed(versions):
        row = rows[version.key]
        races = [finding.kind == "race" for finding in row.findings]
        if any(races) and _UNDISTRIBUTED.search(version.function.text):
            if is_gone and _SCATTERS_TO_TENSOR.search(version.function.text):
                cause = "the tiles of a scatter overlap, so it means nothing until it is bufferized in place"
                rows[version.key] = not_run(InputError(cause, version.function.dump.line))
            elif is_gone and all(races) and row.digest:
                rows[version.key] = replace(row, verdict=Verdict.RIGHT)
        elif row.verdict is not Verdict.NOT_RUN:
            is_gone = not any(races)


def _conclude(history: History, stages: list[tuple[Version, str]], rows: dict[object, Row]) -> None:
    keys = [None, *(version.key for version, _ in stages)]
    named = [
        replace(
            rows[version.key],
            name=name,
            number=version.dump.number,
            line=version.dump.line,
            unchanged=version.key == key,
        )
        for (version, name), key in zip(stages, keys)
    ]
    conclude(history, named, lambda at: stages[at][0].text)
    if history.first_bad is not None and history.last_right is not None:
        races = any(finding.kind == "race" for finding in history.rows[history.first_bad].findings)
        if races and _ON_TENSORS.search(stages[history.last_right][0].function.text):
            history.caveats.append("Races on tensors are not looked for, so an earlier pass may have lost the barrier.")
