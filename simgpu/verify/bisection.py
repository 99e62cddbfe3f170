"""Names the first pass of a log after which a kernel is wrong."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from simgpu.errors import InputError
from simgpu.frontends.mlir.logs import Log, Version
from simgpu.frontends.mlir.symbols import name_of
from simgpu.frontends.protocol import Parameter
from simgpu.frontends.source import Source
from simgpu.ir.dumps import split_dumps
from simgpu.machine.targets import Target, find_target
from simgpu.program.inputs import Scalar
from simgpu.runtime.arguments import bind
from simgpu.runtime.executable import Executable, Settings
from simgpu.verify import reference
from simgpu.verify.artifacts import LoggedCode
from simgpu.verify.baseline import baseline_trials
from simgpu.verify.compiled import Compiled, Ready, is_machine_code, judge_onwards
from simgpu.verify.constants import source_like, source_with_constants
from simgpu.verify.encodings import is_encoded, plain_trials
from simgpu.verify.history import conclude, describe
from simgpu.verify.judge import confirmed, judge, not_run
from simgpu.verify.liberties import Stage
from simgpu.verify.on_tensors import BY_NUMPY, as_evaluated_by, judge_form, judge_on_tensors
from simgpu.verify.programs import program_histories
from simgpu.verify.report import History, Row, Verdict
from simgpu.verify.sizes import source_of
from simgpu.verify.stages import Left, conclude_stages, devices_of, evaluated, stages_of
from simgpu.verify.trials import Trial, all_trials, given_trial
from simgpu.verify.workers import run_each

Arguments = Callable[[Sequence[Parameter]], list[Any]]
Later = Callable[[str, str], list[Compiled]]  # of a target and a kernel's name

_BEFORE_THE_INTERFACE = re.compile(r"!stream\.binding|%\w+: !\w+\.dispatch\.tensor<")
_SCATTERS_TO_TENSOR = re.compile(r"= iree_linalg_ext\.scatter ")
_UNDISTRIBUTED = re.compile(r"scf\.forall")


class Candidate(NamedTuple):
    """A stage that may serve as the reference."""

    name: str
    as_source: str  # what to call it if NumPy evaluates it
    load: Callable[[], Executable]


@dataclass
class Bisection:
    log: Log
    target: Target
    arguments: Arguments | None = None  # the user's own, in place of seeded ones
    seed: int = 0
    settings: Settings = Settings()  # noqa: RUF009
    later: Later | None = None  # the stages after the log that the user gave
    found: Later | None = None  # or else those that are to be had, other than in the log itself
    _packers: set[str] = field(default_factory=set)  # dispatches whose early passes are judged through what they feed

    @property
    def tolerance(self) -> reference.Tolerance:
        return reference.Tolerance(self.target)

    def histories(self, entry: str | None = None) -> list[History]:
        named = self.log.kernels(entry)
        kernels = [name for name in named if "gpu" in devices_of(self.log, name)]
        if not kernels:
            raise InputError("no dispatch is compiled for an AMD GPU" if named else "no dump holds a function")
        if self.arguments and len(kernels) > 1:
            raise InputError(f"--arg is for one kernel: choose an entry among {', '.join(kernels)}")
        programs = [] if entry or self.arguments else program_histories(self.log, named, self.tolerance, self.seed)
        histories = [*programs, *map(self._kernel, kernels)]
        return [replace(each, gaps=[]) if each.name in self._packers else each for each in histories]

    def _kernel(self, name: str) -> History:
        if len(devices_of(self.log, name)) > 1:
            return History(name, error=f"{name} is compiled for other devices too, whose dumps cannot be told apart")
        stages, history = stages_of(self.log.versions(name)), History(name)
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
                packing, trials = plain_trials(self.log, name, source, self.tolerance, self.seed)
                source = packing.plain
                self._packers |= {name_of(encoder.function) for encoder in packing.encoders.values()}
        for version in early:
            try:
                trials, rows[version.key] = self._before_interface(history, version, trials, source, rows)
            except InputError as error:
                rows[version.key] = not_run(error)
        trials = list(map(packing, trials)) if packing else trials
        describe(history, trials, source)

        def run(version: Version, settings: Settings, twins: dict[str, Row]) -> Row:
            row = self._simulated(version, trials, settings, {} if version is launched[-1] else twins)
            if row.verdict is Verdict.NOT_RUN and source and not source.is_dispatch:
                with suppress(InputError):  # NumPy may evaluate what the simulator cannot launch
                    return judge_form(*self.log.read(version)[::-1], trials, source)
            return row

        last, alone, twins = stages[-1].version, replace(self.settings, progress=None), dict[str, Row]()
        compiled = self._compiled(last)
        onwards = partial(self._judge_compiled, last, trials, compiled, estimated=source is None)
        # What the log itself holds is judged beside its passes. Other stages wait, since they may have to be compiled.
        beside = [onwards] if compiled and not (self.later or self.found) else []
        jobs: list[Callable[[Settings], Any]] = [*(partial(run, version, twins=twins) for version in launched), *beside]
        # Late stages take longest, so they go first: the workers then end together.
        results = list(run_each(lambda job, settings: job(settings), jobs[::-1], self.settings))[::-1]
        judged = confirmed(results[: len(launched)], lambda at: run(launched[at], alone, {}))
        rows |= zip([version.key for version in launched], judged, strict=True)
        last_seen = {version.key: at for at, (version, _) in enumerate(stages)}
        _excuse_passing_races(sorted(launched, key=lambda version: last_seen[version.key]), rows)
        conclude_stages(history, stages, rows)
        if compiled and history.first_bad is None and history.rows[-1].verdict is Verdict.RIGHT:
            conclude(history, results[-1] if beside else onwards(alone), lambda at: "")
        self._state_limits(history, stages)
        return history

    def _simulated(self, version: Version, trials: list[Trial], settings: Settings, twins: dict[str, Row]) -> Row:
        try:
            executable = self._executable(version)
            return judge(executable, trials, settings, self._liberties(version, executable), twins)
        except InputError as error:
            return not_run(error)

    def _state_limits(self, history: History, stages: list[Left]) -> None:
        """What the verdict does not cover, which may be everything."""
        last, last_pass = stages[-1]
        ran = [row for row in history.rows if row.verdict is not Verdict.NOT_RUN]
        if history.first_bad is None:
            if sum(not row.unchanged for row in ran) == 1 and (len(ran) == 1 or len(ran) < len(stages)):
                history.judges_a_pass = False
                history.caveats.append(f"No pass is judged: only the stage after {ran[0].name} runs, as the reference.")
            if history.name in self.log.dispatches and last.function.kind != "llvm.func":
                history.caveats.append(f"Its dumps stop short of ROCDL: the verdict covers no pass after {last_pass}.")
                history.out_of_scope.append("the passes after the log's end")

    def _trials(self, history: History, versions: list[Version]) -> tuple[list[Trial], reference.Source | None]:
        candidates = [
            Candidate(f"{each.dump} (stage {each.dump.number})", evaluated(each), partial(self._executable, each))
            for each in versions
        ]
        return first_trials(history, candidates, self.arguments, self.tolerance, self.seed, self.settings)

    def _executable(self, version: Version) -> Executable:
        return Executable(self.log.kernel(version, self.target))

    def _liberties(self, version: Version, executable: Executable) -> Stage:
        is_rocdl = version.function.kind == "llvm.func" and version.function.name in self.log.dispatches
        return Stage(executable.frontend.entry, is_rocdl)

    def _compiled(self, last: Version) -> list[Compiled]:
        """The LLVM IR and the machine code that follow the log."""
        if self.later is None and last.function.kind != "llvm.func":
            return []
        return (self.later or self.found or self._logged_code)(self.target.name, last.function.name)

    def _judge_compiled(
        self, last: Version, trials: list[Trial], stages: list[Compiled], settings: Settings, *, estimated: bool
    ) -> list[Row]:
        try:
            executable = self._executable(last)
        except InputError:
            return []
        before = Ready(executable, settings, self._liberties(last, executable))
        return list(judge_onwards(before, stages, trials, settings, estimated=estimated))

    @cached_property
    def _logged_code(self) -> LoggedCode:
        return LoggedCode(self.log.source, self.log.dumps)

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
        source = source_like(owner, function, module)
        if all(row.verdict is Verdict.NOT_RUN for row in rows.values()):
            trials = [as_evaluated_by(source, trial, owner) for trial in trials]
            history.reference = evaluated(version)
            return trials, Row(Verdict.RIGHT, fidelity=BY_NUMPY)
        return trials, judge_on_tensors(source, [trial for trial in trials if trial.kind != "random"], owner)


def bisect(source: Source, target: str | None, entry: str | None, **options: Any) -> tuple[str, list[History]]:
    """The target, and each kernel's history."""
    with source.named_in_errors():
        dumps = split_dumps(source.text)
        if not dumps[0].pass_name:
            advice = "make a log with --mlir-print-ir-after-all 2> LOG, or give the kernel's later stages after it"
            raise InputError(f"it has no `IR Dump` headers: {advice}")
        log = Log(source, dumps)
        chip = find_target(target) if target else log.target
        return chip.name, Bisection(log, chip, **options).histories(entry)


def first_trials(
    history: History,
    candidates: Sequence[Candidate],
    arguments: Arguments | None,
    tolerance: reference.Tolerance,
    seed: int,
    settings: Settings,
) -> tuple[list[Trial], reference.Source | None]:
    """From the earliest stage that the NumPy reference can evaluate or, before that, that runs."""
    refusal = None
    for name, as_source, load in candidates:
        try:
            executable = load()
        except InputError as error:
            refusal = refusal or error
            continue
        given = arguments(executable.parameters) if arguments else None
        if given is not None:
            bind(executable.parameters, given)  # a wrong --arg is no reason to try a later stage
        try:
            source = _source(executable, given)
            history.reference = as_source
            if given is None:
                return _without_collisions(all_trials(source, tolerance, seed), source), source
            return [given_trial(source, replace(tolerance, signed_zeros=True), given)], source
        except InputError as error:
            no_source = InputError(error.cause, error.line)
        try:
            if given is None and is_machine_code(executable):
                raise InputError("machine code gives its arguments no types: give every argument with --arg")
            trials = baseline_trials(executable, given, seed, settings)
            history.reference = f"its earliest stage that runs, {name}"
            history.has_source = False
            history.inputs.append(f"NumPy cannot evaluate it ({no_source}), so the bounds are estimates")
            return trials, None
        except InputError as error:
            refusal = refusal or error
    assert refusal
    history.reference = ""
    raise refusal


def _without_collisions(trials: list[Trial], source: reference.Source) -> list[Trial]:
    """Indices that repeat in a scatter that promises otherwise would make a race, for which no pass is to blame."""
    if any(trial.seen.collides for trial in trials if trial.kind != "rare"):
        raise source.function.error("no inputs were found on which the indices of its scatter all differ")
    return [trial for trial in trials if not trial.seen.collides]


def _source(executable: Executable, given: Sequence[Any] | None) -> reference.Source:
    if is_machine_code(executable):
        raise InputError("it is machine code")
    function, module = executable.frontend.entry, executable.frontend.module
    if function.body.arguments or not any(op.name.startswith("hal.interface.") for op in function.body.ops):
        return source_of(function, module, given)
    constants = [at for at, parameter in enumerate(executable.parameters) if not parameter.is_buffer]
    if given is None:
        return source_with_constants(function, module, len(constants))
    bound = bind(executable.parameters, given)
    words = [int(each.values.flat[0]) for each in bound if isinstance(each, Scalar)]
    return reference.Source(function, module, words)


def _excuse_passing_races(versions: list[Version], rows: dict[object, Row]) -> None:
    """Bufferizing leaves copies of buffers onto themselves, and barriers may be placed only afterwards.

    So a race before threads are handed out is a fault only if it changes results, or is still there once they are.
    Likewise every wave may store to an allocation that nothing reads, until a later pass drops it.
    """
    is_gone = False
    for version in reversed(versions):
        row = rows[version.key]
        races = [finding.kind == "race" for finding in row.findings]
        if row.races_unseen or (any(races) and _UNDISTRIBUTED.search(version.function.text)):
            if is_gone and _SCATTERS_TO_TENSOR.search(version.function.text):
                cause = "the tiles of a scatter overlap, so it means nothing until it is bufferized in place"
                rows[version.key] = not_run(InputError(cause, version.function.dump.line))
            elif is_gone and all(races) and row.digest:
                rows[version.key] = replace(row, verdict=Verdict.RIGHT)
        elif row.verdict is not Verdict.NOT_RUN:
            is_gone = not any(races)
