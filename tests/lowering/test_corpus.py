"""The pipeline against results that it had no part in: the corpus's. `tests.sweep.pipeline` runs all of each list."""

import gzip
import re

import numpy as np
import pytest

import simgpu
from simgpu.ir.mlir import print_mlir, read_mlir
from simgpu.lowering.passes import Pass
from simgpu.machine.matrix import find_instruction
from simgpu.machine.targets import find_target
from simgpu.numerics.dtypes import FLOAT_DTYPES
from tests.corpus import Case
from tests.lowering.sources import matmul, scaled_matmul
from tests.support import SHARED

pytestmark = pytest.mark.conformance


def case_of(name):
    return Case(SHARED / "corpus" / f"iree-{name}")


SOURCES = (
    "gfx942-matvec-i4", "gfx942-layernorm-f16", "gfx942-conv-f16", "gfx942-argmax-f32", "gfx942-matmul-bf16-batch",
    "gfx90a-matmul-bf16-transposed-b", "gfx950-matmul-mxfp4", "gfx1100-matmul-bf16-bias-silu", "gfx1201-attention-f16",
)  # fmt: skip
KERNELS = (
    "gfx942-truncf-fp8-fnuz", "gfx1201-matmul-fp8-ocp", "gfx1100-softmax-f32", "gfx942-matvec-f16",
    "gfx950-matmul-mxfp4", "gfx1100-matmul-f16-acc-f16",
)  # fmt: skip


@pytest.mark.parametrize("name", SOURCES[:3])
def test_its_sources_compile_to_its_results(name):
    case = case_of(name)
    arguments = case.arguments()
    simgpu.compile(next(case.folder.glob("source.mlir*")), target=case.spec["target"]).launch(*arguments)
    case.assert_expected(arguments)


@pytest.mark.parametrize("name", KERNELS[:3])
def test_the_conversions_keep_the_bits_of_irees_kernels(name):
    case = case_of(name)
    text, target = gzip.decompress((case.folder / "gpu.mlir.gz").read_bytes()).decode(), case.spec["target"]
    module = read_mlir(text)
    for conversion in "convert-arith-to-amdgpu", "convert-amdgpu-to-rocdl", "convert-gpu-to-rocdl":
        Pass(conversion, {"chipset": target}).run(module)
    for cleanup in "canonicalize", "cse":
        Pass(cleanup).run(module)
    before, after = case.arguments(), case.arguments()
    simgpu.parse(text, target=target).launch(*before, **case.sizes)
    simgpu.parse(print_mlir(module), target=target).launch(*after, **case.sizes)
    assert "rocdl.workitem.id" in print_mlir(module)
    assert [each.tobytes() for each in after] == [each.tobytes() for each in before]


def iree_intrinsics():
    """Target, name, and the type of a scaled one's operands."""
    path = SHARED / "samples/iree-targets.txt"
    lists = re.findall(r"(GFX\d+)-SAME: \w*mma = \[(.*?)\]", path.read_text() if path.exists() else "")
    return [
        (target.lower(), name, element)
        for target, names in lists
        for name, element in re.findall(r"<(?:intrinsic = )?(\w+)(?:, lhs_elem_type = (\w+))?", names)
        if not element.endswith(("FNUZ", "FNU"))  # the hardware does not multiply these
    ]


@pytest.mark.parametrize(("target", "name", "element"), iree_intrinsics()[::22])
def test_an_intrinsic_that_iree_lists(target, name, element):
    instruction, random = find_instruction(name, find_target(target)), np.random.default_rng(0)
    m, n, k = instruction.m + 3, 5, instruction.k + (32 if element else 1)
    types = (element, element, "f32") if element else (instruction.a, instruction.b, instruction.c)
    dtypes = [FLOAT_DTYPES.get(type) or np.dtype(f"int{type[1:]}") for type in types]
    a, b, out = random.integers(0, 3, (m, k)), random.integers(0, 3, (k, n)), np.empty((m, n), dtypes[2])
    source, arguments, expected = matmul(m, n, k, *types), [a.astype(dtypes[0]), b.astype(dtypes[1])], a @ b
    if element:
        scales = [2 ** random.integers(0, 3, (rows, k // 32)) for rows in (m, n)]
        source, expected = (
            scaled_matmul(m, n, k // 32, element),
            a * scales[0].repeat(32, 1) @ (b * scales[1].repeat(32, 1).T),
        )
        arguments = [np.ascontiguousarray(each).view(np.uint8) for each in (arguments[0], arguments[1].T)]
        if element == "f4E2M1FN":
            arguments = [each[:, ::2] | each[:, 1::2] << 4 for each in arguments]
        arguments += [scale.astype(np.float32).astype(FLOAT_DTYPES["f8E8M0FNU"]) for scale in scales]
    simgpu.compile(source, target=target, intrinsic=name).launch(*arguments, out)
    np.testing.assert_array_equal(out.astype(np.float64), expected)
