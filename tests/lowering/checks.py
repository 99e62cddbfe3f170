"""How the tests compile a source, and what they hold it to."""

from functools import cache
from typing import NamedTuple

from simgpu.api.kernel import Kernel
from simgpu.frontends.mlir.symbols import find_entry
from simgpu.ir.mlir import read_mlir
from simgpu.lowering.pipeline import Compilation, Options
from simgpu.machine.targets import find_target
from simgpu.runtime.sequences import KernelSequence
from simgpu.testing import assert_close
from simgpu.verify.cases import Case, verify_case
from simgpu.verify.reference import Tolerance
from simgpu.verify.sizes import source_of
from simgpu.verify.trials import seeded_trials
from tests.support import iree

DEFAULT = Options()


class Compiled(NamedTuple):
    stages: list[str]
    kernel: Kernel  # in machine code


def compiled(source, target, options=DEFAULT):
    """What `simgpu.compile` gives, with the MLIR on the way there. Tests share it."""
    return _compiled(source, target, options)


@cache
def _compiled(source, target, options):
    compilation = Compilation(find_entry(read_mlir(source), None), find_target(target), options)
    stages = [stage.text for stage in compilation.stages()]
    return Compiled(stages, Kernel(KernelSequence.of(stages[-1]).in_machine_code(compilation.code_object())))


def assert_runs_right(source, target, options=DEFAULT):
    """The machine code alone, on random inputs."""
    module = read_mlir(source)
    trial = seeded_trials(source_of(find_entry(module, None), module), Tolerance(find_target(target)))[-1]
    arguments = trial.arguments(len(trial.inputs) + len(trial.expected))
    assert not compiled(source, target, options).kernel.launch(*arguments).notes
    assert_close(arguments[len(trial.inputs) :], source, *arguments[: len(trial.inputs)], target=target)


def assert_verifies(source, target, options=DEFAULT):
    """Every stage, on rare values too."""
    report = verify_case(Case("source.mlir", source, target, options=options))
    assert report.verdict == "right", report.summary
    assert {row.verdict for row in report.histories[0].rows} == {"right"}
    assert not [finding for row in report.histories[0].rows for finding in row.findings]


def skip_rare_values(monkeypatch):
    """They are most of what `verify` runs."""
    monkeypatch.setattr("simgpu.verify.included.all_trials", seeded_trials)


def assert_mlir_accepts(compilations):
    texts = dict.fromkeys(text for each in compilations for text in each.stages)
    iree("iree-opt", "--split-input-file", text="// -----\n".join(texts))
