"""Verifies the included compiler."""

from bisect import bisect_right
from dataclasses import replace
from functools import partial

from simgpu.errors import InputError
from simgpu.frontends.mlir.loading import read_kernel
from simgpu.frontends.mlir.symbols import find_entry, name_of
from simgpu.frontends.source import Source
from simgpu.ir.mlir import read_mlir
from simgpu.lowering.pipeline import Options, lower
from simgpu.machine.matrix import find_instruction
from simgpu.machine.targets import Target
from simgpu.runtime.executable import Executable, Settings
from simgpu.verify import reference
from simgpu.verify.history import conclude, describe
from simgpu.verify.judge import confirmed, judge, not_run
from simgpu.verify.liberties import Stage
from simgpu.verify.report import History, Row, Verdict
from simgpu.verify.sizes import source_of
from simgpu.verify.trials import all_trials


def verify_included(
    text: str, target: Target, options: Options, entry: str | None, seed: int, settings: Settings
) -> History:
    module = read_mlir(text)
    function = find_entry(module, entry)
    stages = list(lower(function, target, options))
    tolerance = reference.Tolerance(
        target,
        saturates_fp8=options.saturate_fp8_truncf,
        truncates_f16=options.allow_packed_f16_round_to_zero,
        xf32=bool(options.intrinsic and find_instruction(options.intrinsic, target).a == "xf32"),
    )
    source = source_of(function, module)
    trials = all_trials(source, tolerance, seed)
    history = History(name_of(function), "the source, evaluated with NumPy")
    describe(history, trials, source)

    def run(at: int, twins: dict[str, Row]) -> Row:
        try:
            executable = Executable(read_kernel(Source(None, stages[at].text), target, None, None))
            return judge(
                executable, trials, settings, Stage(executable.frontend.entry), {} if at == changed[-1] else twins
            )
        except InputError as error:
            return not_run(error)

    changed = [at for at, stage in enumerate(stages) if not at or not stage.same_kernel(stages[at - 1])]
    distinct = confirmed(list(map(partial(run, twins={}), changed)), lambda place: run(changed[place], {}))
    judged = [
        replace(distinct[bisect_right(changed, at) - 1], name=stage.name, number=at + 1, unchanged=at not in changed)
        for at, stage in enumerate(stages)
    ]
    # Every pass promises IR that runs, so one after which nothing runs any more has broken the kernel.
    last_run = max((at for at, row in enumerate(judged) if row.verdict is not Verdict.NOT_RUN), default=len(judged))
    judged[last_run + 1 :] = [replace(row, verdict=Verdict.INVALID) for row in judged[last_run + 1 :]]
    conclude(history, judged, lambda at: stages[at].text)
    return history
