"""Each way of indexing, viewing and returning tensors, in machine code, against the NumPy reference."""

import pytest

from simgpu.testing.networks import Network
from tests.lowering.checks import assert_runs_right, compiled
from tests.lowering.sources import filled, function, generic

X, ROW, COLUMN, SQUARE = "tensor<5x6xf32>", "tensor<6xf32>", "tensor<5xf32>", "tensor<5x5xf32>"
STRIDED = "strides = dense<2> : tensor<2xi64>"
LESS = "%r = arith.cmpf olt, %x0, %x1 : f32"
SUM = "%r = arith.addf %acc, %x0 : f32"


def window(name, image, filter, result, steps="", start=None):
    image, filter, result = (f"tensor<{shape}xf32>" for shape in (image, filter, result))
    arguments = [("x", image), *[("w", filter)] * ("pooling" not in name)]
    lines = [f"%w = tensor.empty() : {filter}"] * ("pooling" in name)
    operation = f"%result = linalg.{name} {{{steps}}} ins(%x, %w : {image}, {filter}) outs(%c : {result}) -> {result}"
    return function(arguments, result, *lines, filled("c", result, "f32", start), operation)


# The source, and its number of kernels.
SOURCES = {
    "pooling": (window("pooling_nhwc_max", "1x7x9x3", "3x3", "1x3x4x3", STRIDED, "-9.0"), 1),
    "depthwise": (window("depthwise_conv_2d_nchw_chw", "1x3x5x9", "3x2x2", "1x3x4x8"), 1),
    "channels first": (window("conv_2d_nchw_fchw", "1x3x4x11", "5x3x2x3", "1x5x2x5", STRIDED), 1),
    "an image of any size": (
        """func.func @f(%x: tensor<1x?x3xf16>, %w: tensor<3x3x4xf16>) -> tensor<1x?x4xf32> {
          %c1 = arith.constant 1 : index
          %zero = arith.constant 0.0 : f32
          %length = tensor.dim %x, %c1 : tensor<1x?x3xf16>
          %size = affine.apply affine_map<()[n] -> ((n - 3) floordiv 2 + 1)>()[%length]
          %e = tensor.empty(%size) : tensor<1x?x4xf32>
          %c = linalg.fill ins(%zero : f32) outs(%e : tensor<1x?x4xf32>) -> tensor<1x?x4xf32>
          %y = linalg.conv_1d_nwc_wcf {strides = dense<2> : tensor<1xi64>}
              ins(%x, %w : tensor<1x?x3xf16>, tensor<3x3x4xf16>) outs(%c : tensor<1x?x4xf32>) -> tensor<1x?x4xf32>
          return %y : tensor<1x?x4xf32>
        }""",
        1,
    ),
    "a diagonal": (
        function(
            [("x", SQUARE), ("c", COLUMN)], COLUMN, generic("result", "ii->i", [("x", SQUARE)], ("c", COLUMN), SUM)
        ),
        1,
    ),
    "named operations, and results of several shapes": (
        f"""func.func @f(%x: {X}, %v: {ROW}, %c: {COLUMN}) -> ({COLUMN}, {X}, {X}, {ROW}, {COLUMN}) {{
          %e = tensor.empty() : {X}
          %b = linalg.broadcast ins(%v : {ROW}) outs(%e : {X}) dimensions = [0]
          %m = linalg.map {{arith.mulf}} ins(%x, %b : {X}, {X}) outs(%e : {X})
          %s = linalg.reduce {{arith.addf}} ins(%m : {X}) outs(%c : {COLUMN}) dimensions = [1]
          %a = linalg.add ins(%m, %x : {X}, {X}) outs(%e : {X}) -> {X}
          return %s, %a, %a, %v, %s : {COLUMN}, {X}, {X}, {ROW}, {COLUMN}
        }}""",
        4,
    ),
    "an epilogue that forks, transposes and has several results": (
        f"""func.func @f(%x: {SQUARE}) -> ({SQUARE}, tensor<5x5xi1>, {SQUARE}) {{
          %p = linalg.matmul ins(%x, %x : {SQUARE}, {SQUARE}) outs(%x : {SQUARE}) -> {SQUARE}
          %t = linalg.transpose ins(%p : {SQUARE}) outs(%x : {SQUARE}) permutation = [1, 0]
          %n = linalg.negf ins(%p : {SQUARE}) outs(%p : {SQUARE}) -> {SQUARE}
          %e = tensor.empty() : tensor<5x5xi1>
          {generic("less", "ij,ij->ij", [("n", SQUARE), ("p", SQUARE)], ("e", "tensor<5x5xi1>"), LESS)}
          return %t, %less, %p : {SQUARE}, tensor<5x5xi1>, {SQUARE}
        }}""",
        1,
    ),
    "a product plus its transpose": (
        function(
            [("x", SQUARE)],
            SQUARE,
            f"%p = linalg.matmul ins(%x, %x : {SQUARE}, {SQUARE}) outs(%x : {SQUARE}) -> {SQUARE}",
            generic("result", "ji->ij", [("p", SQUARE)], ("p", SQUARE), SUM),
        ),
        2,
    ),
    "reshapes and slices": (
        function(
            [("x", X), ("scale", "f32")],
            "tensor<2x2xf32>",
            generic("scaled", "ij->ij", [("x", X)], ("x", X), "%r = arith.mulf %x0, %scale : f32"),
            f"%e = tensor.expand_shape %scaled [[0], [1, 2]] output_shape [5, 2, 3] : {X} into tensor<5x2x3xf32>",
            "%result = tensor.extract_slice %e[1, 1, 0] [2, 1, 2] [3, 1, 2] : tensor<5x2x3xf32> to tensor<2x2xf32>",
        ),
        2,
    ),
    "a gather of sums": (
        function(
            [("x", X), ("c", COLUMN), ("at", "tensor<7xi32>")],
            "tensor<7xf32>",
            generic("sums", "ij->i", [("x", X)], ("c", COLUMN), SUM),
            "%e = tensor.empty() : tensor<7xf32>",
            generic(
                "result",
                "i->i",
                [("at", "tensor<7xi32>")],
                ("e", "tensor<7xf32>"),
                f"%i = arith.index_cast %x0 : i32 to index\n%r = tensor.extract %sums[%i] : {COLUMN}",
            ),
        ),
        2,
    ),
    "a padded operand of a product with an epilogue": (
        Network(
            [
                ("matrix", -3, 2),
                ("pad", 1, 1),
                ("subtract", "addf", 1),
                ("pad", 1, 1),
                ("matmul", "f32", 2, False),
                ("bias", 1),
            ]
        ).source,
        3,
    ),
    "attention with a mask": (
        """func.func @f(%q: tensor<2x3x4xf32>, %k: tensor<2x5x4xf32>, %m: tensor<3x5xi1>, %s: f32)
            -> tensor<2x3x4xf32> {
          %o = iree_linalg_ext.attention <indexing_maps = [affine_map<(h, m, e, d, n) -> (h, m, d)>,
              affine_map<(h, m, e, d, n) -> (h, n, d)>, affine_map<(h, m, e, d, n) -> (h, n, e)>,
              affine_map<(h, m, e, d, n) -> ()>, affine_map<(h, m, e, d, n) -> (m, n)>,
              affine_map<(h, m, e, d, n) -> (h, m, e)>]>
              ins(%q, %k, %k, %s, %m : tensor<2x3x4xf32>, tensor<2x5x4xf32>, tensor<2x5x4xf32>, f32, tensor<3x5xi1>)
              outs(%q : tensor<2x3x4xf32>) {
          ^bb0(%score: f32):
            %negated = arith.negf %score : f32
            iree_linalg_ext.yield %negated : f32
          } -> tensor<2x3x4xf32>
          return %o : tensor<2x3x4xf32>
        }""",
        4,
    ),
}


@pytest.mark.parametrize(("source", "kernels"), SOURCES.values(), ids=SOURCES)
def test_it_gives_what_the_source_allows(source, kernels):
    assert_runs_right(source, "gfx90a")
    assert compiled(source, "gfx90a").stages[-1].count("llvm.func") == kernels
