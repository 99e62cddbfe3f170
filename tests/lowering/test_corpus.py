"""The pipeline against results that it had no part in: the corpus's."""

import gzip

import pytest

import simgpu
from simgpu.ir.mlir import print_mlir, read_mlir
from simgpu.lowering.passes import Pass
from tests.corpus import Case
from tests.support import SHARED

pytestmark = pytest.mark.conformance


def case_of(name):
    return Case(SHARED / "corpus" / f"iree-{name}")


@pytest.mark.parametrize(
    "name",
    [
        "gfx1100-matmul-bf16-bias-silu",
        "gfx90a-matmul-bf16-transposed-b",
        "gfx1201-attention-f16",
        "gfx942-argmax-f32",
        "gfx942-conv-f16",
        "gfx942-layernorm-f16",
        "gfx942-matmul-bf16-batch",
        "gfx942-matvec-i4",
        "gfx950-matmul-mxfp4",
    ],
)
def test_its_sources_compile_to_its_results(name):
    case = case_of(name)
    arguments = case.arguments()
    simgpu.compile(next(case.folder.glob("source.mlir*")), target=case.spec["target"]).launch(*arguments)
    case.assert_expected(arguments)


@pytest.mark.parametrize(
    "name",
    [
        "gfx1100-matmul-f16-acc-f16",
        "gfx1100-softmax-f32",
        "gfx1201-matmul-fp8-ocp",
        "gfx942-matvec-f16",
        "gfx942-truncf-fp8-fnuz",
        "gfx950-matmul-mxfp4",
    ],
)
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
