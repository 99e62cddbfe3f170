"""What IREE 3.1 and 3.7 print, and today's does not."""

from contextlib import nullcontext

import numpy as np
import pytest

import simgpu
from simgpu.ir.mlir import read_mlir
from tests.kernels import launch
from tests.structured.functions import integers

TILES = "outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 4]"
PLAIN, PACKED = "memref<3x8xf32>", "memref<2x2x2x4xf32>"
CUTS = "1x128xindex, strided<[128, 1]", "128xindex, strided<[1]"


def test_irees_own_pack_and_unpack():
    plain, packed, again = integers(3, 8), np.zeros((2, 2, 2, 4), np.float32), np.zeros((3, 8), np.float32)
    body = f"""%nine = arith.constant 9.0 : f32
        iree_linalg_ext.pack %a padding_value(%nine : f32) {TILES} into %b : ({PLAIN} {PACKED})
        iree_linalg_ext.unpack %b {TILES} into %c : ({PACKED} {PLAIN})"""
    launch(f"%a: {PLAIN}, %b: {PACKED}, %c: {PLAIN}", body, plain, packed, again)
    padded = np.pad(plain, [(0, 1), (0, 0)], constant_values=9)
    np.testing.assert_array_equal(packed, padded.reshape(2, 2, 2, 4).transpose(2, 0, 1, 3))
    np.testing.assert_array_equal(again, plain)


def test_an_allocation_whose_size_varies_within_a_bound():
    body = """%n = affine.min affine_map<(i) -> (i + 1, 3)>(%wg)
        %own = memref.alloca(%n) : memref<?xindex>
        scf.for %i = %c0 to %n step %c1 { memref.store %i, %own[%i] : memref<?xindex> }
        %size = memref.dim %own, %c0 : memref<?xindex>
        %at = arith.subi %size, %c1 : index
        %last = memref.load %own[%at] : memref<?xindex>
        memref.store %last, %out[%wg] : memref<5xindex>"""
    out = np.zeros(5, np.int64)
    launch("%out: memref<5xindex>", body, out, grid=5)
    assert out.tolist() == [0, 1, 2, 2, 2]


def test_scales_that_follow_their_operands_move_behind_both():
    types = ["vector<32xf4E2M1FN>", "vector<1xf8E8M0FNU>"] * 2 + ["vector<4xf32>"]
    maps = ", ".join(f"affine_map<() -> ({number})>" for number in range(5))
    text = f"""func.func @f({", ".join(f"%{name}: {type}" for name, type in zip("asbtc", types))}) {{
        %d = "iree_codegen.inner_tiled"(%a, %s, %b, %t, %c) {{indexing_maps = [{maps}]}}
          : ({", ".join(types)}) -> vector<4xf32>
        return }}"""
    op = next(op for op in read_mlir(text).walk() if op.name == "iree_codegen.inner_tiled")
    assert [operand.name for operand in op.operands] == ["%a", "%b", "%s", "%t", "%c"]
    assert [map.results[0] for map in op.attributes["indexing_maps"]] == [0, 2, 1, 3, 4]


def numbered(kind, name="old"):
    return f'%{name} = "memref.atomic_rmw"(%v, %m) <{{kind = {kind} : i64}}> : (i32, memref<i32>) -> i32\n'


AGE = '"memref.assume_alignment"(%m) <{alignment = 4 : i32}> : (memref<i32>) -> ()\n'


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (numbered(2), 12 & 10),
        (AGE + numbered(2), 10),
        (AGE + "%old = memref.atomic_rmw andi %v, %m[] : (i32, memref<i32>) -> i32", 12 & 10),
        (numbered(11, "first") + numbered(12), (12 | 10) & 10),
    ],
)
def test_an_atomics_number_is_read_by_the_age_of_its_file(body, expected):
    cell = np.array(12, np.int32)
    simgpu.parse(f"func.func @f(%m: memref<i32>, %v: i32) {{\n{body}\nreturn }}", target="gfx942").launch(cell, 10)
    assert cell == expected


@pytest.mark.parametrize("row", ["%wg", "%c0"])
def test_a_copy_between_two_cuts_of_one_place_is_no_race(row):
    whole, plane, line = "memref<2x128xindex>", *(f"memref<{x}, offset: ?>>" for x in CUTS)
    body = f"""%plane = memref.subview %out[%wg, 0] [1, 128] [1, 1] : {whole} to {plane}
        %line = memref.subview %plane[0, 0] [1, 128] [1, 1] : {plane} to {line}
        %again = memref.subview %out[{row}, 0] [1, 128] [1, 1] : {whole} to {line}
        memref.store %gid, %line[%tid] : {line}
        memref.copy %line, %again : {line} to {line}"""
    with nullcontext() if row == "%wg" else pytest.raises(simgpu.KernelFault, match="race"):
        launch(f"%out: {whole}", body, np.zeros((2, 128), np.int64), grid=2, block=128)
