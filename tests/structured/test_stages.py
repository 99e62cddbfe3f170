"""The stages of real IREE compilations, from the source down to the first that is per thread and on memrefs."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import simgpu
from simgpu.ir.dumps import split_dumps
from simgpu.ir.source import read_text
from tests.corpus import Case
from tests.structured.functions import integers, normal, source
from tests.support import SHARED, iree

ZEROS = """%zero = arith.constant 0.0 : f32
    %e = tensor.empty() : $r0
    %o = linalg.fill ins(%zero : f32) outs(%e : $r0) -> $r0
    """


class Program(NamedTuple):
    target: str
    body: str
    inputs: list
    expected: np.ndarray
    tolerance: float = 0


def matmul(target, m, n, k):
    a, b = abs(integers(m, k, dtype=np.float16)), abs(integers(k, n, dtype=np.float16, seed=1))
    body = ZEROS + "%r = linalg.matmul ins(%a, %b : $a, $b) outs(%o : $r0) -> $r0"
    return Program(target, body, [a, b], a.astype(np.float32) @ b)


def convolution():
    image, kernel = integers(1, 6, 6, 16, dtype=np.float16), integers(3, 3, 16, 16, dtype=np.float16)
    expected = np.einsum("nhwcij,ijcf->nhwf", sliding_window_view(image, (3, 3), (1, 2)).astype(np.float32), kernel)
    body = ZEROS + "%r = linalg.conv_2d_nhwc_hwcf ins(%a, %b : $a, $b) outs(%o : $r0) -> $r0"
    return Program("gfx942", body, [image, kernel], expected)


def attention():
    q, k, v = (normal(1, rows, 64, dtype=np.float16, seed=seed) for seed, rows in enumerate((32, 64, 64)))
    weights = np.exp(q.astype(np.float64) @ k.swapaxes(1, 2) / 8)
    maps = ", ".join(f"affine_map<(b, m, n, d, s) -> ({x})>" for x in ("b, m, d", "b, s, d", "b, s, n", "", "b, m, n"))
    body = f"""%scale = arith.constant 0.125 : f16
        %e = tensor.empty() : $r0
        %r = iree_linalg_ext.attention <indexing_maps = [{maps}]> ins(%a, %b, %c, %scale : $a, $b, $c, f16)
          outs(%e : $r0) {{
        ^bb0(%score: f32):
          iree_linalg_ext.yield %score : f32
        }} -> $r0"""
    return Program("gfx942", body, [q, k, v], (weights / weights.sum(-1, keepdims=True) @ v).astype(np.float16), 3e-3)


def padded_pack():
    a = normal(11, 21)
    body = ZEROS + "%r = linalg.pack %a padding_value(%zero : f32) inner_dims_pos = [0, 1] inner_tiles = [4, 8] "
    expected = np.pad(a, ((0, 1), (0, 3))).reshape(3, 4, 3, 8).swapaxes(1, 2)
    return Program("gfx942", body + "into %e : $a -> $r0", [a], expected)


PROGRAMS = {
    "wmma": matmul("gfx1100", 32, 32, 32),
    "unaligned": matmul("gfx942", 37, 21, 40),
    "convolution": convolution(),
    "attention": attention(),
    "pack": padded_pack(),
}


def dispatch_stages(log):
    """By pass name and number."""
    stages = {}
    for dump in split_dumps(log):
        text = dump.text.partition("\n")[2].strip()
        if text.startswith("func.func") and "_dispatch_" in text and text not in stages.values():
            stages[f"{dump.pass_name} {dump.number}"] = text
            if "gpu.thread_id" in text and "tensor<" not in text:
                break
    return stages


@cache
def stages_of(name):
    program = PROGRAMS[name]
    text = source(program.body, program.inputs, [program.expected])
    flags = ["--iree-hal-target-device=hip", f"--iree-rocm-target={program.target}", "--mlir-disable-threading"]
    flags += ["--mlir-print-ir-after-all", "--mlir-print-ir-after-change", "--compile-to=executable-targets"]
    return {"source": text} | dispatch_stages(iree("iree-compile", "-", *flags, text=text).stderr)


def output_of(text, program, inputs=None):
    out = np.full(program.expected.shape, 99, program.expected.dtype)
    run = simgpu.parse(text, target=program.target).launch(*(inputs or program.inputs), out)
    assert not run.notes
    return out


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_stage_is_right(name):
    program, stages = PROGRAMS[name], stages_of(name)
    assert len(stages) > 15
    for stage, text in stages.items():
        actual = output_of(text, program)
        np.testing.assert_allclose(actual, program.expected, rtol=0, atol=program.tolerance, err_msg=stage)


def test_whole_tiles_give_the_bits_that_lanes_will():
    program = PROGRAMS["wmma"]
    inputs = [normal(*each.shape, dtype=each.dtype, seed=seed) for seed, each in enumerate(program.inputs)]
    stages = list(stages_of("wmma").values())
    tiled = next(text for text in stages if "distributed = false" in text)
    source_order, whole, final = (output_of(text, program, inputs) for text in (stages[0], tiled, stages[-1]))
    np.testing.assert_array_equal(whole, final)
    assert (source_order != final).any()


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("wmma", r"(delinearize_index %\w+ into) \(2, 16\)", r"\1 (16, 2)"),
        ("unaligned", r"(linearize_index disjoint \[%\w+, %c0\w*\] by) \(2, 4\)", r"\1 (2, 3)"),
    ],
)
def test_a_wrong_thread_mapping_shows_at_every_stage_that_has_one(name, right, wrong):
    program = PROGRAMS[name]
    planted = [re.sub(right, wrong, text) for text in stages_of(name).values() if re.search(right, text)]
    assert sum("tensor<" in text for text in planted) > 8
    for text in planted[::2]:
        with pytest.raises((simgpu.KernelFault, AssertionError)):
            np.testing.assert_array_equal(output_of(text, program), program.expected)


@pytest.mark.conformance
@pytest.mark.parametrize("name", ["iree-gfx942-matvec-f16", "iree-gfx942-matmul-f16", "iree-gfx1100-matmul-f16"])
def test_the_corpus_logs(name):
    case = Case(SHARED / "corpus" / name)
    stages = dispatch_stages(read_text(case.folder / "passes.log.gz"))
    assert len(stages) > 20
    for text in stages.values():
        arguments = case.arguments()
        simgpu.parse(text, target=case.spec["target"]).launch(*arguments, **case.sizes)
        case.assert_expected(arguments)


def test_a_constant_tensor_does_not_undo_the_division_among_workgroups():
    text = """func.func @f(%out: memref<2xi32>) {
        %constant = arith.constant dense<[5, 6]> : tensor<2xi32>
        %table = bufferization.to_buffer %constant read_only : tensor<2xi32> to memref<2xi32>
        scf.forall (%i) in (2) {
          %x = memref.load %table[%i] : memref<2xi32>
          memref.store %x, %out[%i] : memref<2xi32>
        } {mapping = [#iree_codegen.workgroup_mapping<x>]}
        return }"""
    out = np.zeros(2, np.int32)
    simgpu.parse(text, target="gfx942").launch(out, grid=2, only_workgroups=[1])
    assert out.tolist() == [0, 6]
