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
        assert status == 2 and "the dispatches are right" in report["summary"]


def test_a_stage_is_not_called_right_if_the_source_bounds_nothing(tmp_path):
    unfilled = sources.elementwise((4,), "%r = ub.poison : f32")
    status, report = bisected(tmp_path, log_of(a=unfilled, b=unfilled.replace("%r", "%s")), "--target=gfx942")
    assert status == 2 and {row["verdict"] for row in report["stages"]} == {"not run"}
