"""Nothing that our own compiler emits earns a finding, or even a note."""

import numpy as np
import pytest

from simgpu.ir.mlir import read_mlir
from simgpu.lowering.pipeline import lower
from simgpu.machine.targets import find_target
from tests.checks.kernels import verdict
from tests.kernels import execute
from tests.lowering.sources import matmul, matvec


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
@pytest.mark.parametrize(
    ("source", "shapes"),
    [(matmul(67, 37, 71), [(67, 71), (71, 37), (67, 37)]), (matvec(3, 2053), [(3, 2053), (2053,), (3,)])],
    ids=["matmul", "matvec"],
)
def test_every_stage_is_clean(source, shapes, target):
    random = np.random.default_rng(0)
    for text in dict.fromkeys(stage.text for stage in lower(read_mlir(source), find_target(target))):
        arguments = [random.normal(size=shape).astype(type) for shape, type in zip(shapes, ("f2", "f2", "f4"))]
        assert verdict(execute(text, arguments, target)) == "clean"
