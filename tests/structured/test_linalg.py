import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import simgpu
from simgpu.frontends.mlir.structured import tiles
from tests.structured.functions import check, integers, normal


@pytest.fixture(autouse=True, params=["whole", "ragged"])
def tile_size(request, monkeypatch):
    """Small arrays take the paths of large ones if tiles are smaller still."""
    if request.param == "ragged":
        monkeypatch.setattr(tiles, "_TILE_ELEMENTS", 12)
        monkeypatch.setattr(tiles, "_FEWEST_ELEMENTS", 12)
        monkeypatch.setattr(tiles, "_REDUCED_TOGETHER", 3)


def generic(maps, iterators, ins, outs, body, results="$r0"):
    loops = ", ".join("ijkl"[: len(iterators)])
    maps = ", ".join(f"affine_map<({loops}) -> ({each})>" for each in maps)
    kinds = ", ".join('"parallel"' if kind == "p" else '"reduction"' for kind in iterators)
    count = f":{results.count('$')}" * ("," in results)
    operands = f"ins({ins}) outs({outs})"
    attributes = f"{{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
    return f"%r{count} = linalg.generic {attributes} {operands} {{ {body} }} -> ({results})"


@pytest.mark.parametrize(
    ("name", "formula", "shapes"),
    [
        ("matmul", "mk,kn->mn", [(7, 13), (13, 5)]),
        ("matvec", "mk,k->m", [(17, 11), (11,)]),
        ("dot", "k,k->", [(29,), (29,)]),
        ("batch_matmul", "bmk,bkn->bmn", [(2, 3, 7), (2, 7, 5)]),
        ("batch_reduce_matmul", "bmk,bkn->mn", [(3, 2, 7), (3, 7, 5)]),
        ("mmt4d", "MKmk,NKnk->MNmn", [(2, 3, 2, 2), (1, 3, 3, 2)]),
    ],
)
def test_contractions(name, formula, shapes):
    a, b = (integers(*shape, dtype=np.float16, seed=at) for at, shape in enumerate(shapes))
    product = np.einsum(formula, a.astype(np.float32), b.astype(np.float32))
    c = np.asarray(integers(*product.shape))
    run = check(f"%r = linalg.{name} ins(%a, %b : $a, $b) outs(%c : $c) -> $c", [a, b, c], np.asarray(product + c))
    assert [(each.operation, each.level) for each in run.fidelity] == [(f"linalg.{name}", "order-dependent")]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_reduction_goes_in_the_order_written(dtype):
    a, b = normal(5, 3, 37, dtype=dtype), normal(3, dtype=dtype)
    total = b.copy()
    for i, k in np.ndindex(5, 37):
        total += a[i, :, k]
    check("%r = linalg.reduce {arith.addf} ins(%a : $a) outs(%b : $b) dimensions = [0, 2]", [a, b], total)


def test_a_maximum_keeps_its_nans():
    a, b = normal(3, 23), np.full(3, -np.inf, np.float32)
    a[1, 9] = np.nan
    check("%r = linalg.reduce {arith.maximumf} ins(%a : $a) outs(%b : $b) dimensions = [1]", [a, b], a.max(1))


def test_a_strided_and_dilated_convolution():
    image, kernel = integers(2, 9, 8, 3), integers(3, 2, 3, 4)
    windows = sliding_window_view(image, (3, 4), axis=(1, 2))[:, ::2, :, :, :, ::3]
    expected = np.einsum("nhwcij,ijcf->nhwf", windows, kernel)
    steps = "{strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 3]> : tensor<2xi64>}"
    body = f"%r = linalg.conv_2d_nhwc_hwcf {steps} ins(%a, %b : $a, $b) outs(%c : $c) -> $c"
    check(body, [image, kernel, np.zeros_like(expected)], expected)


def test_transpose_broadcast_and_map():
    a, b = normal(3, 5, 7), normal(7, 5)
    body = """
        %e = tensor.empty() : $r0
        %t = linalg.transpose ins(%a : $a) outs(%e : $r0) permutation = [2, 0, 1]
        %w = linalg.broadcast ins(%b : $b) outs(%e : $r0) dimensions = [1]
        %r = linalg.map {arith.subf} ins(%t, %w : $r0, $r0) outs(%e : $r0)"""
    check(body, [a, b], a.transpose(2, 0, 1) - b[:, None])


def test_argmax_carries_two_totals_and_keeps_the_first():
    a = integers(5, 31)
    body = """^bb0(%x: f32, %most: f32, %at: i32):
        %j = linalg.index 1 : index
        %here = arith.index_cast %j : index to i32
        %more = arith.cmpf ogt, %x, %most : f32
        %m = arith.maximumf %x, %most : f32
        %w = arith.select %more, %here, %at : i32
        linalg.yield %m, %w : f32, i32"""
    start = [np.full(5, -np.inf, np.float32), np.zeros(5, np.int32)]
    text = generic(["i, j", "i", "i"], "pr", "%a : $a", "%b, %c : $b, $c", body, "$r0, $r1")
    check(text, [a, *start], a.max(1), a.argmax(1).astype(np.int32))


def test_outputs_with_different_loops():
    a, b = integers(5, 7), np.zeros(5, np.float32)
    body = """^bb0(%x: f32, %sum: f32, %old: f32):
        %s = arith.addf %x, %sum : f32
        linalg.yield %s, %s : f32, f32"""
    text = generic(["i, j", "i", "i, j"], "pr", "%a : $a", "%b, %a : $b, $a", body, "$r0, $r1")
    check(text, [a, b], a.sum(1), a.cumsum(1))


def test_a_body_that_gathers():
    table, rows = normal(6, 7), np.array([5, 0, 0, 3, 2], np.int32)
    body = """^bb0(%x: i32, %old: f32):
        %i = arith.index_cast %x : i32 to index
        %j = linalg.index 1 : index
        %v = tensor.extract %a[%i, %j] : $a
        linalg.yield %v : f32"""
    check(
        "%e = tensor.empty() : $r0\n" + generic(["i", "i, j"], "pp", "%b : $b", "%e : $r0", body),
        [table, rows],
        table[rows],
    )


def test_a_body_that_branches_runs_only_the_side_taken():
    a = np.array([4, 0, -3, 0, 7], np.int32)
    body = """^bb0(%x: i32, %old: i32):
        %zero = arith.constant 0 : i32
        %many = arith.constant 84 : i32
        %safe = arith.cmpi ne, %x, %zero : i32
        %v = scf.if %safe -> i32 {
          %q = arith.divsi %many, %x : i32
          scf.yield %q : i32
        } else {
          %i = linalg.index 0 : index
          %n = arith.index_cast %i : index to i32
          scf.yield %n : i32
        }
        linalg.yield %v : i32"""
    check(generic(["i", "i"], "p", "%a : $a", "%a : $a", body), [a], np.array([21, 1, -28, 3, 12], np.int32))


def test_pack_pads_and_unpack_crops():
    a = normal(7, 10)
    packed = np.pad(a, ((0, 2), (0, 2)), constant_values=9).reshape(3, 3, 3, 4).transpose(2, 0, 3, 1).copy()
    tiling = "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, 3]"
    start = "%e = tensor.empty() : $r0\n%nine = arith.constant 9.0 : f32\n"
    check(f"{start}%r = linalg.pack %a padding_value(%nine : f32) {tiling} into %e : $a -> $r0", [a], packed)
    check(f"{start}%r = linalg.unpack %a {tiling} into %e : $a -> $r0", [packed], a)


def test_softmax():
    a = normal(3, 11, 2)
    expected = np.exp(a) / np.exp(a).sum(1, keepdims=True)
    check("%r = linalg.softmax dimension(1) ins(%a : $a) outs(%a : $a) -> $a", [a], expected, tolerance=1e-6)


def test_sizes_that_differ_by_lane():
    kernel = simgpu.parse(
        """func.func @f(%a: memref<8x7xf32>, %sums: memref<8xf32>, %copy: memref<8x7xf32>) {
          %t = gpu.thread_id x
          %row = memref.subview %a[%t, 0] [1, %t] [1, 1] : memref<8x7xf32> to memref<?xf32, strided<[1], offset: ?>>
          %to = memref.subview %copy[%t, 0] [1, %t] [1, 1] : memref<8x7xf32> to memref<?xf32, strided<[1], offset: ?>>
          %sum = memref.subview %sums[%t] [1] [1] : memref<8xf32> to memref<f32, strided<[], offset: ?>>
          linalg.reduce {arith.addf} ins(%row : memref<?xf32, strided<[1], offset: ?>>)
            outs(%sum : memref<f32, strided<[], offset: ?>>) dimensions = [0]
          memref.copy %row, %to : memref<?xf32, strided<[1], offset: ?>> to memref<?xf32, strided<[1], offset: ?>>
          return
        }""",
        target="gfx942",
    )
    a, sums, copy = integers(8, 7), np.ones(8, np.float32), np.zeros((8, 7), np.float32)
    kernel.launch(a, sums, copy, block=8)
    np.testing.assert_array_equal(copy, np.tril(a, -1))
    np.testing.assert_array_equal(sums, np.tril(a, -1).sum(1) + 1)


@pytest.mark.parametrize(
    ("name", "dtype", "width"), [("f4E2M1FN", ml_dtypes.float4_e2m1fn, 4), ("f6E2M3FN", ml_dtypes.float6_e2m3fn, 6)]
)
def test_packed_elements(name, dtype, width):
    codes = np.random.default_rng(0).integers(0, 1 << width, (4, 7), np.uint8)
    packed = np.packbits(np.unpackbits(codes.reshape(-1, 1), axis=1, count=width, bitorder="little"), bitorder="little")
    text = f"""func.func @f(%a: tensor<4x7x{name}>) -> tensor<7x4xf32> {{
          %e = tensor.empty() : tensor<7x4x{name}>
          %t = linalg.transpose ins(%a : tensor<4x7x{name}>) outs(%e : tensor<7x4x{name}>) permutation = [1, 0]
          %r = arith.extf %t : tensor<7x4x{name}> to tensor<7x4xf32>
          return %r : tensor<7x4xf32>
        }}"""
    (result,) = simgpu.parse(text, target="gfx950").launch(packed).results
    np.testing.assert_array_equal(result, codes.view(dtype).astype(np.float32).T)


def test_operands_that_disagree_are_refused():
    with pytest.raises(simgpu.InputError, match=r"line 11: linalg.matmul: .*d2 both 3 and 4"):
        c = integers(2, 2)
        check("%r = linalg.matmul ins(%a, %b : $a, $b) outs(%c : $c) -> $c", [integers(2, 3), integers(4, 2), c], c)
