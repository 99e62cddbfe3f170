"""Sources as torch-mlir prints them, with weights, assertions and sizes in i64. They are held to plain NumPy."""

import numpy as np
import pytest

import simgpu
from simgpu.numerics.dtypes import FLOAT_DTYPES
from tests.lowering.checks import assert_mlir_accepts, compiled
from tests.lowering.sources import function, generic

TABLE = np.random.default_rng(0).integers(-9, 9, (5, 3)).astype(np.float32)

# Embeds pairs of tokens, flattens each pair, and takes from it its sum, with `keepdim`.
EMBEDDING = f"""#map = affine_map<(d0, d1) -> (d0, d1)>
#row = affine_map<(d0, d1) -> (d0, 0)>
module attributes {{torch.debug_module_name = "Model"}} {{
  func.func @main(%tokens: tensor<?x2xi64>) -> tensor<?x6xf32> {{
    %c0 = arith.constant 0 : index
    %c5 = arith.constant 5 : index
    %c0_i64 = arith.constant 0 : i64
    %c1_i64 = arith.constant 1 : i64
    %c6_i64 = arith.constant 6 : i64
    %zero = arith.constant 0.000000e+00 : f32
    %table = arith.constant dense_resource<torch_tensor_5_3_torch.float32> : tensor<5x3xf32>
    %dim = tensor.dim %tokens, %c0 : tensor<?x2xi64>
    %0 = tensor.empty(%dim) : tensor<?x2x3xf32>
    %1 = linalg.generic {{iterator_types = ["parallel", "parallel", "parallel"],
        indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>]}}
        ins(%tokens : tensor<?x2xi64>) outs(%0 : tensor<?x2x3xf32>) {{
    ^bb0(%in: i64, %out: f32):
      %token = arith.index_cast %in : i64 to index
      %column = linalg.index 2 : index
      %fits = arith.cmpi ult, %token, %c5 : index
      cf.assert %fits, "index must be smaller than dim size"
      %extracted = tensor.extract %table[%token, %column] : tensor<5x3xf32>
      linalg.yield %extracted : f32
    }} -> tensor<?x2x3xf32>
    %2 = arith.index_cast %dim : index to i64
    %3 = arith.cmpi slt, %2, %c0_i64 : i64
    %4 = arith.select %3, %c1_i64, %2 : i64
    %5 = arith.cmpi sgt, %4, %c1_i64 : i64
    cf.assert %5, "it needs two rows"
    %6 = arith.muli %2, %c6_i64 : i64
    %7 = arith.divsi %6, %4 : i64
    %shape = tensor.from_elements %4, %7 : tensor<2xi64>
    %flat = tensor.reshape %1(%shape) : (tensor<?x2x3xf32>, tensor<2xi64>) -> tensor<?x6xf32>
    %rows = arith.index_cast %4 : i64 to index
    %8 = tensor.empty(%rows) : tensor<?x1xf32>
    %9 = linalg.fill ins(%zero : f32) outs(%8 : tensor<?x1xf32>) -> tensor<?x1xf32>
    %sums = linalg.generic {{indexing_maps = [#map, #row], iterator_types = ["parallel", "reduction"]}}
        ins(%flat : tensor<?x6xf32>) outs(%9 : tensor<?x1xf32>) {{
    ^bb0(%in: f32, %out: f32):
      %sum = arith.addf %in, %out : f32
      linalg.yield %sum : f32
    }} -> tensor<?x1xf32>
    %10 = linalg.generic {{indexing_maps = [#row, #map], iterator_types = ["parallel", "parallel"]}}
        ins(%sums : tensor<?x1xf32>) outs(%flat : tensor<?x6xf32>) {{
    ^bb0(%in: f32, %out: f32):
      %less = arith.subf %out, %in : f32
      linalg.yield %less : f32
    }} -> tensor<?x6xf32>
    return %10 : tensor<?x6xf32>
  }}
}}
{{-# dialect_resources: {{ builtin: {{ torch_tensor_5_3_torch.float32: "0x04000000{TABLE.tobytes().hex()}" }} }} #-}}
"""

# Writes three elements into a row, joins that to the other matrix, and takes the first three columns.
SLICES = """func.func @f(%a: tensor<?x?xi32>, %b: tensor<?x?xi32>, %v: tensor<3xi32>, %row: index)
    -> (tensor<?x?xi32>, tensor<2x3xi32>) {
  %c = tensor.insert_slice %v into %a[%row, 1] [1, 3] [1, 2] : tensor<3xi32> into tensor<?x?xi32>
  %d = tensor.concat dim(1) %b, %c : (tensor<?x?xi32>, tensor<?x?xi32>) -> tensor<?x?xi32>
  %e = tensor.extract_slice %b[0, 0] [2, 3] [1, 1] : tensor<?x?xi32> to tensor<2x3xi32>
  return %d, %e : tensor<?x?xi32>, tensor<2x3xi32>
}"""


def embedded(tokens):
    out = np.empty((len(tokens), 6), np.float32)
    compiled(EMBEDDING, "gfx1201").kernel.launch(np.int64(tokens), out)
    return out


def test_a_model_with_weights():
    tokens = np.arange(14).reshape(7, 2) % 5
    flat = TABLE[tokens].reshape(7, 6)
    np.testing.assert_array_equal(embedded(tokens), flat - flat.sum(1, keepdims=True))


def test_its_assertions_are_kept():
    with pytest.raises(simgpu.InputError, match=r"line 29: .*it needs two rows"):
        embedded([[0, 1]])
    with pytest.raises(simgpu.KernelFault, match="assertion"):
        embedded([[0, 1], [2, 5]])


def sliced(a, b):
    results = np.empty((len(b), a.shape[1] + b.shape[1]), np.int32), np.empty((2, 3), np.int32)
    compiled(SLICES, "gfx942").kernel.launch(a, b, np.int32([-1, -2, -3]), 1, *results)
    return results


def test_slices():
    a, b = np.arange(21, dtype=np.int32).reshape(3, 7), np.arange(50, 62, dtype=np.int32).reshape(3, 4)
    joined, corner = sliced(a, b)
    a[1, 1:6:2] = -1, -2, -3
    np.testing.assert_array_equal(joined, np.hstack([b, a]))
    np.testing.assert_array_equal(corner, b[:2, :3])


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ((3, 5), (3, 4), "line 3: .* past the end"),
        ((3, 7), (2, 4), "line 4: .* differ in size along axis 0"),
        ((3, 7), (3, 2), "line 5: .* past the end"),
    ],
)
def test_slices_that_do_not_fit_are_refused(a, b, message):
    with pytest.raises(simgpu.InputError, match=message):
        sliced(np.zeros(a, np.int32), np.zeros(b, np.int32))


@pytest.mark.parametrize(
    "operation",
    [
        "tensor.concat dim(0) %x, %x : (tensor<?xi8>, tensor<?xi8>) ->",
        "tensor.pad %x low[1] high[1] {\n^bb0(%i: index):\n tensor.yield %zero : i8\n} : tensor<?xi8> to",
    ],
)
def test_a_static_result_of_dynamic_parts_is_checked(operation):
    lines = "%zero = arith.constant 0 : i8", f"%result = {operation} tensor<4xi8>"
    kernel = simgpu.compile(function([("x", "tensor<?xi8>")], "tensor<4xi8>", *lines), target="gfx942")
    with pytest.raises(simgpu.InputError, match="its result must have a size of 4"):
        kernel.launch(np.zeros(3, np.int8), np.zeros(4, np.int8))


def test_mlir_verifies_every_stage():
    assert_mlir_accepts([compiled(EMBEDDING, "gfx1201"), compiled(SLICES, "gfx942")])


@pytest.mark.parametrize(
    ("element", "elements", "widen", "expected"),
    [
        ("f16", "0x7C00, -0.1, 1.0", "extf", np.float16([np.inf, -0.1, 1])),
        ("f8E4M3FN", "0.3, -3.0, 448.0", "extf", np.array([0.3, -3, 448], FLOAT_DTYPES["f8E4M3FN"])),
        ("i1", "true, false, true", "uitofp", [1, 0, 1]),
        ("i4", "-8, 7, -1", "sitofp", [-8, 7, -1]),
        ("i64", "-1, 5000000000, 3", "sitofp", [-1, 5e9, 3]),
    ],
)
def test_constants_of_each_width(element, elements, widen, expected):
    own, wide, out = f"tensor<3x{element}>", "tensor<3xf64>", np.empty(3)
    lines = (
        f"%c = arith.constant dense<[{elements}]> : {own}",
        f"%e = tensor.empty() : {wide}",
        generic("result", "i->i", [("c", own)], ("e", wide), f"%r = arith.{widen} %x0 : {element} to f64"),
    )
    simgpu.compile(function([], wide, *lines), target="gfx950").launch(out)
    np.testing.assert_array_equal(out, np.array(expected, float))


def test_an_affine_index_in_a_body():
    row, x, out = "tensor<7xi32>", np.arange(7, dtype=np.int32), np.empty(7, np.int32)
    body = f"""%i = linalg.index 0 : index
        %j = affine.apply affine_map<(i) -> ((i - 3) mod 7)>(%i)
        %r = tensor.extract %x[%j] : {row}"""
    source = function([("x", row)], row, generic("result", "i->i", [("x", row)], ("x", row), body))
    simgpu.compile(source, target="gfx942").launch(x, out)
    np.testing.assert_array_equal(out, np.roll(x, 3))
