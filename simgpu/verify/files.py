"""Bisects files that are successive stages of one kernel. The first may be a log, and any may be a dump folder."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from simgpu.errors import InputError
from simgpu.frontends.protocol import Parameter
from simgpu.frontends.source import Source, source_at
from simgpu.ir.dumps import split_dumps
from simgpu.runtime.executable import Executable, Settings
from simgpu.verify.artifacts import stages_in, tritons_record
from simgpu.verify.bisection import Arguments, Candidate, bisect, first_trials
from simgpu.verify.compiled import Compiled, is_machine_code, judge_onwards
from simgpu.verify.history import conclude, describe
from simgpu.verify.reference import Tolerance
from simgpu.verify.report import History, Verdict

_SCRATCH_POINTERS = 2  # that Triton adds to a kernel's own arguments


def bisect_paths(
    paths: Sequence[str],
    target: str | None,
    entry: str | None,
    arguments: Arguments | None,
    seed: int,
    settings: Settings,
    argument_count: int = 0,
) -> tuple[str, list[History]]:
    """The target, and each kernel's history. `argument_count` is how many `arguments` has been given."""
    first, *rest = paths
    if log := _log_at(first, is_alone=not rest):
        later = partial(stages_in, rest) if rest else None
        return bisect(log, target, entry, arguments=arguments, seed=seed, settings=settings, later=later)
    stages = _loaded(paths, target, entry)
    executables = [stage.load() for stage in stages]
    history = History(executables[0].name)
    settings = _completed(settings, executables)
    if stages[0].name.endswith(".llir"):
        settings = _as_triton_launches(executables, history, settings)
        if arguments and argument_count:
            arguments = partial(_with_scratch_pointers, arguments, argument_count)
    candidates = [Candidate(stage.name, f"{stage.name}, evaluated with NumPy", stage.load) for stage in stages]
    with executables[0].source.named_in_errors():
        trials, source = first_trials(history, candidates, arguments, Tolerance(executables[0].target), seed, settings)
    describe(history, trials, source)
    rows = judge_onwards(None, stages, trials, replace(settings, progress=None), estimated=source is None)
    conclude(history, (replace(row, number=number) for number, row in enumerate(rows, 1)), lambda at: "")
    ran = [row for row in history.rows if row.verdict is not Verdict.NOT_RUN]
    history.judges_a_pass = len(ran) > 1
    if ran and ran[0] is not history.rows[0]:
        history.gaps.append(f"how {ran[0].name} was made, as no earlier stage runs: {history.rows[0].evidence[0]}")
    return executables[0].target.name, [history]


def _log_at(path: str, *, is_alone: bool) -> Source | None:
    """A text that is given alone can only be meant as one."""
    if os.path.isdir(path):
        return None
    if is_alone:
        return source_at(path)
    if os.path.isfile(path):  # a pipe can be read only once
        with suppress(InputError):
            return source if len(split_dumps((source := source_at(path)).text)) > 1 else None
    return None


def _loaded(paths: Sequence[str], target: str | None, entry: str | None) -> list[Compiled]:
    """A file that names no target has that of the last one. Of several kernels, the first file's is meant."""
    if target is None:
        with suppress(InputError):
            last = stages_in(paths, None, entry)[-1]
            target = last.load().target.name if os.path.isfile(last.name) else None
    first, *rest = stages_in(paths, target, entry)
    name = first.load().name

    def named(stage: Compiled) -> Compiled:
        try:
            stage.load()
        except InputError:
            if entry is None and os.path.isfile(stage.name):
                return stages_in([stage.name], first.load().target.name, name)[0]
            raise
        return stage

    return [first, *map(named, rest)]


def _completed(settings: Settings, executables: Sequence[Executable]) -> Settings:
    """LLVM IR may leave the size of a wave to the backend's options, and machine code then shows it."""
    wave = next((each.frontend.stated_wave for each in executables if is_machine_code(each)), None)
    return replace(settings, wave=settings.wave or wave)


def _as_triton_launches(executables: Sequence[Executable], history: History, settings: Settings) -> Settings:
    if settings.shared_bytes:
        return settings
    shared = tritons_record(executables[0].source.name or "").get("shared")
    if not isinstance(shared, int):
        static = (each.frontend.kernel.descriptor.lds_bytes for each in executables if is_machine_code(each))
        shared = executables[0].target.lds_bytes - max(static, default=0)
        history.caveats.append(
            "Nothing says how much LDS it is launched with (--shared-bytes), so it gets all there is."
        )
    return replace(settings, shared_bytes=shared)


def _with_scratch_pointers(arguments: Arguments, count: int, parameters: Sequence[Parameter]) -> list[Any]:
    missing = parameters[count:]
    if len(missing) > _SCRATCH_POINTERS or not all(each.is_buffer for each in missing):
        return arguments(parameters)
    return [*arguments(parameters[:count]), *[None] * len(missing)]
