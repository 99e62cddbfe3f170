"""A kernel that is ready to launch. `Kernel` is its public face; simgpu's own commands use it directly."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from simgpu.api import arguments
from simgpu.api.counts import host_threads, whole_number
from simgpu.api.entries import name_of
from simgpu.api.geometry import Sizes, chosen_workgroups, settle
from simgpu.api.packed import split_packed
from simgpu.api.signature import parameters_of
from simgpu.api.stated import Stated, first_worked_out
from simgpu.api.tracing import Replay
from simgpu.checks import suite
from simgpu.engine.decoder import Code
from simgpu.engine.launch import Launch
from simgpu.engine.observer import Observer
from simgpu.engine.program import Geometry, Program
from simgpu.errors import Finding, InputError
from simgpu.fidelity import Inexact
from simgpu.ir.core import Op
from simgpu.ir.types import width_of
from simgpu.machine.targets import Target
from simgpu.numerics.dtypes import Array
from simgpu.numerics.integers import signed
from simgpu.ops.entry import Argument, Scalar, bind_arguments, decode_entry
from simgpu.ops.registry import meaning_of
from simgpu.ops.tensors import functions
from simgpu.trace.journal import Journal


@dataclass(frozen=True)
class Source:
    """The user's file, whole, so that line numbers index it."""

    name: str | None
    text: str

    def line(self, number: int) -> str:
        lines = self.text.split("\n", number)
        return lines[number - 1].strip() if 0 < number <= len(lines) else ""

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            error.file = error.file or self.name
            raise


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
    batch_size: int | None = None  # in workgroups
    progress: Callable[[int, int], None] | None = None  # hears how many more workgroups are done, and the total
    observers: Sequence[Observer] = ()


@dataclass(frozen=True)
class Outcome:
    findings: list[Finding]
    notes: list[Finding]
    fidelity: list[Inexact]
    results: list[Array]
    launch: Launch
    replay: Replay | None


class Executable:
    def __init__(self, source: Source, module: Op, entry: Op, target: Target, stated: Stated) -> None:
        self.source = source
        self.module = module
        self.entry = entry
        self.name = name_of(entry)
        self.target = target
        self.stated = stated
        self.parameters, self._packings = split_packed(entry, parameters_of(entry))
        self._last_program: tuple[object, Program] | None = None

    def execute(self, given: Sequence[Any], settings: Settings) -> Outcome:
        """A faulty kernel is an outcome too."""
        with self.source.named_in_errors():
            try:
                return self._execute(given, settings)
            except MemoryError:
                raise InputError("there is not enough memory for this launch") from None

    def _execute(self, given: Sequence[Any], settings: Settings) -> Outcome:
        bound = arguments.bind(self.parameters, given)
        for packing in self._packings:
            bound += arguments.bind([packing.parameter], [packing.apply(bound[packing.argument].data)])
        described = tuple(each.argument for each in bound)
        own_values = {each.threads for each in described if isinstance(each, Scalar) and each.threads}
        if len(own_values) > 1:
            raise InputError(f"the arguments are for different numbers of threads: {sorted(own_values)}")
        threads = next(iter(own_values), None)
        geometry, shared_bytes = self._sizes(described, settings, threads)
        workgroups = chosen_workgroups(geometry, settings.only_workgroups)
        observed = settings.check or settings.replayable or bool(settings.observers)
        program = self._program(geometry, described, shared_bytes, observed, traced=False)
        done: list[int] = []

        def progress(more: int) -> None:
            done.append(more)
            if settings.progress:
                settings.progress(more, len(workgroups))

        def attempt(checks: list[Observer]) -> tuple[Launch, Journal]:
            if done:
                progress(-sum(done))
            journal = Journal()
            observers = [*checks, *settings.observers, *[journal] * settings.replayable]
            launch = Launch(program, [each.data for each in bound], observers)
            try:
                launch.run(workgroups, host_threads(settings.threads), settings.batch_size, progress)
            except InputError:
                if not launch.findings.sorted():  # otherwise they are the likely cause, of an endless loop for one
                    raise
            return launch, journal

        launch, journal = suite.checked(attempt) if settings.check else attempt([])
        results = [values.reshape(-1, *values.shape[2:])[:threads] for values in launch.results]
        results = [
            values if values.dtype == arguments.numpy_dtype(register.type) else signed(values, width_of(register.type))
            for values, register in zip(results, program.results)
        ]
        if len(bound) < len(self.parameters):  # a tensor is the launch's, not a thread's
            tensors = functions.result_types(self.entry)
            results = [values[0, ...] if tensor else values for values, tensor in zip(results, tensors)]
        replay = None
        if settings.replayable:
            traced = partial(self._program, geometry, described, shared_bytes, observed=True, traced=True)
            chosen = settings.only_workgroups is not None
            replay = Replay(launch, journal, traced, self.entry, self.source.name or "", self.source.text, chosen)
        return Outcome(launch.findings.sorted(), launch.notes.sorted(), launch.inexact, results, launch, replay)

    def _sizes(self, described: Sequence[Argument], settings: Settings, own_values: int | None) -> tuple[Geometry, int]:
        """The geometry, and the bytes of dynamic LDS."""

        def scratch_decoder(geometry: Geometry) -> Code:
            code = self._decoder(geometry)
            bind_arguments(code, described)
            return code

        geometry = settle(
            *(self.module, self.entry, self.target, self.stated, scratch_decoder),
            grid=settings.grid,
            block=settings.block,
            wave=settings.wave,
            own_values=own_values,
        )
        total = geometry.workgroups * geometry.threads
        if own_values and not total - geometry.threads < own_values <= total:
            raise InputError(f"the arguments are for {own_values} threads, but the launch has {total}")
        shared_bytes = settings.shared_bytes or self.stated.shared_bytes
        if not shared_bytes and (stated := first_worked_out(self.stated.shared, lambda: scratch_decoder(geometry))):
            (shared_bytes,) = stated
        return geometry, whole_number(shared_bytes, "shared_bytes", least=0)

    def _decoder(self, geometry: Geometry, **options: Any) -> Code:
        return Code(self.module, self.entry, self.target, geometry, meaning_of, **options)

    def _program(
        self, geometry: Geometry, described: Sequence[Argument], shared_bytes: int, observed: bool, traced: bool
    ) -> Program:
        """Decoding folds sizes and scalars in, so a program serves only launches that are alike in those."""
        key, last = (geometry, described, shared_bytes, observed, traced), self._last_program
        if last is None or last[0] != key:
            decoder = partial(self._decoder, observed=observed, traced=traced, shared_bytes=shared_bytes)
            last = self._last_program = key, decode_entry(decoder(geometry), described)
        return last[1]
