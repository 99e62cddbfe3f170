"""Verifies the included compiler."""

from collections.abc import Iterator
from dataclasses import replace

from simgpu.errors import InputError
from simgpu.frontends.mlir.symbols import find_entry, name_of
from simgpu.frontends.source import Source
from simgpu.ir.mlir import read_mlir
from simgpu.lowering.pipeline import Options, lower
from simgpu.machine.matrix import find_instruction
from simgpu.machine.targets import Target
from simgpu.runtime.executable import Settings
from simgpu.runtime.loading import executable_of
from simgpu.verify import reference
from simgpu.verify.history import conclude, describe
from simgpu.verify.judge import judge, not_run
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

    def rows() -> Iterator[Row]:
        row = Row(Verdict.NOT_RUN)
        for at, stage in enumerate(stages):
            if at and stage.same_kernel(stages[at - 1]):
                row = replace(row, unchanged=True)
            else:
                try:
                    executable = executable_of(Source(None, stage.text), target.name, None, None)
                    row = judge(executable, trials, settings, Stage(executable.frontend.entry))
                except InputError as error:
                    row = not_run(error)
            yield replace(row, name=stage.name, number=at + 1)

    judged = list(rows())
    # Every pass promises IR that runs, so one after which nothing runs any more has broken the kernel.
    last_run = max((at for at, row in enumerate(judged) if row.verdict is not Verdict.NOT_RUN), default=len(judged))
    judged[last_run + 1 :] = [replace(row, verdict=Verdict.INVALID) for row in judged[last_run + 1 :]]
    conclude(history, judged, lambda at: stages[at].text)
    return history
