"""Deletes each barrier of real kernels in turn. A deletion that goes unreported must be harmless in any wave order."""

import re
from functools import partial
from unittest import mock

import numpy as np
import pytest

from simgpu.engine.scheduler import Scheduler, take
from simgpu.ir.mlir import read_mlir
from simgpu.ir.source import read_text
from simgpu.lowering.pipeline import lower
from simgpu.machine.targets import find_target
from tests.corpus import Case
from tests.kernels import execute
from tests.lowering.sources import matmul
from tests.support import SHARED

BARRIER = re.compile(
    r"^\s*(gpu\.barrier|amdgpu\.lds_barrier|rocdl\.s\.barrier$|tail call void @llvm\.amdgcn\.s\.barrier\()"
)


class OneWaveAtATime(Scheduler):
    """Runs the first wave in `order` that can run, as far as it can go."""

    def __init__(self, batch, *others, order):
        super().__init__(batch, *others)
        self.waves = [np.arange(batch.shape[1])[None] == wave for wave in order(range(batch.shape[1]))]

    def _next(self):
        blocked = self._pass_barriers()
        for wave in self.waves:
            free = wave if blocked is None else wave & ~blocked
            ready = [group for group in self.parked if not group.waiting and (group.waves & free).any()]
            if ready:
                rank = min(group.rank for group in ready)
                first, *others = (take(self.parked, group, free) for group in ready if group.rank == rank)
                for other in others:
                    first.absorb(other)
                return first
        return None


def run(text, arguments, order=None, **settings):
    """The findings, and the bytes of all buffers."""
    arguments = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    with mock.patch("simgpu.engine.residents.Scheduler", partial(OneWaveAtATime, order=order) if order else Scheduler):
        findings = execute(text, arguments, only_workgroups=[0], batch_size=1, **settings).findings
    return findings, [each.tobytes() for each in arguments if isinstance(each, np.ndarray)]


def deletions(text, arguments, **settings):
    """For each barrier, whether its deletion is reported."""
    findings, right = run(text, arguments, **settings)
    assert not findings
    lines, reported = text.split("\n"), []
    for number in (number for number, line in enumerate(lines) if BARRIER.match(line)):
        mutant = "\n".join([*lines[:number], "", *lines[number + 1 :]])
        reported.append(bool(run(mutant, arguments, **settings)[0]))
        for order in () if reported[-1] else (list, reversed):
            assert run(mutant, arguments, order, **settings) == ([], right), f"line {number + 1}"
    return reported


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
def test_our_own_matmul(target):
    stages = {stage.name: stage.text for stage in lower(read_mlir(matmul(64, 64, 128)), find_target(target))}
    random, text = np.random.default_rng(0), stages["distribute-contraction"]
    arguments = [random.normal(size=shape).astype(np.float16) for shape in ((64, 128), (128, 64))]
    arguments.append(np.zeros((64, 64), np.float32))
    assert deletions(text, arguments, target=target) == [True, True]

    # The other orders are no formality: without barriers they spoil a result that waves in step get right.
    right, mutant = run(text, arguments, target=target)[1], text.replace("gpu.barrier", "// ")
    assert run(text, arguments, reversed, target=target) == ([], right)
    assert run(mutant, arguments, target=target, check=False)[1] == right
    assert run(mutant, arguments, reversed, target=target, check=False)[1] != right


@pytest.mark.conformance
@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("iree-gfx942-matmul-f16", "distributed.mlir.gz"),
        ("iree-gfx950-matmul-bf16-direct-load", "gpu.mlir.gz"),
        ("iree-gfx1100-matmul-f16", "gpu.mlir.gz"),
        ("iree-gfx1201-matmul-f16", "gpu.mlir.gz"),
    ],
)
def test_irees_matmuls(name, file):
    case = Case(SHARED / "corpus" / name)
    assert any(deletions(read_text(case.folder / file), case.arguments(), target=case.spec["target"], **case.sizes))
