"""Each strategy and option of the pipeline, against NumPy and against MLIR's verifier."""

import gzip
import re

import numpy as np
import pytest

import simgpu
from simgpu.lowering.pipeline import Options
from tests.lowering import sources
from tests.lowering.checks import assert_mlir_accepts, assert_runs_right, assert_verifies, compiled
from tests.lowering.sources import einsum, elementwise, matmul, matmul_with_epilogue, matvec, reduction, scaled_matmul
from tests.support import ROOT, simgpu_command

TILED = Options(data_tiled=True)
LOWER_TRIANGLE = """%i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %below = arith.cmpi ult, %j, %i : index
    %r = arith.select %below, %x0, %x1 : f32"""

# The source, the target, the options, and something that the lowering must use.
PROGRAMS = {
    "1x1x1": (matmul(1, 1, 1), "gfx942", Options(), "rocdl.mfma.f32.16x16x16f16"),
    "primes, into C": (matmul(67, 17, 71, accumulate=True), "mi300x", Options(), "rocdl.mfma"),
    "f64": (matmul(19, 5, 9, "f64", c="f64"), "gfx90a", Options(), "rocdl.mfma.f64"),
    "f16 result on CDNA": (matmul(19, 5, 9, c="f16"), "gfx908", Options(), "rocdl.mfma.f32"),
    "bf16 result in wave64": (matmul(19, 5, 21, "bf16", c="bf16"), "gfx1100", Options(wave=64), "rocdl.wmma.bf16"),
    "mixed fp8": (matmul(19, 5, 21, "f8E5M2", "f8E4M3FN"), "gfx1201", Options(), "16x16x16.bf8_fp8"),
    "overrides": (
        matmul(100, 35, 40),
        "gfx942",
        Options(intrinsic="MFMA_F32_32x32x8_F16", tile=(96, 32, 24), waves=(3, 1)),
        "known_block_size = array<i32: 192",
    ),
    "batched and transposed": (einsum("bkm,bnk->bnm", b=3, m=19, n=21, k=5), "gfx950", Options(), "rocdl.mfma"),
    "several M and K": (einsum("pmkl,nlk->npm", p=2, m=19, n=21, k=3, l=20), "gfx942", Options(), "rocdl.mfma"),
    "data-tiled RDNA3": (matmul(35, 17, 71, accumulate=True), "gfx1100", TILED, "simgpu.packed"),
    "data-tiled, several loops": (einsum("pbmkl,nlbk->bnpm", p=2, b=2, m=19, n=5, k=3, l=20), "gfx1201", TILED, "wmma"),
    "mxfp4": (scaled_matmul(19, 5, 5), "gfx950", Options(), "fp4_e2m1, fp4_e2m1"),
    "scaled and data-tiled": (scaled_matmul(17, 5, 3, "f4E2M1FN", "f8E5M2"), "gfx950", TILED, "fp4_e2m1, fp8_e5m2"),
    "fp6": (scaled_matmul(5, 3, 4, "f6E2M3FN", "f6E3M2FN"), "gfx950", Options(), "fp6_e2m3, fp6_e3m2"),
    "truth values": (
        elementwise((7, 5), "%r = arith.xori %x0, %x1 : i1", ("i1", "i1"), "i1"),
        "gfx942",
        Options(),
        "arith.xori",
    ),
    "scaled, with no intrinsic": (scaled_matmul(3, 2, 2), "gfx942", Options(), "arith.scaling_extf"),
    "no intrinsic": (matmul(33, 35, 7, "f32"), "gfx1100", Options(), "arith.mulf"),
    "no intrinsic, few results": (matmul(3, 5, 70, "i16", c="i32"), "gfx942", Options(), "update.dpp"),
    "epilogue to fp8": (matmul_with_epilogue(19, 9, 20, "f8E4M3FNUZ"), "gfx942", Options(), "cvt.pk.fp8.f32"),
    "transposing epilogue": (matmul_with_epilogue(9, 19, 20, "bf16", transposed=True), "gfx1201", Options(), "wmma"),
    "matvec": (matvec(5, 1024), "gfx942", Options(), "gpu.subgroup_reduce"),
    "long rows": (matvec(3, 2053), "gfx1100", Options(), "rocdl.s.barrier"),
    "fp8 matvec": (matvec(3, 131, "f8E5M2"), "gfx950", Options(), "cvt.pk.f32.bf8"),
    "short rows": (reduction("mk->m", (21, 5), "maximumf", "f16", "-6.0e4"), "gfx942", Options(), "size = 8"),
    "fast maximum": (
        reduction("mk->m", (3, 5), "maximumf").replace("%x0 : f32\n", "%x0 fastmath<fast> : f32\n"),
        "gfx942",
        Options(),
        "fastmath<fast>",
    ),
    "columns": (reduction("km->m", (50, 13), "minsi", "i8", "127"), "gfx1201", Options(), "subgroup_reduce minsi"),
    "everything": (reduction("mk->", (5, 13), "addi", "i64"), "gfx942", Options(), "rocdl.readlane"),
    "in order": (reduction("mk->m", (5, 13), "subf"), "gfx942", Options(), '"parallel", threads'),
    "indices": (elementwise((70, 9), LOWER_TRIANGLE, ("f32", "f32")), "gfx942", Options(), "xindex>"),
    "a scalar": (sources.truncation((), "f16"), "gfx942", Options(), "memref.store"),
}


@pytest.mark.parametrize(("source", "target", "options", "used"), PROGRAMS.values(), ids=PROGRAMS)
def test_the_machine_code_is_right(source, target, options, used):
    assert_runs_right(source, target, options)
    stages = compiled(source, target, options).stages
    assert used in "".join(stages)
    assert not re.search(r"[ \"](linalg|gpu|amdgpu|scf|arith|math|vector|memref)\.(?!known)", stages[-1])


@pytest.mark.parametrize("name", ["fast maximum", "data-tiled, several loops"])
def test_every_stage_is_right(name):
    """`python -m tests.sweep.pipeline` verifies them all."""
    assert_verifies(*PROGRAMS[name][:3])


def test_mlir_verifies_every_stage():
    assert_mlir_accepts(compiled(*program[:3]) for program in PROGRAMS.values())


def test_the_text_of_a_util_func():
    source = matmul(2, 3, 4).replace("func.func", "util.func public").replace("return ", "util.return ")
    out = np.empty((2, 3), np.float32)
    simgpu.compile(source, target="gfx942").launch(np.ones((2, 4), np.float16), np.ones((4, 3), np.float16), out)
    assert (out == 4).all()


def test_padding_is_not_divided_by():
    a, b, out = np.arange(35, dtype=np.int32), np.arange(1, 36, dtype=np.int32) % 4 + 1, np.empty(35, np.int32)
    source = elementwise((7, 5), "%r = arith.divsi %x0, %x1 : i32", ("i32", "i32"), "i32")
    simgpu.compile(source, target="gfx942").launch(a, b, out)
    np.testing.assert_array_equal(out, a // b)


def test_scalars_producers_and_several_results():
    matrix, row = "tensor<5x70xf32>", "tensor<5xf32>"
    source = f"""func.func @moments(%x: {matrix}, %scale: f32, %start: {row}) -> ({row}, {row}) {{
      %empty = tensor.empty() : {matrix}
      {sources.generic("scaled", "mk->mk", [("x", matrix)], ("empty", matrix), "%r = arith.mulf %x0, %scale : f32")}
      %ones = arith.constant dense<1.0> : {row}
      %both:2 = linalg.generic {{
          indexing_maps = [affine_map<(k, m) -> (m, k)>, affine_map<(k, m) -> (m)>, affine_map<(k, m) -> (m)>],
          iterator_types = ["reduction", "parallel"]}} ins(%scaled : {matrix}) outs(%start, %ones : {row}, {row}) {{
      ^bb0(%term: f32, %sum: f32, %most: f32):
        %s = arith.addf %term, %sum : f32
        %m = arith.maximumf %most, %term : f32
        linalg.yield %s, %m : f32, f32
      }} -> ({row}, {row})
      return %both#1, %both#0 : {row}, {row}
    }}"""
    x, start = np.random.default_rng(0).integers(-99, 9, (5, 70)).astype(np.float32), np.arange(5, dtype=np.float32)
    for stage in dict.fromkeys(compiled(source, "gfx942").stages):
        most, total = np.empty(5, np.float32), np.empty(5, np.float32)
        simgpu.parse(stage).launch(x, 2.0, start, most, total)
        np.testing.assert_array_equal([most, total], [np.maximum(2 * x.max(1), 1), 2 * x.sum(1) + start])


def test_one_argument_as_both_packed_operands():
    type = "tensor<20x20xf32>"
    product = f"%result = linalg.matmul ins(%a, %a : {type}, {type}) outs(%a : {type}) -> {type}"
    a, out = np.random.default_rng(0).integers(-9, 9, (20, 20)).astype(np.float32), np.empty((20, 20), np.float32)
    simgpu.compile(sources.function([("a", type)], type, product), target="gfx942", data_tiled=True).launch(a, out)
    np.testing.assert_array_equal(out, a @ a + a)


def test_the_command_writes_a_kernel_and_a_log_that_run(tmp_path):
    text = (ROOT / "examples/linear_layer.mlir").read_text()
    (tmp_path / "saved.mlir.gz").write_bytes(gzip.compress(("\ufeff" + text).replace("\n", "\r\n").encode()))
    options = "--target", "gfx1100", "--data-tiled", "--print-ir-after-all", "-o", tmp_path / "out.mlir"
    outcome = simgpu_command("compile", tmp_path / "saved.mlir.gz", *options)
    assert outcome.status == 0
    assert simgpu_command("run", tmp_path / "out.mlir").status == 0
    for kernel in simgpu.load(tmp_path / "out.mlir"), simgpu.parse(outcome.err, stage="tile-to-workgroups"):
        out = np.empty((70, 50), np.float16)
        kernel.launch(np.ones((70, 100), np.float16), np.ones((100, 50), np.float16), np.ones(50, np.float32), out)
        assert (out == 101).all()
