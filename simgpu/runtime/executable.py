"""A kernel that is ready to launch. `Kernel` is its public face; simgpu's own commands use it directly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from simgpu.checks import coverage, suite
from simgpu.checks.outputs import unwritten_notes
from simgpu.checks.variables import UnfilledVariables
from simgpu.engine import dispatch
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
from simgpu.runtime import arguments
from simgpu.runtime.cache import ProgramCache
from simgpu.runtime.counts import host_threads, whole_number
from simgpu.runtime.element_types import check_element_types
from simgpu.runtime.geometry import Sizes, chosen_workgroups, settle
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
    variables: Variables | None = None  # of the kernel's module, if they are to outlive the launch
    heap: Heap | None = None  # a driver's device memory, in which pointer arguments are then addresses
    plain_pointers: bool = False  # see `Inputs`
    is_cooperative: bool = True  # likewise


@dataclass(frozen=True)
class Outcome:
    findings: list[Finding]
    notes: list[Finding]
    suppressed: list[Finding]  # findings and notes that a rule has waived
    fidelity: list[Inexact]
    results: list[Array]
    launch: Launch
    checks: Sequence[Observer]
    replay: Replay | None

    @cached_property
    def unwritten(self) -> list[coverage.Unwritten]:
        return coverage.unwritten(self.launch, self.checks)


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
        program, values = self._programs.bind(inputs, observed=observed)
        doubtful_types = check_element_types(program, inputs)
        if inputs.heap:
            inputs = replace(inputs, reachable=[*inputs.reachable, *reachable_in(inputs.heap, program, inputs)])
        launch, journal = Launch(program, inputs, values, workgroups), Journal() if settings.replayable else None
        checks: list[Observer] = []

        def progress(more: int) -> None:
            if settings.progress:
                settings.progress(more, len(workgroups))

        try:
            with suite.checked(launch) if settings.check else nullcontext(checks) as checks:
                own = [*UnfilledVariables.if_needed(launch), *settings.observers, *filter(None, [journal])]
                dispatch.run(launch, [*checks, *own], host_threads(settings.threads), settings.batch_size, progress)
        except InputError:
            findings = self._located(launch.findings.sorted())  # which are the likely cause, of an endless loop for one
            if findings == waived(findings, settings.suppress, self.frontend):
                raise
        finally:
            _settle_records(launch, settings.check)
        replay = None
        if journal:
            from simgpu.runtime.replay import Replay  # few launches are traced, and the recorder is slow to import

            replay = Replay(launch, journal, self.frontend, self._programs, settings.only_workgroups is not None)
        results = self._results(launch, gives_arrays=len(given) < len(self.parameters))
        findings, notes = launch.findings.sorted(), launch.notes.sorted() + doubtful_types
        if settings.note_unwritten and not findings:
            notes += unwritten_notes(launch, coverage.unwritten(launch, checks))
        findings, notes = self._located(findings), self._located(notes)
        suppressed = waived(findings + notes, settings.suppress, self.frontend)
        findings, notes = ([each for each in found if each not in suppressed] for found in (findings, notes))
        return Outcome(
            findings,
            notes,
            suppressed,
            self._assumed_wave(settings, inputs) + launch.inexact,
            results,
            launch,
            checks,
            replay,
        )

    def _located(self, findings: Sequence[Finding]) -> list[Finding]:
        return list(map(self.source.located, findings))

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


def _settle_records(launch: Launch, was_checked: bool) -> None:
    """A launch that no check watched may have written anything that it reached."""
    for allocation in launch.memory.allocations.values():
        allocation.settle() if was_checked else allocation.note_write()
