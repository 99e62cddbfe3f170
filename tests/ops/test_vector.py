"""The vector dialect against NumPy. Every thread has its own operands."""

import numpy as np
import pytest

import simgpu
from tests.kernels import evaluate, launch

THREADS = 3
A, B = np.random.default_rng(0).integers(-9, 10, (2, THREADS, 2, 3, 4)).astype(np.int32)
V = "vector<2x3x4xi32>"


def put(whole, where, part):
    result = whole.copy()
    result[where] = part
    return result


def contraction(maps, iterators):
    listed = ", ".join(f"affine_map<(i, j, k, l) -> ({axes})>" for axes in maps)
    kinds = ", ".join(f'"{kind}"' for kind in iterators)
    return f"vector.contract {{indexing_maps = [{listed}], iterator_types = [{kinds}]}}"


ROW = f"%row = vector.extract %b[1, 2] : vector<4xi32> from {V}\n"
ONE = f"%one = vector.extract %b[0, 0, 0] : i32 from {V}\n"
FACE = f"%face = vector.extract %b[0] : vector<3x4xi32> from {V}\n"
CASES = {
    f"%r = vector.extract %a[1, %n] : vector<4xi32> from {V}": lambda a, b, n: a[1, n],
    f"{ROW}%r = vector.insert %row, %a[1, %n] : vector<4xi32> into {V}": lambda a, b, n: put(a, (1, n), b[1, 2]),
    f"{ONE}%r = vector.insert %one, %a[1, 0, 3] : i32 into {V}": lambda a, b, n: put(a, (1, 0, 3), b[0, 0, 0]),
    f"%r = vector.transpose %a, [2, 0, 1] : {V} to vector<4x2x3xi32>": lambda a, b, n: a.transpose(2, 0, 1),
    f"%r = vector.shape_cast %a : {V} to vector<8x3xi32>": lambda a, b, n: a.reshape(8, 3),
    f"%r = vector.bitcast %a : {V} to vector<2x3x16xi8>": lambda a, b, n: a.view(np.int8),
    f"{ROW}%r = vector.broadcast %row : vector<4xi32> to vector<2x4xi32>": lambda a, b, n: np.tile(b[1, 2], (2, 1)),
    f"%r = vector.interleave %a, %b : {V} -> vector<2x3x8xi32>": lambda a, b, n: np.stack([a, b], -1).reshape(2, 3, 8),
    f"%e, %r = vector.deinterleave %a : {V} -> vector<2x3x2xi32>": lambda a, b, n: a[..., 1::2],
    f"%r = vector.shuffle %a, %b [3, 0, 2] : {V}, {V}": lambda a, b, n: np.stack([b[1], a[0], b[0]]),
    f"""%r = vector.extract_strided_slice %a {{offsets = [1, 1], sizes = [1, 2], strides = [1, 1]}}
        : {V} to vector<1x2x4xi32>""": lambda a, b, n: a[1:2, 1:3],
    f"""{ROW}%r = vector.insert_strided_slice %row, %a {{offsets = [0, 1, 0], strides = [1]}}
        : vector<4xi32> into {V}""": lambda a, b, n: put(a, (0, 1), b[1, 2]),
    f"""{ROW}%e:4 = vector.to_elements %row : vector<4xi32>
        %r = vector.from_elements %e#3, %e#0, %e#1, %e#1 : vector<2x2xi32>""": lambda a, b, n: b[1, 2][
        [[3, 0], [1, 1]]
    ],
    "%r = vector.create_mask %n, %c3 : vector<2x4xi1>": lambda a, b, n: np.outer(np.arange(2) < n, np.arange(4) < 3),
    "%r = vector.constant_mask [1, 2] : vector<2x3xi1>": lambda a, b, n: np.array([[1, 1, 0], [0, 0, 0]], bool),
    f"{ROW}%r = vector.reduction <minui>, %row : vector<4xi32> into i32": lambda a, b, n: (
        b[1, 2].view(np.uint32).min().view(np.int32)
    ),
    f"{ROW}%r = vector.reduction <maxsi>, %row : vector<4xi32> into i32": lambda a, b, n: b[1, 2].max(),
    f"{ROW}{ONE}%r = vector.reduction <mul>, %row, %one : vector<4xi32> into i32": lambda a, b, n: (
        b[1, 2].prod(dtype=np.int32) * b[0, 0, 0]
    ),
    f"""{ROW}%m = vector.create_mask %n : vector<4xi1>
        %r = vector.mask %m {{ vector.reduction <add>, %row : vector<4xi32> into i32 }} : vector<4xi1> -> i32""": (
        lambda a, b, n: b[1, 2, :n].sum(dtype=np.int32)
    ),
    f"{ROW}%r = vector.multi_reduction <xor>, %a, %row [0, 1] : {V} to vector<4xi32>": lambda a, b, n: (
        np.bitwise_xor.reduce(a, (0, 1)) ^ b[1, 2]
    ),
    f"{ROW}%r = vector.outerproduct %row, %row : vector<4xi32>, vector<4xi32>": lambda a, b, n: np.outer(
        b[1, 2], b[1, 2]
    ),
    f"""%z = arith.constant dense<1> : vector<2x2xi32>
        %r = {contraction(["i, k, l", "j, k, l", "j, i"], ["parallel"] * 2 + ["reduction"] * 2)} %a, %b, %z
        : {V}, {V} into vector<2x2xi32>""": lambda a, b, n: np.einsum("ikl,jkl->ji", a, b) + 1,
    f"""{FACE}%r, %t = vector.scan <add>, %a, %face {{inclusive = false, reduction_dim = 0}}
        : {V}, vector<3x4xi32>""": lambda a, b, n: np.stack([b[0], b[0] + a[0]]),
}


@pytest.mark.parametrize("body", CASES, ids=lambda body: body.split("vector.")[-1].split()[0])
def test_against_numpy(body):
    numbers = np.arange(THREADS)
    expected = np.array([CASES[body](*operands) for operands in zip(A, B, numbers)])
    element = "i1" if expected.dtype == bool else f"i{8 * expected.itemsize}"
    type = f"vector<{'x'.join(map(str, expected.shape[1:]))}x{element}>" if expected.ndim > 1 else element
    np.testing.assert_array_equal(evaluate(f"%a: {V}, %b: {V}, %n: index", body, type, A, B, numbers), expected)


def test_a_float_sum_ascends_from_its_accumulator_and_rounds_each_time():
    values = np.array([1, 1, -2048, 0.25], np.float16)
    body = "%r = vector.reduction <add>, %v, %start : vector<4xf16> into f16"
    assert evaluate("%v: vector<4xf16>, %start: f16", body, "f16", values, 2048) == 0.25


def test_a_float_sum_with_no_accumulator_starts_from_plus_zero_as_its_lowering_does():
    body = "%r = vector.reduction <add>, %v : vector<4xf32> into f32"
    assert not np.signbit(evaluate("%v: vector<4xf32>", body, "f32", np.full(4, -0.0, np.float32)))


MATRIX = np.arange(1, 21, dtype=np.int32).reshape(4, 5)
PADDED = np.pad(MATRIX, (0, 9), constant_values=-1)


@pytest.mark.parametrize(
    ("axes", "shape", "expected"),
    [
        ("i, j", "2x3", lambda i, j: PADDED[i : i + 2, j : j + 3]),
        ("j, i", "2x3", lambda i, j: PADDED[i : i + 3, j : j + 2].T),
        ("i", "3", lambda i, j: PADDED[i : i + 3, j]),
        ("j, 0", "2x3", lambda i, j: np.tile(PADDED[i, j : j + 2, None], 3)),
    ],
)
def test_a_transfer_pads_past_the_end(axes, shape, expected):
    rows, columns = np.array([0, 3, 2]), np.array([0, 1, 4])
    in_bounds = ", ".join(str(axis == "0").lower() for axis in axes.split(", "))
    body = f"""%pad = arith.constant -1 : i32
      %r = vector.transfer_read %m[%i, %j], %pad {{in_bounds = [{in_bounds}],
          permutation_map = affine_map<(i, j) -> ({axes})>}} : memref<4x5xi32>, vector<{shape}xi32>"""
    got = evaluate("%m: memref<4x5xi32>, %i: index, %j: index", body, f"vector<{shape}xi32>", MATRIX, rows, columns)
    np.testing.assert_array_equal(got, [expected(i, j) for i, j in zip(rows, columns)])


def test_a_transfers_mask_is_in_the_memrefs_order():
    out = np.zeros((4, 5), np.int32)
    body = """%mask = vector.create_mask %c3, %c1 : vector<3x2xi1>
  vector.transfer_write %v, %m[%c2, %c1], %mask {permutation_map = affine_map<(i, j) -> (j, i)>}
      : vector<2x3xi32>, memref<4x5xi32>"""
    launch("%m: memref<4x5xi32>, %v: vector<2x3xi32>", body, out, MATRIX[:2, :3])
    assert (out == put(np.zeros_like(out), (slice(2, 4), 1), [1, 2])).all()


def test_a_mask_around_a_transfer_applies_to_it():
    out = np.zeros((4, 5), np.int32)
    body = """%mask = vector.create_mask %c1, %c2 : vector<2x3xi1>
  vector.mask %mask { vector.transfer_write %v, %m[%c2, %c1] : vector<2x3xi32>, memref<4x5xi32> } : vector<2x3xi1>"""
    launch("%m: memref<4x5xi32>, %v: vector<2x3xi32>", body, out, MATRIX[:2, :3])
    assert (out == put(np.zeros_like(out), (2, slice(1, 3)), [1, 2])).all()


MASK, OFFSETS, OTHER = np.array([1, 0, 1, 1], bool), np.array([4, 999, -5, 0], np.int32), -np.arange(1, 5)
SIGNATURE = "%m: memref<4x5xi32>, %mask: vector<4xi1>, %at: vector<4xi32>, %v: vector<4xi32>"
TYPES = "vector<4xi1>, vector<4xi32>"


@pytest.mark.parametrize(
    ("load", "store", "offsets", "places"),
    [
        ("maskedload", "maskedstore", "", [6, 8, 9]),
        ("expandload", "compressstore", "", [6, 7, 8]),
        ("gather", "scatter", "[%at]", [10, 1, 6]),
    ],
)
def test_masked_memory_operations(load, store, offsets, places):
    operands = f"%m[%c1, %c1]{offsets}, %mask, %v : memref<4x5xi32>, {'vector<4xi32>, ' * bool(offsets)}{TYPES}"
    body = f"%r = vector.{load} {operands} into vector<4xi32>"
    got = evaluate(SIGNATURE, body, "vector<4xi32>", MATRIX, MASK, OFFSETS, OTHER)
    assert (got == put(OTHER, MASK, MATRIX.ravel()[places])).all()
    out = MATRIX.copy()
    launch(SIGNATURE, f"vector.{store} {operands}", out, MASK, OFFSETS, OTHER)
    assert (out.ravel() == put(MATRIX.ravel(), places, OTHER[MASK])).all()


def test_an_index_outside_the_vector_is_poison():
    body = """%x = vector.extract %v[%tid] : i32 from vector<4xi32>
  memref.store %x, %m[%tid] : memref<5xi32>"""
    with pytest.raises(simgpu.KernelFault, match="poison"):
        launch("%m: memref<5xi32>, %v: vector<4xi32>", body, np.zeros(5, np.int32), OTHER, block=5)
