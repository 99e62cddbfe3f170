"""Verifies the included compiler. Each stage is run whole, with all of its kernels."""

from bisect import bisect_right
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import Any

from simgpu.errors import InputError
from simgpu.frontends.mlir.loading import read_kernel
from simgpu.frontends.mlir.symbols import find_entry, name_of
from simgpu.frontends.source import Source
from simgpu.ir.core import Op
from simgpu.ir.mlir import read_mlir
from simgpu.lowering import pipeline
from simgpu.lowering.pipeline import Compilation, Options
from simgpu.machine.matrix import find_instruction
from simgpu.machine.targets import Target
from simgpu.program.inputs import Memory
from simgpu.runtime.executable import Executable, Settings
from simgpu.runtime.sequences import KernelLaunch, KernelSequence
from simgpu.verify import reference
from simgpu.verify.compiled import Compiled, Ready, judge_onwards
from simgpu.verify.history import conclude, describe
from simgpu.verify.judge import confirmed, judge, not_run
from simgpu.verify.liberties import Stage
from simgpu.verify.reference import Interval, Slot
from simgpu.verify.report import History, Row, Verdict
from simgpu.verify.sizes import source_of
from simgpu.verify.trials import Trial, all_trials, contents

LLVM_IR, MACHINE_CODE = "LLVM IR", "machine code"


def verify_included(
    text: str, target: Target, options: Options, entry: str | None, seed: int, settings: Settings
) -> History:
    module = read_mlir(text)
    function = find_entry(module, entry)
    compilation = Compilation(function, target, options)
    stages = list(compilation.stages())
    passes = len(stages)
    stages += [pipeline.Stage(LLVM_IR, compilation.llvm_ir()), pipeline.Stage(MACHINE_CODE, "")]
    backend = ThreadPoolExecutor(1)  # it compiles while the passes are judged
    code_object = backend.submit(compilation.code_object)
    backend.shutdown(wait=False)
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

    @cache
    def load(at: int) -> Any:
        name, text = stages[at]
        if name == "decompose":  # it is still one function on tensors
            return Executable(read_kernel(Source(None, text), target, None, None))
        if at < passes:
            return KernelSequence.of(text)
        last = load(passes - 1)
        return last.in_llvm_ir(text) if name == LLVM_IR else last.in_machine_code(code_object.result())

    def run(at: int, twins: dict[str, Row]) -> Row:
        try:
            return judge(load(at), trials, settings, Stage(function), {} if at == changed[-1] else twins)
        except InputError as error:
            return not_run(error)

    changed = [at for at, stage in enumerate(stages) if not at or not stage.same_kernel(stages[at - 1])]
    twins: dict[str, Row] = {}
    distinct = [run(at, twins) for at in changed if at < passes]
    if any(row.verdict.is_bad for row in distinct):  # then the backend has nothing right to compile
        del stages[passes:], changed[len(distinct) :]
    distinct += [run(at, twins) for at in changed[len(distinct) :]]
    distinct = confirmed(distinct, lambda place: run(changed[place], {}))
    if len(stages) > passes:
        *_, ir, code = distinct
        if ir.verdict is Verdict.RIGHT and code.verdict is not Verdict.NOT_RUN and code.digest != ir.digest:
            distinct[-1] = _held_to_its_ir(code, load(passes), load(passes + 1), trials, settings)
    judged = [
        replace(
            distinct[bisect_right(changed, at) - 1],
            name=stage.name,
            number=at + 1,
            unchanged=at not in changed,
            is_pass=at < passes,
            from_backend=stage.name == MACHINE_CODE,
        )
        for at, stage in enumerate(stages)
    ]
    # Every pass promises IR that runs, so one after which nothing runs any more has broken the kernel.
    last_run = max((at for at, row in enumerate(judged) if row.verdict is not Verdict.NOT_RUN), default=len(judged))
    judged[last_run + 1 :] = [replace(row, verdict=Verdict.INVALID) for row in judged[last_run + 1 :]]
    conclude(history, judged, lambda at: stages[min(at, passes - 1)].text)
    return history


def _held_to_its_ir(
    row: Row, ir: KernelSequence, code: KernelSequence, trials: Sequence[Trial], settings: Settings
) -> Row:
    """LLVM IR allows far less than the source does. So each kernel is run on what its IR is given, and held to that."""
    ordered = sorted(trials, key=lambda trial: trial.kind != "random")
    for trial in ordered if row.verdict.is_bad else ordered[:1]:
        is_defined = not (trial.seen.undefined or trial.unchecked)  # or else the IR may store poison
        launches = ir.launches(trial.arguments(len(ir.parameters)), settings)
        for launch, typed, kernel in zip(launches, ir.typed, code.kernels):
            before = Ready(launch.executable, launch.settings, Stage(typed.entry))
            stage, own = Compiled(MACHINE_CODE, partial(lambda each: each, kernel)), _given(launch, typed.entry, trial)
            (found,) = judge_onwards(before, [stage], [own], settings, estimated=is_defined)
            if found.verdict.is_bad:
                return replace(row, instruction=found.instruction) if row.verdict.is_bad else found
            launch.executable.execute(launch.arguments, replace(launch.settings, check=False))
    return row


def _given(launch: KernelLaunch, kernel: Op, trial: Trial) -> Trial:
    """A trial of one kernel on its arguments as they are now, which allows any result."""
    inputs: dict[Slot, Any] = {}
    for at, (argument, value) in enumerate(zip(launch.arguments, kernel.body.arguments)):
        if isinstance(argument, Memory):
            type = kernel.attributes["arg_attrs"][at]["simgpu.type"]
            slot = Slot(at, type.element, argument.sizes or type.shape)
            inputs[slot] = contents(slot, argument.bytes.copy())
        else:
            inputs[Slot(at, value.type, (), scalar=True)] = argument
    expected = {slot: Interval.anything(slot.element, slot.shape) for slot in inputs if not slot.scalar}
    return Trial("random", trial.description, inputs, expected, tolerance=trial.tolerance)
