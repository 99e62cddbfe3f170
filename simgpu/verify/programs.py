"""Follows the program that a log's dispatches were cut from, for as long as it computes on tensors."""

import re
from collections.abc import Collection, Iterator

from simgpu.errors import InputError
from simgpu.frontends.mlir.logs import Log, Version
from simgpu.verify.estimates import estimated, tells_little
from simgpu.verify.history import describe
from simgpu.verify.judge import not_run
from simgpu.verify.on_tensors import judge_form
from simgpu.verify.reference import Source, Tolerance
from simgpu.verify.report import History, Row
from simgpu.verify.sizes import source_of
from simgpu.verify.stages import conclude_stages, devices_of, evaluated, stages_of
from simgpu.verify.trials import Trial, all_trials

_TENSOR = re.compile(r"tensor<(?<![\w.]tensor<)")  # a pattern that starts with plain text is found much faster
_PAST_TENSORS = re.compile(r"stream\.(?<!\wstream\.)(?:tensor|async|cmd)\.|hal\.command_buffer")


def program_histories(log: Log, kernels: Collection[str], tolerance: Tolerance, seed: int) -> Iterator[History]:
    """Of the public functions that are no kernels."""
    is_torch = False
    for name in log.functions:
        first = next(member for member in log.members[name] if member.is_function)
        header = first.text.partition("\n")[0]
        if name in (*kernels, *log.dispatches) or "private" in header:
            continue
        is_torch |= "!torch." in header
        is_program = (log.dispatches or first.kind == "util.func") and "gpu" in devices_of(log, name)
        if is_program and (versions := list(filter(_is_on_tensors, log.versions(name)))):
            history = _history(log, name, versions, tolerance, seed)
            if is_torch:
                history.out_of_scope.insert(0, "the passes that lower PyTorch's dialects")
            yield history


def _is_on_tensors(version: Version) -> bool:
    text = version.function.text
    return bool(_TENSOR.search(text)) and not _PAST_TENSORS.search(text) and "!torch." not in text.partition("\n")[0]


def _trials(source: Source, tolerance: Tolerance, seed: int) -> list[Trial]:
    """Random inputs are needed only where whole numbers show nothing, or tie in a sort."""
    trials = all_trials(source, tolerance, seed)
    rare = [trial for trial in trials if trial.kind == "rare"]
    first, random = trials[0], next(trial for trial in trials if trial.kind == "random")
    if tells_little(first):
        return [estimated(source, random), *rare]
    if first.seen.ranks:
        return [first, estimated(source, random) if tells_little(random) else random, *rare]
    return [first, *rare]


def _history(log: Log, name: str, versions: list[Version], tolerance: Tolerance, seed: int) -> History:
    on_tensors = set(versions)
    stages = [stage for stage in stages_of(log.versions(name)) if stage.version in on_tensors]
    history, rows = History(name, is_kernel=False), dict[object, Row]()
    owner, trials = None, list[Trial]()
    for version, _ in stages:
        if version.key not in rows:
            try:
                module, function = log.read(version)
                if owner is None:
                    source = source_of(function, module)
                    trials = _trials(source, tolerance, seed)
                    owner, history.reference = source, evaluated(version)
                rows[version.key] = judge_form(function, module, trials, owner)
            except InputError as error:
                rows[version.key] = not_run(error)
    describe(history, trials, owner)
    conclude_stages(history, stages, rows)
    history.out_of_scope.append("host code")
    return history
