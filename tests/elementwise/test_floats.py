"""Float operations in kernels. How each one rounds is tested in tests/numerics."""

import math
from itertools import product

import numpy as np
import pytest

from tests.elementwise.kernels import dtype_of, launch, result_of, run_op, undefined_where
from tests.numerics.rational import assert_same_values, bits, floats, round_exactly

SPECIAL = [-math.inf, -1.5, -0.0, 0.0, 2.0, math.inf, math.nan]
TINY = 2.0**-130


def levels(run):
    return [(record.operation, str(record.level)) for record in run.fidelity]


@pytest.mark.parametrize("type", ["f64", "f32", "bf16", "f8E5M2"])
def test_comparisons(type):
    rows = list(product(SPECIAL, repeat=2))
    outcomes = ["?" if a != a or b != b else "<" if a < b else ">" if a > b else "=" for a, b in rows]
    ordered = ["=", ">", ">=", "<", "<=", "<>"]
    for number, accepted in enumerate(["", *ordered, "<=>", *(each + "?" for each in ordered), "?", "<=>?"]):
        got = result_of("arith.cmpf", [(type, column) for column in zip(*rows)], "i1", f"predicate = {number}")
        assert got.tolist() == [outcome in accepted for outcome in outcomes], accepted


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("arith.subf", [[1.0, 3.0], [0.25, 3.0]], [0.75, 0.0]),
        ("arith.divf", [[1.0, -1.0], [4.0, 0.0]], [0.25, -math.inf]),
        ("arith.remf", [[-7.0, 7.0], [2.0, -4.0]], [-1.0, 3.0]),
        ("arith.maximumf", [[1.0, -0.0], [math.nan, 0.0]], [math.nan, 0.0]),
        ("arith.minimumf", [[1.0, 0.0], [math.nan, -0.0]], [math.nan, -0.0]),
        ("arith.maxnumf", [[1.0, 2.0], [math.nan, 3.0]], [1.0, 3.0]),
        ("arith.minimumnumf", [[1.0, 2.0], [math.nan, 3.0]], [1.0, 2.0]),
        ("math.round", [[0.5, -2.5, -0.25]], [1.0, -3.0, -0.0]),
        ("math.roundeven", [[0.5, -2.5, 1.5]], [0.0, -2.0, 2.0]),
        ("math.floor", [[-0.5, 1.5]], [-1.0, 1.0]),
        ("math.ceil", [[-0.5, 1.5]], [-0.0, 2.0]),
        ("math.trunc", [[-1.5, 1.5]], [-1.0, 1.0]),
        ("math.sqrt", [[2.25, -0.0, -1.0]], [1.5, -0.0, math.nan]),
        ("math.copysign", [[2.0, -3.0], [-0.0, 1.0]], [-2.0, 3.0]),
        ("math.clampf", [[-5.0, 0.5, 5.0], [0.0] * 3, [1.0] * 3], [0.0, 0.5, 1.0]),
        ("math.powf", [[-2.0, 1.0], [3.0, math.nan]], [-8.0, 1.0]),
        ("math.atan2", [[0.0, -0.0], [1.0, 1.0]], [0.0, -0.0]),
        ("rocdl.fmed3", [[3.0, math.nan], [1.0, 5.0], [2.0, 4.0]], [2.0, 4.0]),
        ("rocdl.log", [[8.0]], [3.0]),
        ("rocdl.sin", [[0.25, 0.5, -1.25]], [1.0, 0.0, -1.0]),
        ("rocdl.cos", [[0.25, 0.5, 3.0]], [0.0, -1.0, 1.0]),
    ],
)
@pytest.mark.parametrize("type", ["f32", "f16"])
def test_known_answers(name, operands, expected, type):
    assert_same_values(result_of(name, [(type, values) for values in operands], type), expected)


@pytest.mark.parametrize("type", ["f32", "f16", "bf16"])
def test_approximate_functions_round_a_precise_value_and_say_that_they_are_approximate(type):
    values = np.linspace(0.01, 0.99, 20).astype(dtype_of(type))
    names = "expm1 log1p cbrt sin cos tan sinh cosh tanh asin acos atan asinh atanh erf erfc"
    names += " exp exp2 log log2 log10" * (type == "bf16")
    models = {name: getattr(math, name) for name in names.split()} | {"rsqrt": lambda x: x**-0.5}
    for name, model in models.items():
        run = run_op(f"math.{name}", [(type, values)], type)
        assert_same_values(run.results[0], [round_exactly(model(x), values.dtype) for x in floats(values)])
        assert levels(run) == [(f"math.{name}", "approximate")]


@pytest.mark.parametrize("type", ["f32", "f16"])
@pytest.mark.parametrize("name", ["exp", "exp2", "log", "log2", "log10"])
def test_maths_functions_give_the_bits_of_llvms_but_do_not_promise_them(name, type):
    operands = [(type, np.linspace(0.01, 9.9, 60).astype(dtype_of(type)))]
    run = run_op(f"math.{name}", operands, type)
    assert_same_values(run.results[0], floats(result_of(f"llvm.intr.{name}", operands, type)))
    assert levels(run) == [(f"math.{name}", "approximate")]


def test_powers_by_integers_and_classes():
    assert result_of("math.fpowi", [("f32", [2.0, -2.0]), ("i8", [254, 3])], "f32").tolist() == [0.25, -8.0]
    values = [("f16", [0.0, 2.0**-15, 1.0, math.inf, math.nan])]
    for name, expected in {"isnan": "00001", "isinf": "00010", "isfinite": "11100", "isnormal": "00100"}.items():
        assert result_of(f"math.{name}", values, "i1").tolist() == [digit == "1" for digit in expected]


def test_rounding_modes():
    halfway = [("f32", [1 + 2.0**-11, -1 - 2.0**-11])]
    got = [
        bits(result_of("arith.truncf", halfway, "f16", f"roundingmode = {mode} : i32")).tolist() for mode in range(5)
    ]
    assert got == [[0x3C00, 0xBC00], [0x3C00, 0xBC01], [0x3C01, 0xBC00], [0x3C00, 0xBC00], [0x3C01, 0xBC01]]
    assert result_of("arith.addf", [("f32", [1.0]), ("f32", [1e-30])], "f32", "roundingmode = 2 : i32") == 1 + 2.0**-23


def test_conversions_with_integers():
    assert result_of("arith.sitofp", [("i4", [15, 7])], "f16").tolist() == [-1.0, 7.0]
    assert result_of("arith.sitofp", [("i1", [1, 0])], "f32").tolist() == [-1.0, 0.0]
    assert result_of("arith.uitofp", [("i1", [1, 0])], "f32").tolist() == [1.0, 0.0]
    values = [("f32", [-1.9, -0.9, 200.5, math.nan])]
    assert result_of("arith.fptosi", values, "i8").tolist() == [255, 0, 127, 0]
    assert undefined_where("arith.fptosi", values, "i8") == [False, False, True, True]
    assert undefined_where("arith.fptoui", values, "i8") == [True, False, False, True]


def test_scaling_uses_only_the_scales_exponent():
    scales = ("f32", [-7.9, 0.25, math.inf])
    widened = result_of("arith.scaling_extf", [("f4E2M1FN", [1.5, -6.0, 1.0]), scales], "f16")
    assert_same_values(widened, [6.0, -1.5, math.nan])
    narrowed = result_of("arith.scaling_truncf", [("f32", [10.0, -100.0, 1.0]), scales], "f4E2M1FN")
    assert floats(narrowed) == [2.0, -6.0, 6.0]
    assert floats(result_of("arith.truncf", [scales], "f8E8M0FNU"))[:2] == [4.0, 0.25]


def test_fast_math_flags_make_poison():
    operands = [("f32", [1.0, math.nan, math.inf, 3e38, math.inf]), ("f32", [1.0, 1.0, 1.0, 3e38, -math.inf])]
    for flags, expected in {"none": "00000", "nnan": "01001", "ninf": "00111", "fast": "01111"}.items():
        got = undefined_where("arith.addf", operands, "f32", f"fastmath = #arith.fastmath<{flags}>")
        assert got == [digit == "1" for digit in expected]


@pytest.mark.parametrize(
    ("attributes", "flushes"),
    [
        ("", ""),
        ('iree_codegen.denormal_fp_math_f32 = #iree_codegen.denormal_fp_math<"preserve-sign">', "in out"),
        (
            "translation_info = #iree_codegen.translation_info<pipeline = None workgroup_size = [1, 1, 1], "
            '{iree_codegen.denormal_fp_math_f32 = #iree_codegen.denormal_fp_math<"preserve-sign">, other = 1}>',
            "in out",
        ),
        ('denormal_fp_math_f32 = "ieee,preserve-sign"', "in"),
        ('passthrough = ["nounwind", ["denormal-fp-math", "preserve-sign,preserve-sign"]]', "in out half"),
        ('passthrough = [["denormal-fp-math", "preserve-sign"], ["denormal-fp-math-f32", "ieee"]]', "half"),
        ('denormal_fpenv = "(float: preservesign)"', "in out"),
        ('passthrough = ["denormal_fpenv(preservesign, float: preservesign|ieee)"]', "out half"),
        (
            "denormal_fpenv = #llvm.denormal_fpenv<default_output_mode = ieee, default_input_mode = ieee, "
            "float_output_mode = preservesign, float_input_mode = preservesign>",
            "in out",
        ),
    ],
)
def test_the_functions_denormal_mode(attributes, flushes):
    body = """
      %in = arith.mulf %tiny, %large : f32
      %out = arith.divf %small, %large : f32
      %half = arith.addf %h, %h : f16
      %moved = arith.negf %tiny : f32"""
    arguments = {"%tiny: f32": [-TINY], "%large: f32": [2.0**65], "%small: f32": [-(2.0**-65)], "%h: f16": [2.0**-24]}
    run = launch(body, arguments, {"%in": "f32", "%out": "f32", "%half": "f16", "%moved": "f32"}, attributes=attributes)
    kept = {"in": -(2.0**-65), "out": -TINY, "half": 2.0**-23, "moved": TINY}
    for result, (name, value) in zip(run.results, kept.items()):
        assert_same_values(result, [value * 0 if name in flushes.split() else value])


@pytest.mark.parametrize(
    ("factors", "use", "fusable"),
    [
        ("%x, %x", "arith.addf %p, %x : f32", True),
        ("%x, %wide", "arith.subf %x, %picked : f32", True),
        ("%x, %three", "arith.truncf %p : f32 to f16", True),
        ("%x, %x", "arith.maximumf %p, %x : f32", False),
        ("%x, %four", "arith.addf %p, %x : f32", True),  # it may overflow
        ("%wide, %four", "arith.addf %p, %x : f32", False),
        ("%wide, %wide", "arith.addf %picked, %x : f32", False),
        ("%wide, %three", "arith.addf %p, %x : f32", False),
    ],
)
def test_an_inexact_multiply_that_can_be_fused_is_order_dependent(factors, use, fusable):
    body = f"""
      %three = arith.constant 3.0 : f32
      %four = arith.constant 4.0 : f32
      %wide = arith.extf %h : f16 to f32
      %p = arith.mulf {factors} : f32
      %spread = vector.broadcast %p : f32 to vector<2xf32>
      %picked = vector.extract %spread[1] : f32 from vector<2xf32>
      %r = {use}"""
    run = launch(body, {"%x: f32": [1.1, 1.2], "%h: f16": [1.1, 1.2]}, {"%r": use[-3:]})
    assert levels(run) == [("arith.mulf", "order-dependent")] * fusable
