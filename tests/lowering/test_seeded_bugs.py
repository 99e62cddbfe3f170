"""Plants one bug at a time in the passes. `verify` must catch each, and name the pass that has it.

A bug is an edit of the IR that a pass takes or leaves, or a wrong version of something that the pass calls.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pytest

from simgpu.lowering import (
    canonicalize,
    distribute_contraction,
    distribute_data_tiled,
    distribute_reduction,
    fragments,
    structured,
    tile_to_workgroups,
)
from simgpu.lowering.builder import Trips
from simgpu.lowering.indexing import Window
from simgpu.lowering.intrinsics import amdgpu_to_rocdl, arith_to_amdgpu, elementary, gpu_to_rocdl, lower_subgroup_reduce
from simgpu.lowering.llvm import backend, memory, translate, variables
from simgpu.lowering.passes import PASSES
from simgpu.lowering.pipeline import Options
from simgpu.lowering.rewriter import is_pure, rewrite
from simgpu.program.types import FloatType, VectorType
from simgpu.testing.networks import Network
from simgpu.verify.cases import Case, verify_case
from tests.lowering.checks import skip_rare_values
from tests.lowering.sources import elementwise, function, matmul, matvec, reduction, scaled_matmul, truncation
from tests.lowering.test_outputs import UNSELECTABLE


class Bug(NamedTuple):
    blamed: str
    plant: Callable  # takes `monkeypatch` and the name of the pass
    source: str
    target: str = "gfx942"
    options: Options = Options()


def around(wrong_pass):
    """`wrong_pass` takes the right pass, with its options bound, and the module."""

    def plant(monkeypatch, name):
        right = PASSES[name]
        monkeypatch.setitem(PASSES, name, lambda module, **options: wrong_pass(partial(right, **options), module))

    return plant


def after(name, pattern, *, first_only=False):
    """Applies a pattern to the operations of that name that the pass leaves."""

    def wrong_pass(right, module):
        right(module)
        chosen = [op for op in module.walk() if op.name == name][: 1 if first_only else None]
        assert chosen
        rewrite(module, {name: lambda op, build: pattern(op, build) if op in chosen else None})

    return around(wrong_pass)


def instead_of(owner, name, wrong):
    """`wrong` takes the right function, and then its arguments."""

    def plant(monkeypatch, _):
        right = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments, **options: wrong(right, *arguments, **options))

    return plant


def entry(table, key, wrong):
    return lambda monkeypatch, _: monkeypatch.setitem(table, key, wrong)


def yield_zero(op, build):
    op.operands = [build.constant(0, op.operands[0].type)]


def mask_the_half_wave_off(right, build, thread, factors):
    factors = [factor for factor in factors if factor.dim is not None]
    thread = build.binary("arith.andi", thread, ~16)
    return right(build, build.binary("arith.remui", thread, distribute_data_tiled._size(factors)), factors)


def transpose_the_result(right, wave, operand, row, column, *block):
    return right(wave, operand, *((column, row) if operand == "D" else (row, column)), *block)


def whole_tiles_only(right, *arguments):
    return {dim: Trips(stop // step * step, step) for dim, (stop, step) in right(*arguments).items()}


def take_the_odd_slots(op, build):
    mask = list(op.attributes["mask"])
    return build.shuffle(op.operands[0], [slot + 1 for slot in mask]) if mask == [*range(0, 16, 2)] else None


def swap_scales(op, build):
    op.operands[3:] = op.operands[:2:-1]


def truncate_to_the_chips_own(right, op, build, target, **options):
    own = VectorType(op.result.type.shape, FloatType(target.fp8))
    narrowed = right(build.into([]).op("arith.truncf", op.operands, [own]), build, target, **options)
    return build.reinterpret(narrowed, op.result.type)


def call_bytes_unsigned(right, module):
    for op in module.walk():
        if op.name == "amdgpu.wmma":
            op.attributes |= {"unsignedA": True, "unsignedB": True}
    right(module)


def hide_attributes(right, module):
    hidden = {op: op.attributes for op in module.walk() if is_pure(op)}
    for op in hidden:
        op.attributes = {}
    right(module)
    for op, attributes in hidden.items():
        op.attributes = attributes


def forget_the_sizes(right, build, pointer, sizes):
    return right(build, pointer, sizes)._replace(strides=[1] * len(sizes))


def unstrided(axis):
    return Window(tuple((dim, 1) for dim, _ in axis.strides)) if isinstance(axis, Window) else axis


def round_down(op, build):
    return build.value("math.floor", op.operands, op.result.type)


def with_another_backend(wrong):
    return instead_of(backend, "code_object", lambda right, ir, *others: right(wrong(ir), *others))


SOFTMAX = Network([("matrix", 2, 3), ("softmax", 1)]).source
CONVOLUTION = Network([("convolution", "f16", 1, 3, 2, 2, 2, 2, 1)]).source

BUGS = {
    "softmax subtracts the minimum": Bug(
        "decompose", after("arith.maximumf", lambda op, build: build.binary("arith.minimumf", *op.operands)), SOFTMAX
    ),
    "a window has no stride": Bug(
        "bufferize", instead_of(structured, "expression_of", lambda right, axis: right(unstrided(axis))), CONVOLUTION
    ),
    "a dynamic size is taken for whole tiles": Bug(
        "tile-to-workgroups",
        after("arith.minui", lambda op, build: op.operands[1]),
        Network([("matrix", -1, 32), ("activation", "relu")]).source,
    ),
    "fp8 is rounded down": Bug("expand-arith", after("math.roundeven", round_down), truncation((64,), "f8E4M3FN")),
    "a series is cut short": Bug(
        "expand-math",
        instead_of(elementary, "_polynomial", lambda right, x, coefficients: right(x, list(coefficients)[:5])),
        elementwise((64, 1), "%r = math.tanh %x0 : f32"),
    ),
    "a mask is dropped": Bug(
        "lower-transfers",
        after("vector.maskedload", lambda op, build: build.value("vector.load", op.operands[:-2], op.result.type)),
        truncation((7,), "f16"),
    ),
    "rows have no stride": Bug(
        "convert-to-llvm", instead_of(memory, "_row_major", forget_the_sizes), truncation((2, 4), "f16")
    ),
    "weights lie in another byte order": Bug(
        "convert-to-llvm",
        instead_of(variables, "_bytes_of", lambda right, *arguments: right(*arguments)[::-1]),
        function([], "tensor<2xi16>", "%result = arith.constant dense<[1, 2]> : tensor<2xi16>"),
    ),
    "a constant is misspelt": Bug(
        "LLVM IR",
        instead_of(translate, "_constant", lambda right, op: right(op).replace("0x3FF0", "0x4000")),
        reduction("mk->m", (2, 4), start="1.0"),
    ),
    "the backend subtracts": Bug(
        "machine code", with_another_backend(lambda ir: ir.replace("fadd", "fsub", 1)), reduction("mk->m", (2, 4))
    ),
    "the backend aborts": Bug(
        "machine code", with_another_backend(lambda ir: UNSELECTABLE), truncation((), "f16"), "gfx908"
    ),
    "C is not read": Bug(
        "bufferize", after("linalg.yield", yield_zero, first_only=True), matmul(4, 4, 4, accumulate=True)
    ),
    "the edge tile is lost": Bug(
        "tile-to-workgroups",
        instead_of(tile_to_workgroups, "tile_count", lambda _, build, size, tile: max(1, size // tile)),
        matmul(65, 4, 4),
    ),
    "the old RDNA3 thread mapping": Bug(
        "distribute-data-tiled",
        instead_of(distribute_data_tiled, "thread_indices", mask_the_half_wave_off),
        matmul(32, 16, 16),
        "gfx1100",
        Options(data_tiled=True),
    ),
    "a swapped accumulator layout": Bug(
        "distribute-contraction", instead_of(fragments.Wave, "_fragment", transpose_the_result), matmul(16, 16, 16)
    ),
    "a lost K tail": Bug(
        "distribute-contraction",
        instead_of(distribute_contraction, "reduction_trips", whole_tiles_only),
        matmul(16, 16, 65),
    ),
    "no barrier before LDS is reused": Bug(
        "distribute-contraction", after("gpu.barrier", lambda op, build: [], first_only=True), matmul(32, 32, 128)
    ),
    "the wrong half of RDNA3's f16 accumulator": Bug(
        "distribute-contraction", after("vector.shuffle", take_the_odd_slots), matmul(16, 16, 16, c="f16"), "gfx1100"
    ),
    "swapped scales": Bug(
        "distribute-contraction", after("amdgpu.scaled_mfma", swap_scales), scaled_matmul(16, 16, 4), "gfx950"
    ),
    "padding joins a product": Bug(
        "distribute-reduction",
        after("arith.select", lambda op, build: op.operands[1]),
        reduction("mk->m", (8, 5), "mulf", start="1.0"),
    ),
    "only the first wave of a row counts": Bug(
        "distribute-reduction",
        instead_of(distribute_reduction, "_across_waves", lambda right, build, combiners, totals, *_: totals),
        matvec(1, 4104),
    ),
    "FNUZ taken for OCP": Bug(
        "convert-arith-to-amdgpu",
        instead_of(arith_to_amdgpu, "_truncate", truncate_to_the_chips_own),
        truncation((64,), "f8E4M3FN"),
    ),
    "rounding to zero, unasked": Bug(
        "convert-arith-to-amdgpu",
        around(lambda right, module: right(module, allow_packed_f16_round_to_zero=True)),
        truncation((64,), "f16"),
    ),
    "a step of the tree is missing": Bug(
        "lower-subgroup-reduce",
        entry(lower_subgroup_reduce.DPP_STEPS, 8, lower_subgroup_reduce.DPP_STEPS[4]),
        matvec(1, 64),
    ),
    "a dropped bitcast": Bug(
        "convert-amdgpu-to-rocdl",
        instead_of(amdgpu_to_rocdl, "_fill", lambda right, build, value, type: value),
        matmul(16, 16, 32, "i8", c="i32"),
    ),
    "bf8 taken for fp8": Bug(
        "convert-amdgpu-to-rocdl",
        instead_of(amdgpu_to_rocdl, "_fp8_name", lambda *_: "fp8"),
        truncation((64,), "f8E5M2FNUZ"),
    ),
    "signed bytes taken for unsigned": Bug(
        "convert-amdgpu-to-rocdl", around(call_bytes_unsigned), matmul(16, 16, 16, "i8", c="i32"), "gfx1201"
    ),
    "a barrier with no fences": Bug(
        "convert-gpu-to-rocdl",
        instead_of(gpu_to_rocdl, "barrier", lambda right, build, target, **_: right(build, target, fenced=False)),
        matmul(32, 32, 16),
    ),
    "a fold of the wrong element": Bug(
        "canonicalize",
        entry(canonicalize.PATTERNS, "vector.reduction", lambda op, build: build.extract(op.operands[0], 0)),
        matvec(1, 128),
    ),
    "cse overlooks attributes": Bug("cse", around(hide_attributes), matmul(16, 16, 16)),
}


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_verify_names_the_pass(monkeypatch, bug):
    case = Case("source.mlir", bug.source, bug.target, options=bug.options)
    bug.plant(monkeypatch, bug.blamed)
    skip_rare_values(monkeypatch)
    report = verify_case(case)
    assert report.first_bad_pass == bug.blamed, report.summary
    blames = {"LLVM IR": "is wrong in LLVM IR, but is right after", "machine code": "The backend is at fault"}
    assert blames.get(bug.blamed, f"The first bad pass is {bug.blamed}") in report.summary


def test_machine_code_is_held_to_its_ir_where_the_source_allows_more(monkeypatch):
    """The source lets a product be fused into a sum, or not. An FMA in LLVM IR must be fused."""
    source = elementwise((64, 1), "%r = math.fma %x0, %x0, %x0 : f32")

    def unfused(ir):
        return re.sub(
            r"(%\w+) = call (.*) @llvm.fma.*\(.* (%\w+)\)", r"\1.p = fmul \2 \3, \3\n\1 = fadd \2 \1.p, \3", ir
        )

    with_another_backend(unfused)(monkeypatch, None)
    (history,) = verify_case(Case("source.mlir", source, "gfx942")).histories
    assert history.blames_backend
    assert "  the IR allows no such result" in history.rows[-1].evidence
    assert history.rows[-1].instruction.text.startswith(("v_mul_f32", "v_add_f32"))
