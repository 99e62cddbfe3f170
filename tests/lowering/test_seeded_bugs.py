"""Plants one bug at a time in the passes. `verify` must catch each, and name the pass that has it."""

import __future__

import inspect
import textwrap
from typing import NamedTuple

import pytest

from simgpu.lowering import (
    amdgpu_to_rocdl,
    arith_to_amdgpu,
    bufferize,
    canonicalize,
    cse,
    distribute_contraction,
    distribute_data_tiled,
    distribute_reduction,
    fragments,
    gpu_to_rocdl,
    lower_subgroup_reduce,
    pieces,
    tile_to_workgroups,
)
from simgpu.lowering.pipeline import Options
from simgpu.verify.cases import Case, verify_case
from tests.lowering.sources import matmul, matvec, reduction, scaled_matmul, truncation


class Bug(NamedTuple):
    blamed: str
    function: object
    right: str
    wrong: str
    source: str
    target: str = "gfx942"
    options: Options = Options()


BUGS = {
    "C is not read": Bug(
        "bufferize",
        bufferize._Fusion._emit_root,
        "first.element(view.value, _renumber(view.dims, loops), root.op)",
        "first.build.constant(0, view.element)",
        matmul(4, 4, 4, accumulate=True),
    ),
    "the edge tile is lost": Bug(
        "tile-to-workgroups",
        tile_to_workgroups._tile,
        "tile_count(nest.root.size(dim), config.tile[dim])",
        "max(1, nest.root.size(dim) // config.tile[dim])",
        matmul(65, 4, 4),
    ),
    "the old RDNA3 thread mapping": Bug(
        "distribute-data-tiled",
        distribute_data_tiled.thread_indices,
        "    digits =",
        """    factors = [factor for factor in factors if factor.dim is not None]
    thread = build.binary("arith.andi", thread, ~16)
    thread = build.binary("arith.remui", thread, _size(factors))
    digits =""",
        matmul(32, 16, 16),
        "gfx1100",
        Options(data_tiled=True),
    ),
    "a swapped accumulator layout": Bug(
        "distribute-contraction", fragments.Wave.__init__, '"D", m, n', '"D", n, m', matmul(16, 16, 16)
    ),
    "a lost K tail": Bug(
        "distribute-contraction",
        pieces.reduction_ranges,
        "root.size(dim)",
        "root.size(dim) // config.tile[dim] * config.tile[dim]",
        matmul(16, 16, 65),
    ),
    "no barrier before LDS is reused": Bug(
        "distribute-contraction", distribute_contraction._emit, "len(trips) > 1", "False", matmul(32, 32, 128)
    ),
    "the wrong half of RDNA3's f16 accumulator": Bug(
        "distribute-contraction",
        fragments.Wave.finish,
        "range(0, ",
        "range(1, ",
        matmul(16, 16, 16, c="f16"),
        "gfx1100",
    ),
    "swapped scales": Bug(
        "distribute-contraction",
        fragments.Wave.multiply,
        "accumulator, *scales]",
        "accumulator, *scales[::-1]]",
        scaled_matmul(16, 16, 4),
        "gfx950",
    ),
    "padding joins a product": Bug(
        "distribute-reduction",
        distribute_reduction._emit,
        "not piece.has_edge(dim, root.size(dim))",
        "True",
        reduction("mk->m", (8, 5), "mulf", start="1.0"),
    ),
    "only the first wave of a row counts": Bug(
        "distribute-reduction", distribute_reduction._emit, "if lanes > wave:", "if False:", matvec(1, 4104)
    ),
    "FNUZ taken for OCP": Bug(
        "convert-arith-to-amdgpu",
        arith_to_amdgpu._truncate,
        "    if converts(target, element):",
        """    if element == FloatType("f8E4M3FN"):
        pack = partial(_pack_fp8, build, FloatType(target.fp8))
        return build.reinterpret(_by_elements(build, source, 4, pack), op.result.type)
    if converts(target, element):""",
        truncation((64,), "f8E4M3FN"),
    ),
    "rounding to zero, unasked": Bug(
        "convert-arith-to-amdgpu", arith_to_amdgpu._truncate, "if to_zero and", "if", truncation((64,), "f16")
    ),
    "a step of the tree is missing": Bug(
        "lower-subgroup-reduce",
        lower_subgroup_reduce._dpp,
        "DPP_STEPS[distance]",
        "DPP_STEPS[min(distance, 4)]",
        matvec(1, 64),
    ),
    "a dropped bitcast": Bug(
        "convert-amdgpu-to-rocdl",
        amdgpu_to_rocdl._fill,
        "build.reinterpret(value, type)",
        "value",
        matmul(16, 16, 32, "i8", c="i32"),
    ),
    "bf8 taken for fp8": Bug(
        "convert-amdgpu-to-rocdl",
        amdgpu_to_rocdl._fp8_name,
        'else "bf8"',
        'else "fp8"',
        truncation((64,), "f8E5M2FNUZ"),
    ),
    "signed bytes taken for unsigned": Bug(
        "convert-amdgpu-to-rocdl",
        amdgpu_to_rocdl.wmma,
        'not op.attributes.get(f"unsigned{name}")',
        "False",
        matmul(16, 16, 16, "i8", c="i32"),
        "gfx1201",
    ),
    "a barrier with no fences": Bug(
        "convert-gpu-to-rocdl", gpu_to_rocdl._barrier, "fenced=spaces != ()", "fenced=False", matmul(32, 32, 16)
    ),
    "a fold of the wrong element": Bug(
        "canonicalize", canonicalize.fold_reduction, "length_of(vector) == 1", "True", matvec(1, 128)
    ),
    "cse overlooks attributes": Bug(
        "cse", cse._visit_block, "repr(sorted(op.attributes.items()))", "None", matmul(16, 16, 16)
    ),
}


def plant(monkeypatch, function, right, wrong):
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(right) == 1
    made = {}
    code = compile(source.replace(right, wrong), "<planted>", "exec", __future__.annotations.compiler_flag)
    exec(code, function.__globals__, made)
    monkeypatch.setattr(function, "__code__", made[function.__name__].__code__)


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_verify_names_the_pass(monkeypatch, bug):
    case = Case("source.mlir", bug.source, bug.target, options=bug.options)
    assert verify_case(case).verdict == "right"
    plant(monkeypatch, bug.function, bug.right, bug.wrong)
    report = verify_case(case)
    assert report.first_bad_pass == bug.blamed, report.summary
    assert f"The first bad pass is {bug.blamed}" in report.summary
