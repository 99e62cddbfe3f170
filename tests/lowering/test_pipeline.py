"""Every stage of the pipeline, against NumPy and against MLIR's verifier."""

import gzip
import re

import numpy as np
import pytest

import simgpu
from simgpu.ir.mlir import read_mlir
from simgpu.lowering.pipeline import Options, lower
from simgpu.machine.matrix import find_instruction
from simgpu.machine.targets import find_target
from simgpu.numerics.dtypes import FLOAT_DTYPES
from simgpu.verify.cases import Case, verify_case
from tests.lowering import sources
from tests.lowering.sources import einsum, elementwise, matmul, matmul_with_epilogue, matvec, reduction, scaled_matmul
from tests.support import ROOT, SHARED, iree, simgpu_command

TILED = Options(data_tiled=True)
LOWER_TRIANGLE = """%i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %below = arith.cmpi ult, %j, %i : index
    %r = arith.select %below, %x0, %x1 : f32"""

# The source, the target, the options, and something that the lowering must use.
PROGRAMS = {
    "1x1x1": (matmul(1, 1, 1), "gfx942", Options(), "rocdl.mfma.f32.16x16x16f16"),
    "primes, into C": (matmul(67, 37, 71, accumulate=True), "mi300x", Options(), "rocdl.mfma"),
    "f64": (matmul(19, 5, 9, "f64", c="f64"), "gfx90a", Options(), "rocdl.mfma.f64"),
    "f16 result on CDNA": (matmul(19, 5, 9, c="f16"), "gfx908", Options(), "rocdl.mfma.f32"),
    "bf16 result in wave64": (matmul(19, 5, 21, "bf16", c="bf16"), "gfx1100", Options(wave=64), "rocdl.wmma.bf16"),
    "mixed fp8": (matmul(19, 5, 21, "f8E5M2", "f8E4M3FN"), "gfx1201", Options(), "16x16x16.bf8_fp8"),
    "overrides": (
        matmul(100, 70, 40),
        "gfx942",
        Options(intrinsic="MFMA_F32_32x32x8_F16", tile=(96, 64, 24), waves=(3, 1)),
        "known_block_size = array<i32: 192",
    ),
    "batched and transposed": (einsum("bkm,bnk->bnm", b=3, m=19, n=21, k=5), "gfx950", Options(), "rocdl.mfma"),
    "several M and K": (einsum("pmkl,nlk->npm", p=2, m=19, n=21, k=3, l=20), "gfx942", Options(), "rocdl.mfma"),
    "data-tiled RDNA3": (matmul(67, 35, 71, accumulate=True), "gfx1100", TILED, "simgpu.packed"),
    "data-tiled, several loops": (einsum("pbmkl,nlbk->bnpm", p=2, b=2, m=19, n=5, k=3, l=20), "gfx1201", TILED, "wmma"),
    "mxfp4": (scaled_matmul(19, 5, 5), "gfx950", Options(), "fp4_e2m1, fp4_e2m1"),
    "scaled and data-tiled": (scaled_matmul(19, 5, 5, "f4E2M1FN", "f8E5M2"), "gfx950", TILED, "fp4_e2m1, fp8_e5m2"),
    "fp6": (scaled_matmul(5, 3, 4, "f6E2M3FN", "f6E3M2FN"), "gfx950", Options(), "fp6_e2m3, fp6_e3m2"),
    "truth values": (
        elementwise((7, 5), "%r = arith.xori %x0, %x1 : i1", ("i1", "i1"), "i1"),
        "gfx942",
        Options(),
        "arith.xori",
    ),
    "scaled, with no intrinsic": (scaled_matmul(3, 4, 5), "gfx942", Options(), "arith.scaling_extf"),
    "no intrinsic": (matmul(33, 35, 7, "f32"), "gfx1100", Options(), "arith.mulf"),
    "no intrinsic, few results": (matmul(3, 5, 70, "i16", c="i32"), "gfx942", Options(), "update.dpp"),
    "epilogue to fp8": (matmul_with_epilogue(70, 9, 20, "f8E4M3FNUZ"), "gfx942", Options(), "cvt.pk.fp8.f32"),
    "transposing epilogue": (matmul_with_epilogue(9, 70, 20, "bf16", transposed=True), "gfx1201", Options(), "wmma"),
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


def stages(source, target, options):
    return list(lower(read_mlir(source), find_target(target), options))


def assert_right(source, target, options):
    report = verify_case(Case("source.mlir", source, target, options=options))
    assert report.verdict == "right", report.summary
    assert {row.verdict for row in report.histories[0].rows} == {"right"}
    assert not [finding for row in report.histories[0].rows for finding in row.findings]


@pytest.mark.parametrize(("source", "target", "options", "used"), PROGRAMS.values(), ids=PROGRAMS)
def test_every_stage_is_right(source, target, options, used):
    assert_right(source, target, options)
    *earlier, last = (stage.text for stage in stages(source, target, options))
    assert used in "".join([*earlier, last])
    assert not re.search(r"[ \"](linalg|gpu|amdgpu|scf|arith|math|vector|memref)\.(?!known)", last)


def test_mlir_verifies_every_stage():
    texts = dict.fromkeys(stage.text for program in PROGRAMS.values() for stage in stages(*program[:3]))
    iree("iree-opt", "--split-input-file", text="// -----\n".join(texts))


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
    for stage in stages(source, "gfx942", Options()):
        most, total = np.empty(5, np.float32), np.empty(5, np.float32)
        simgpu.parse(stage.text).launch(x, 2.0, start, most, total)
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


@pytest.mark.conformance
@pytest.mark.parametrize(("target", "name", "element"), iree_intrinsics())
def test_every_intrinsic_that_iree_lists(target, name, element):
    """Only the last stage runs, to save time: the others of each kind are above."""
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
