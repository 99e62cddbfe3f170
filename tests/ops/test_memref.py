"""Views of memrefs against NumPy's, and affine indexing against Python's."""

import numpy as np
import pytest

import simgpu
from tests.kernels import LDS, evaluate, launch

DATA = np.arange(48, dtype=np.int32).reshape(2, 4, 6)
M = "memref<2x4x6xi32>"
VIEWS = [
    (f"memref.subview %m[%c1, 1, 1] [1, 3, 2] [1, 1, 3] : {M} to",
     "3x2xi32, strided<[6, 3], offset: ?>", DATA[1, 1:, 1::3]),
    (f"memref.collapse_shape %m [[0, 1], [2]] : {M} into", "8x6xi32", DATA.reshape(8, 6)),
    (f"memref.expand_shape %m [[0], [1], [2, 3]] output_shape [2, 4, 3, 2] : {M} into",
     "2x4x3x2xi32", DATA.reshape(2, 4, 3, 2)),
    (f"memref.transpose %m (i, j, k) -> (k, i, j) : {M} to", "6x2x4xi32, strided<[1, 24, 6]>", DATA.transpose(2, 0, 1)),
    (
        f"memref.reinterpret_cast %m to offset: [5], sizes: [3, 2], strides: [10, 2] : {M} to",
        "3x2xi32, strided<[10, 2], offset: 5>",
        np.array([[5, 7], [15, 17], [25, 27]]),
    ),
]  # fmt: skip


@pytest.mark.parametrize(("view", "type", "expected"), VIEWS, ids=[view.split()[0] for view, _, _ in VIEWS])
def test_views(view, type, expected):
    vector = f"vector<{type.partition(',')[0]}>"
    body = f"""%view = {view} memref<{type}>  %pad = arith.constant -1 : i32
      %r = vector.transfer_read %view[{", ".join(["%c0"] * expected.ndim)}], %pad : memref<{type}>, {vector}"""
    np.testing.assert_array_equal(evaluate(f"%m: {M}", body, vector, DATA)[0], expected)


def test_a_slice_keeps_the_unit_axis_whose_stride_its_type_has():
    type = "memref<1x2xi32, strided<[6, 1]>>"
    body = f"""%view = memref.subview %m[0, 0, 0] [1, 1, 2] [1, 1, 1] : {M} to {type}
      %base, %offset, %sizes:2, %r, %inner = memref.extract_strided_metadata %view
          : {type} -> memref<i32>, index, index, index, index, index"""
    assert evaluate(f"%m: {M}", body, "index", DATA) == 6


def test_dynamic_sizes_come_from_the_array():
    body = """%columns = memref.dim %m, %c1 : memref<?x?xi32>  %last = arith.subi %columns, %c1 : index
      %r = memref.load %m[%c2, %last] : memref<?x?xi32>"""
    assert evaluate("%m: memref<?x?xi32>", body, "i32", DATA[0]) == DATA[0, 2, -1]


def test_a_view_of_bytes():
    body = """%view = memref.view %m[%c8][] : memref<192xi8> to memref<2x5xi32>
      %r = vector.load %view[%c0, %c1] : memref<2x5xi32>, vector<2x2xi32>"""
    assert evaluate("%m: memref<192xi8>", body, "vector<2x2xi32>", DATA).tolist() == [[[3, 4], [8, 9]]]


@pytest.mark.parametrize(
    ("expression", "expected"),
    {
        "x floordiv 4 + x mod 3 * 100": lambda x: x // 4 + x % 3 * 100,
        "(x * -3 + 1) ceildiv 5 - n": lambda x: -((3 * x - 1) // 5) - 7,
        "x floordiv n * n": lambda x: x // 7 * 7,
    }.items(),
)
def test_affine_division_rounds_as_python_does(expression, expected):
    values = np.arange(-20, 20)
    body = f"%r = affine.apply affine_map<(x)[n] -> ({expression})>(%x)[%c7]"
    assert evaluate("%x: index", body, "index", values).tolist() == [expected(x) for x in values.tolist()]


@pytest.mark.parametrize("basis", ["%c3, 4", "2, %c3, 4"])
def test_the_first_digit_is_unbounded(basis):
    values = np.arange(-30, 60)
    body = f"""%d:3 = affine.delinearize_index %x into ({basis}) : index, index, index
      %r = affine.linearize_index [%d#0, %d#1, %d#2] by (9, 10, 10) : index"""
    assert (
        evaluate("%x: index", body, "index", values) == values // 12 * 100 + values // 4 % 3 * 10 + values % 4
    ).all()


def test_affine_loops_and_accesses():
    out = np.zeros(8, np.int64)
    body = """affine.for %i = 1 to min affine_map<()[n] -> (n, 100)>()[%c7] step 2 {
    affine.store %i, %m[%i + 1] : memref<8xindex>
  }"""
    launch("%m: memref<8xindex>", body, out)
    assert out.tolist() == [0, 0, 1, 0, 3, 0, 5, 0]


@pytest.mark.parametrize(
    ("swizzle", "column"), [("rotate_rows", lambda i, j: (i + j) % 4), ("xor_shuffle", lambda i, j: i ^ j)]
)
def test_a_swizzle_hint_moves_runs_within_their_row(swizzle, column):
    type = f"memref<32xindex, {LDS}>"
    body = f"""%plain = memref.alloc() : {type}
      %hinted = iree_codegen.swizzle_hint %plain[#iree_codegen.{swizzle}<8, 2>] : {type}
      %v = vector.step : vector<32xindex>
      vector.store %v, %hinted[%c0] : {type}, vector<32xindex>
      %r = vector.load %plain[%c0] : {type}, vector<32xindex>"""
    runs = evaluate("", body, "vector<32xindex>").reshape(4, 4, 2)
    assert all(runs[i, column(i, j)].tolist() == [8 * i + 2 * j, 8 * i + 2 * j + 1] for i, j in np.ndindex(4, 4))


def test_a_swizzle_on_the_allocation_is_bypassed_only_by_a_load_straight_into_lds():
    source, out, lds = np.arange(64, dtype=np.int32), np.zeros(64, np.int32), f"memref<64xi32, {LDS}>"
    body = f"""%lds = memref.alloc() {{iree_codegen.swizzle = #iree_codegen.xor_shuffle<8, 1>}} : {lds}
  amdgpu.gather_to_lds %a[%tid], %lds[%c0] : i32, memref<64xi32>, {lds}
  %x = memref.load %lds[%tid] : {lds}
  memref.store %x, %out[%tid] : memref<64xi32>"""
    launch("%a: memref<64xi32>, %out: memref<64xi32>", body, source, out, block=64)
    assert out.tolist() == [8 * row + (column ^ row) for row, column in np.ndindex(8, 8)]


def test_a_load_straight_into_lds_then_a_transposing_one():
    source, out = np.arange(256, dtype=np.float16).reshape(4, 4, 16), np.zeros((4, 16, 4), np.float16)
    lds = f"memref<256xf16, {LDS}>"
    body = f"""%lds = memref.alloc() : {lds}
  %pair = arith.muli %tid, %c2 : index  %later = arith.addi %pair, %c128 : index  %quad = arith.muli %tid, %c4 : index
  amdgpu.gather_to_lds %a[%pair], %lds[%c0] : vector<2xf16>, memref<256xf16>, {lds}
  amdgpu.gather_to_lds %a[%later], %lds[%c128] : vector<2xf16>, memref<256xf16>, {lds}
  gpu.barrier
  %v = amdgpu.transpose_load %lds[%quad] : {lds} -> vector<4xf16>
  vector.store %v, %b[%quad] : memref<256xf16>, vector<4xf16>"""
    launch("%a: memref<256xf16>, %b: memref<256xf16>", body, source, out, block=64, target="gfx950")
    assert (out == source.transpose(0, 2, 1)).all()


@pytest.mark.parametrize(("number", "result", "levels"), [(1, 11, []), (6, 6, []), (7, 6, ["assumed"])])
def test_a_bare_atomic_kind_that_older_releases_meant_otherwise_is_assumed(number, result, levels):
    """Today these are addi, maxs and maxu. They were addi, minimumf, which cannot be meant here, and mins."""
    text = f"""func.func @f(%m: memref<i32>, %v: i32) {{
      %old = "memref.atomic_rmw"(%v, %m) <{{kind = {number} : i64}}> : (i32, memref<i32>) -> i32
      return
    }}"""
    memory = np.int32([5])
    run = simgpu.parse(text, target="gfx942").launch(memory, 6)
    assert (memory[0], [record.level for record in run.fidelity]) == (result, levels)
