"""A kernel that is ready to launch. `Kernel` is its public face; simgpu's own commands use it directly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Lock
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from simgpu.checks import coverage, suite
from simgpu.checks.alias_scopes import BrokenScopes
from simgpu.checks.aliasing import AliasedArguments
from simgpu.checks.outputs import unwritten_notes
from simgpu.checks.races.screen import Screen
from simgpu.checks.variables import UnfilledVariables
from simgpu.engine import dispatch
from simgpu.engine.findings import merged
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Observer
from simgpu.errors import Finding, InputError
from simgpu.fidelity import Inexact, Level
from simgpu.frontends.protocol import Frontend
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import signed
from simgpu.program.heap import Heap
from simgpu.program.inputs import Inputs, threads_given
from simgpu.program.types import numpy_dtype, width_of
from simgpu.program.variables import Variables
from simgpu.runtime import arguments, tiers
from simgpu.runtime.cache import ProgramCache
from simgpu.runtime.counts import host_threads, whole_number
from simgpu.runtime.element_types import check_element_types
from simgpu.runtime.geometry import Sizes, chosen_workgroups, settle
from simgpu.runtime.native import Screened
from simgpu.runtime.pointers import reachable_in
from simgpu.runtime.suppression import Rule, waived
from simgpu.trace.journal import Journal

if TYPE_CHECKING:
    from simgpu.runtime.replay import Replay

AnyFrontend = TypeVar("AnyFrontend", bound=Frontend, covariant=True)


@dataclass(frozen=True)
class Settings:
    """All that `Kernel.launch` takes besides the kernel's arguments, and what only simgpu itself sets."""

    grid: Sizes | None = None
    block: Sizes | None = None
    wave: int | None = None
    shared_bytes: int = 0
    only_workgroups: Sequence[int] | None = None
    threads: int | None = None
    check: bool = True
    replayable: bool = False  # so that a trace can be recorded afterwards
    reachable: Sequence[Any] = ()
    suppress: Sequence[Rule] = ()
    note_unwritten: bool = False
    batch_size: int | None = None  # in workgroups
    progress: Callable[[int, int], None] | None = None  # hears how many more workgroups are done, and the total
    observers: Sequence[Observer] = ()
    watchers: Callable[[Launch], Sequence[Observer]] = lambda launch: ()  # observers that only some launches need
    variables: Variables | None = None  # of the kernel's module, if they are to outlive the launch
    heap: Heap | None = None  # a driver's device memory, in which pointer arguments are then addresses
    plain_pointers: bool = False  # see `Inputs`
    has_padding: bool = False  # likewise
    is_cooperative: bool = True  # likewise
    watches_clean_launches: bool = True  # if not, `observers` and `replayable` serve only to explain faults
    traced: bool = False  # `observers` see the steps that a trace would, which tell of every result, used or not


@dataclass(frozen=True)
class Outcome:
    findings: list[Finding]
    notes: list[Finding]
    suppressed: list[Finding]  # findings and notes that a rule has waived
    fidelity: list[Inexact]
    results: list[Array]
    launch: Launch
    screened: Screened
    replay: Replay | None
    is_native: bool

    @cached_property
    def unwritten(self) -> list[coverage.Unwritten]:
        return coverage.unwritten(self.launch, self.screened)


class Executable(Generic[AnyFrontend]):
    def __init__(self, frontend: AnyFrontend) -> None:
        self.frontend = frontend
        self.source, self.name, self.target = frontend.source, frontend.name, frontend.target
        self.parameters = frontend.parameters
        self._programs = ProgramCache(frontend)

    def execute(self, given: Sequence[Any], settings: Settings) -> Outcome:
        """A faulty kernel is an outcome too."""
        with self.source.named_in_errors():
            try:
                return self._execute(given, settings)
            except MemoryError:
                raise InputError("there is not enough memory for this launch") from None

    def _execute(self, given: Sequence[Any], settings: Settings) -> Outcome:
        inputs = self._inputs(given, settings)
        workgroups = chosen_workgroups(inputs.geometry, settings.only_workgroups)
        observed = settings.check or settings.replayable or bool(settings.observers)
        program, values = self._programs.bind(inputs, observed=observed, traced=settings.traced)
        doubtful_types = check_element_types(program, inputs)
        if inputs.heap:
            inputs = replace(inputs, reachable=[*inputs.reachable, *reachable_in(inputs.heap, program, inputs)])
        journal, threads = Journal() if settings.replayable else None, host_threads(settings.threads)
        progress = _Progress(settings.progress, len(workgroups)) if settings.progress else None
        launches: list[Launch] = []

        def start() -> Launch:
            launches.append(Launch(program, inputs, values, workgroups))
            if progress:
                progress.restart()
            return launches[-1]

        def needed(launch: Launch) -> list[Observer]:
            aliases = [*AliasedArguments.if_needed(launch), *BrokenScopes.if_needed(launch)] if settings.check else []
            return [*UnfilledVariables.if_needed(launch), *aliases, *settings.watchers(launch)]

        def interpret(launch: Launch, first: Sequence[Observer]) -> Screened:
            last = [*needed(launch), *settings.observers, *filter(None, [journal])]
            return self._interpret(launch, first, last, settings, threads, progress)

        is_watched = settings.batch_size or ((journal or settings.observers) and settings.watches_clean_launches)
        try:
            launch, screened, is_native = tiers.run(
                start,
                interpret,
                check=settings.check,
                threads=threads,
                progress=progress,
                may_be_native=lambda launch: not (is_watched or needed(launch)),
            )
        finally:
            _settle_records(launches[-1], settings.check)
        results = self._results(launch, gives_arrays=len(given) < len(self.parameters))
        findings, notes = launch.findings.sorted(), launch.notes.sorted() + doubtful_types
        if settings.note_unwritten and not findings:
            notes += unwritten_notes(launch, coverage.unwritten(launch, screened))
        findings, notes = self._located(findings), self._located(notes)
        suppressed = waived(findings + notes, settings.suppress, self.frontend)
        findings, notes = ([each for each in found if each not in suppressed] for found in (findings, notes))
        replay = None
        if journal and not is_native:
            from simgpu.runtime.replay import Replay  # few launches are traced, and the recorder is slow to import

            chosen = settings.only_workgroups is not None
            replay = Replay(launch, journal, self.frontend, self._programs, chosen, findings, notes, suppressed)
        return Outcome(
            findings,
            notes,
            suppressed,
            self._assumed_wave(settings, inputs) + launch.inexact,
            results,
            launch,
            screened,
            replay,
            is_native,
        )

    def _interpret(
        self,
        launch: Launch,
        first: Sequence[Observer],
        last: Sequence[Observer],
        settings: Settings,
        threads: int,
        progress: _Progress | None,
    ) -> Screened:
        """Those observers come before the checks, and after them."""
        checks: list[Observer] = []
        try:
            with suite.checked(launch) if settings.check else nullcontext(checks) as checks:
                dispatch.run(launch, [*first, *checks, *last], threads, settings.batch_size, progress)
        except InputError:
            findings = self._located(launch.findings.sorted())  # which are the likely cause, of an endless loop for one
            if findings == waived(findings, settings.suppress, self.frontend):
                raise
        return next((each.sharing for each in checks if isinstance(each, Screen)), {})

    def _located(self, findings: Sequence[Finding]) -> list[Finding]:
        """A line of a library's has a finding for each of the user's lines that call it. Any other has just one."""
        places: dict[tuple[int, str, str | None], Finding] = {}
        for finding in map(self.source.located, findings):
            place = finding.line, finding.kind, finding.source
            places[place] = merged(places[place], finding) if place in places else finding
        return list(places.values())

    def _inputs(self, given: Sequence[Any], settings: Settings) -> Inputs:
        reachable = arguments.bind_reachable(settings.reachable)
        bound = arguments.bind(self.parameters, given, reachable, settings.heap)
        bound += self.frontend.hidden_arguments(bound)
        geometry = settle(self.frontend, bound, grid=settings.grid, block=settings.block, wave=settings.wave)
        shared_bytes = settings.shared_bytes or self.frontend.stated_shared_bytes(Inputs(geometry, bound))
        shared_bytes = whole_number(shared_bytes, "shared_bytes", least=0)
        return Inputs(
            geometry,
            bound,
            reachable,
            shared_bytes,
            settings.variables,
            settings.heap,
            settings.plain_pointers,
            settings.has_padding,
            settings.is_cooperative,
        )

    def _assumed_wave(self, settings: Settings, inputs: Inputs) -> list[Inexact]:
        is_open = settings.wave is None and len(self.target.wave_sizes) > 1 and self.frontend.assumes_wave
        return [Inexact(self.frontend.line, f"wave size {inputs.geometry.wave}", Level.ASSUMED)] * is_open

    def _results(self, launch: Launch, *, gives_arrays: bool) -> list[Array]:
        """Indexed by thread; but an array that no argument received is the launch's, not a thread's."""
        results, threads = [], threads_given(launch.inputs.arguments) or None
        for values, value in zip(launch.results, launch.program.results):
            values = values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])[:threads]
            results.append(values if values.dtype == numpy_dtype(value.type) else signed(values, width_of(value.type)))
        if gives_arrays:
            return [values[0, ...] if own.is_array else values for values, own in zip(results, self.frontend.results)]
        return results


class _Progress:
    """Tells of each workgroup once, even if the launch starts again in another tier."""

    def __init__(self, tell: Callable[[int, int], None], total: int) -> None:
        self._tell, self._total, self._lock = tell, total, Lock()
        self._done = self._told = 0

    def restart(self) -> None:
        self._done = 0

    def __call__(self, more: int) -> None:
        with self._lock:
            self._done += more
            fresh, self._told = self._done - self._told, max(self._done, self._told)
        if fresh > 0:
            self._tell(fresh, self._total)


def _settle_records(launch: Launch, was_checked: bool) -> None:
    """A launch that no check watched may have written anything that it reached."""
    for allocation in launch.memory.allocations.values():
        allocation.settle() if was_checked else allocation.note_write()
