"""The passes on a whole program are judged, or the run says that they are not."""

import pytest

from tests.lowering import sources
from tests.verify.logs import bisected, dumps_of, joined, log_of, planted, thinned

_T = "tensor<16x16xf16>"
# Each layer multiplies the width of the intervals by far more than it does any real error.
_LAYER = """
  %p{1} = linalg.matmul ins(%x{0}, %w : !t, !t) outs(%zeros : tensor<16x16xf32>) -> tensor<16x16xf32>
  %n{1} = arith.truncf %p{1} : tensor<16x16xf32> to !t
  %s{1} = arith.mulf %n{1}, %quarter : !t
  %x{1} = math.tanh %s{1} : !t"""
DEEP = f"""func.func @deep(%x0: !t, %w: !t) -> !t {{
  %zeros = arith.constant dense<0.0> : tensor<16x16xf32>
  %quarter = arith.constant dense<0.25> : !t{"".join(_LAYER.format(n, n + 1) for n in range(10))}
  return %x10 : !t
}}""".replace("!t", _T)
_PASSES = "ConvertElementwiseToLinalgPass", "ElementwiseOpFusionPass", "OutlineDispatchRegionsPass"


def program_of(report):
    return [row["verdict"] for row in report["stages"] if row["kernel"] == report["kernels"][0]["name"]]


@pytest.fixture(scope="module")
def deep():
    dumps = dumps_of(DEEP, "gfx942", "--compile-to=flow")
    return [dumps[0], *thinned(dumps, *_PASSES)]


def test_a_program_too_deep_for_intervals_is_judged_by_estimates(tmp_path, deep):
    _, report = bisected(tmp_path, joined(deep), "--target=gfx942")
    assert "the bounds are estimates" in report["kernels"][0]["inputs"][0]
    assert program_of(report) == ["right"] * 4


def test_a_small_bug_in_such_a_program_is_named(tmp_path, deep):
    _, report = bisected(tmp_path, planted(deep, _PASSES[1], r"2\.500000e-01", "2.560000e-01"), "--target=gfx942")
    assert report["first_bad_pass"] == _PASSES[1]


def test_a_run_does_not_pass_if_numpy_loses_the_program(tmp_path):
    passes = (
        "ElementwiseOpFusionPass",
        "OutlineDispatchRegionsPass",
        "MaterializeInterfacesPass",
        "TranslateAllExecutablesPass",
    )
    dumps = thinned(dumps_of(sources.matmul(4, 4, 4), "gfx942"), *passes)
    assert bisected(tmp_path, joined(dumps))[0] == 0
    for first in passes[:2]:
        status, report = bisected(tmp_path, planted(dumps, first, r"hal\.tensor\.export", "made.up"))
        assert status == 2 and report["summary"].startswith("NOT judged: the passes on the whole program")


def test_a_stage_is_not_called_right_if_the_source_bounds_nothing(tmp_path):
    unfilled = sources.elementwise((4,), "%r = ub.poison : f32")
    status, report = bisected(tmp_path, log_of(a=unfilled, b=unfilled.replace("%r", "%s")), "--target=gfx942")
    assert status == 2 and {row["verdict"] for row in report["stages"]} == {"not run"}


ROUTED = """func.func @route(%x: !x, %at: tensor<6xi32>, %cache: tensor<20x8xf32>) -> tensor<20x8xf32> {
  %e = math.exp %x : !x
  %sorted = iree_linalg_ext.sort dimension(1) ins(%e : !x) outs(%e : !x) {
  ^bb0(%a: f32, %b: f32):
    %p = arith.cmpf ogt, %a, %b : f32
    iree_linalg_ext.yield %p : i1
  } -> !x
  %r = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true)
      ins(%sorted, %at : !x, tensor<6xi32>) outs(%cache : tensor<20x8xf32>) {
  ^bb0(%new: f32, %old: f32):
    %sum = arith.subf %old, %new : f32
    iree_linalg_ext.yield %sum : f32
  } -> tensor<20x8xf32>
  return %r : tensor<20x8xf32>
}""".replace("!x", "tensor<6x8xf32>")


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [("cmpf ogt", "cmpf olt"), (r"sort dimension\(1\)", "sort dimension(0)"), (r"subf (%\w+), (%\w+)", r"subf \2, \1")],
)
def test_a_bug_in_a_program_that_sorts_and_scatters_is_named(tmp_path, pattern, replacement):
    dumps = dumps_of(ROUTED, "gfx942", "--compile-to=flow")
    dumps = [dumps[0], *thinned(dumps, *_PASSES)]
    assert program_of(bisected(tmp_path, joined(dumps), "--target=gfx942")[1]) == ["right"] * 4
    status, report = bisected(tmp_path, planted(dumps, _PASSES[1], pattern, replacement), "--target=gfx942")
    assert (status, report["first_bad_pass"]) == (1, _PASSES[1])


def test_a_pass_that_sends_an_index_out_of_bounds_is_named(tmp_path):
    right = """func.func @f(%x: tensor<4xf32>) -> tensor<f32> {
      %at = arith.constant 3 : index
      %one = tensor.extract %x[%at] : tensor<4xf32>
      %r = tensor.from_elements %one : tensor<f32>
      return %r : tensor<f32>\n}""".replace("func.func", "util.func public").replace("return", "util.return")
    status, report = bisected(tmp_path, log_of(a=right, b=right.replace("3 :", "4 :")), "--target=gfx942")
    assert (status, report["first_bad_pass"]) == (1, "b")


@pytest.mark.parametrize(
    ("unknown", "at", "status", "words"),
    [
        ("made.up", 0, 2, "NOT judged: the passes on main up to b"),
        ("made.up", 1, 0, "right in all 2 distinct stages that ran; 1 could not"),
        ("made.up", 2, 2, "NOT judged: main cannot be run from c on"),
        (
            "stablehlo.negate",
            0,
            0,
            "right in all 2 distinct stages that ran; 1 could not; out of scope: the passes that",
        ),
        ("stablehlo.negate", 2, 2, "NOT judged"),
    ],
)
def test_a_stage_that_cannot_run_fails_the_run_if_it_could_hide_a_bug(tmp_path, unknown, at, status, words):
    bodies = [f"%{name} = arith.negf %x0 : f32\n%r = arith.negf %{name} : f32" for name in "abc"]
    bodies[at] = f'%r = "{unknown}"(%x0) : (f32) -> f32'
    stages = {name: sources.elementwise((4,), body) for name, body in zip("abc", bodies)}
    got, report = bisected(tmp_path, log_of(**stages), "--target=gfx942")
    assert got == status and report["summary"].startswith(words), report["summary"]
