"""IREE's own structured operations."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tests.kernels import execute
from tests.structured.functions import check, integers, normal, source

GREATER = """{
    ^bb0(%x: f32, %y: f32):
      %more = arith.cmpf ogt, %x, %y : f32
      iree_linalg_ext.yield %more : i1
    }"""
SUM = """{
    ^bb0(%x: f32, %y: f32):
      %sum = arith.addf %x, %y : f32
      iree_linalg_ext.yield %sum : f32
    }"""


@pytest.mark.parametrize("mask", [np.tri(5, 9, 2, bool), normal(5, 9)], ids=["boolean", "additive"])
def test_attention(mask):
    q, k, v = normal(2, 5, 8), normal(2, 9, 8), normal(2, 3, 9)
    weights = np.exp(0.25 * q @ k.swapaxes(1, 2) + (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask))
    expected = (weights / weights.sum(-1, keepdims=True) @ v.swapaxes(1, 2)).astype(np.float32)
    maps = ", ".join(
        f"affine_map<(b, m, n, d, s) -> ({x})>" for x in ("b, m, d", "b, s, d", "b, n, s", "", "m, s", "b, m, n")
    )
    body = f"""%scale = arith.constant 0.25 : f32
        %e = tensor.empty() : $r0
        %r = iree_linalg_ext.attention {{indexing_maps = [{maps}]}}
          ins(%a, %b, %c, %scale, %d : $a, $b, $c, f32, $d) outs(%e : $r0) {{
        ^bb0(%score: f32):
          iree_linalg_ext.yield %score : f32
        }} -> $r0"""
    check(body, [q, k, v, mask], expected, tolerance=1e-5)


def test_gather():
    table, where = normal(4, 5, 3), np.array([[4, 0], [1, 3], [1, 3]], np.int32)
    body = """%e = tensor.empty() : $r0
        %r = iree_linalg_ext.gather dimension_map = [1, 0] ins(%a, %b : $a, $b) outs(%e : $r0) -> $r0"""
    check(body, [table, where], table[where[:, 1], where[:, 0]])


@pytest.mark.parametrize(("rows", "unique"), [([3, 0, 2], "true"), ([3, 0, 3], "false")])
def test_scatter(rows, unique):
    updates, original = integers(3, 5), integers(4, 5)
    expected = original.copy()
    np.add.at(expected, rows, updates)
    body = f"""%r = iree_linalg_ext.scatter dimension_map = [0] unique_indices({unique})
        ins(%a, %b : $a, $b) outs(%c : $c) {SUM} -> $c"""
    check(body, [updates, np.array(rows, np.int32), original], expected)


@pytest.mark.parametrize("inclusive", [True, False])
def test_scan(inclusive):
    a, start = integers(6, 3), integers(3)
    expected = a.cumsum(0) if inclusive else a.cumsum(0) - a + start
    body = f"""%r:2 = iree_linalg_ext.scan dimension(0) inclusive({str(inclusive).lower()})
        ins(%a : $a) outs(%a, %b : $a, $b) {SUM} -> $a, $b"""
    check(body, [a, start], expected, expected[-1])


@pytest.mark.parametrize("inputs", ["ins(%a, %b : $a, $b)", ""], ids=["with inputs", "older, in place"])
def test_sort_moves_all_its_operands(inputs):
    keys, labels = normal(3, 7), np.arange(21, dtype=np.int32).reshape(3, 7)
    order = np.argsort(-keys)
    body = """%r:2 = iree_linalg_ext.sort dimension(1) INPUTS outs(%a, %b : $a, $b) {
        ^bb0(%x: f32, %y: f32, %i: i32, %j: i32):
          %more = arith.cmpf ogt, %x, %y : f32
          iree_linalg_ext.yield %more : i1
        } -> $a, $b"""
    check(
        body.replace("INPUTS", inputs), [keys, labels], *(np.take_along_axis(each, order, 1) for each in (keys, labels))
    )


def test_top_k_prefers_the_first_of_equals():
    a = integers(2, 19)
    order = np.argsort(-a, kind="stable")[:, :4]
    body = f"%r:2 = iree_linalg_ext.topk dimension(1) ins(%a : $a) outs(%b, %c : $b, $c) {GREATER} -> $b, $c"
    start = [np.full((2, 4), -np.inf, np.float32), np.zeros((2, 4), np.int32)]
    check(body, [a, *start], np.take_along_axis(a, order, 1), order.astype(np.int32))


def test_arg_compare():
    a, start = integers(11, 3), [np.full(3, -np.inf, np.float32), np.zeros(3, np.int32)]
    body = f"""%r:2 = iree_linalg_ext.arg_compare dimension(0) ins(%a : $a) outs(%b, %c : $b, $c)
        index_base(%c5 : index) {GREATER} -> $b, $c"""
    check(body, [a, *start], a.max(0), a.argmax(0).astype(np.int32) + 5)


def test_im2col_of_a_tile():
    image = normal(7, 6, 2)
    columns = sliding_window_view(image, (3, 2), axis=(0, 1))[::2].transpose(0, 1, 3, 4, 2).reshape(15, 12)
    body = """%e = tensor.empty() : $r0
        %r = iree_linalg_ext.im2col strides = [2, 1] dilations = [1, 1] kernel_size = [3, 2] offsets = [%c4, 3]
          output_sizes = [[3, 5], [3, 2, 2]] batch_pos = [] m_pos = [0, 1] k_pos = [2] input_k_perm = [0, 1, 2]
          output_perm = [1, 0] ins(%a : $a) outs(%e : $r0) -> $r0"""
    check(body, [image], columns[4:11, 3:].T)
    older = """%e = tensor.empty() : $r0
        %r = iree_linalg_ext.im2col strides = [2, 1] dilations = [1, 1] kernel_size = [3, 2]
          m_offset = [%c1, 2] * [5, 1] k_offset = [3] * [1] batch_pos = [] m_pos = [0, 1] k_pos = [2]
          ins(%a : $a) outs(%e : $r0) -> $r0"""
    check(older, [image], columns.reshape(3, 5, 12)[1:, 2:, 3:])


def test_map_store_and_load():
    a, b = normal(3, 4), normal(4, 3)
    body = """%r = iree_linalg_ext.map_store %a into %b {
        ^bb0(%i: index, %j: index):
          %wanted = arith.cmpi ule, %i, %j : index
          iree_linalg_ext.yield %j, %i, %wanted : index, index, i1
        } : $a into $b -> $b"""
    check(body, [a, b], np.where(np.tri(4, 3), a.T, b))
    body = """%r = iree_linalg_ext.map_load %a into %b {
        ^bb0(%i: index, %j: index):
          %back = arith.subi %j, %c1 : index
          %padding = arith.constant 2.0 : f32
          iree_linalg_ext.yield %i, %back, %padding : index, index, f32
        } : $a into $b -> $b"""
    check(body, [a, b], np.pad(a, 1, constant_values=2)[1:, :3])


def test_transfer_gather():
    table, rows = normal(6, 5), np.array([4, 0, 2], np.int32)
    body = """%zero = arith.constant 0 : i32
        %padding = arith.constant 7.0 : f32
        %read = vector.transfer_read %b[%c0], %zero : $b, vector<3xi32>
        %rows = arith.index_cast %read : vector<3xi32> to vector<3xindex>
        %mask = vector.create_mask %c3 : vector<4xi1>
        %v = iree_vector_ext.transfer_gather %a[%c1, %c2] [%rows : vector<3xindex>], %padding, %mask {indexing_maps = [
          affine_map<(i, j)[s] -> (s, j)>, affine_map<(i, j)[s] -> (i)>, affine_map<(i, j)[s] -> (j)>]}
          : $a, vector<3x4xf32>, vector<4xi1>
        %e = tensor.empty() : $r0
        %r = vector.transfer_write %v, %e[%c0, %c0] : vector<3x4xf32>, $r0"""
    check(body, [table, rows], np.pad(table[rows + 1, 2:], ((0, 0), (0, 1)), constant_values=7))


def test_async_dma_gathers_rows():
    table = normal(6, 5)
    body = """%rows = arith.constant dense<[4, 1]> : vector<2xindex>
        %r = iree_gpu.async_dma %a[%rows, %c2] to %a[%c3, %c1], vector<2x3xf32>
          : $a [vector<2xindex>, index], $a -> $a"""
    expected = table.copy()
    expected[3:5, 1:4] = table[[4, 1], 2:]
    check(body, [table], expected)


def test_arg_compare_on_vectors():
    a = integers(2, 9)
    body = f"""%zero = arith.constant 0.0 : f32
        %v = vector.transfer_read %a[%c0, %c0], %zero : $a, vector<2x9xf32>
        %least = arith.constant dense<-9.0> : vector<2xf32>
        %none = arith.constant dense<0> : vector<2xi32>
        %most, %at = iree_vector_ext.arg_compare dimension(1) ins(%v : vector<2x9xf32>)
          inits(%least, %none : vector<2xf32>, vector<2xi32>) {GREATER.replace("linalg", "vector")}
          -> vector<2xf32>, vector<2xi32>
        %e = tensor.empty() : $r0
        %r = vector.transfer_write %at, %e[%c0] : vector<2xi32>, $r0"""
    check(body, [a], a.argmax(1).astype(np.int32))


def test_stages_of_butterflies_make_a_fourier_transform():
    x = normal(2, 4) + 1j * normal(2, 4, seed=1)
    stage = "iree_linalg_ext.fft ins(%c{} : index) outs({} : $a, $b) : $a, $b"
    body = f"%s:2 = {stage.format(1, '%a, %b')}\n%r:2 = {stage.format(2, '%s#0, %s#1')}"
    given, expected = x[:, [0, 2, 1, 3]], np.fft.fft(x).astype(np.complex64)
    parts = [np.ascontiguousarray(part) for part in (given.real, given.imag)]
    check(body, parts, expected.real, expected.imag, tolerance=1e-6)


@pytest.mark.parametrize("with_indices", [True, False])
def test_the_second_top_k(with_indices):
    x, least, zeros = normal(3, 9), np.full((3, 4), -np.inf, np.float32), np.zeros((3, 4), np.int64)
    order = np.argsort(-x)[:, :4]
    names, outs, types = ("%r:2", "%b, %c", "$b, $c") if with_indices else ("%r", "%b", "$b")
    head = "iree_linalg_ext.topk_v2 dimension(1) is_sorted"
    body = f"{names} = {head} ins(%a : $a) outs({outs} : {types}) {GREATER} -> {types}"
    check(body, [x, least, zeros], *[np.take_along_axis(x, order, 1), order][: 1 + with_indices])


def _races(body, inputs, result, **settings):
    """The operations that have one."""
    text = source(body, inputs, [result])
    findings = execute(text, [*inputs, result], **settings).findings
    assert all(finding.kind == "race" for finding in findings)
    return [text.splitlines()[finding.line - 1].split()[2] for finding in findings]


@pytest.mark.parametrize("rows", [[3, 0, 2], [3, 0, 3]])
def test_a_scatter_must_keep_its_promise_of_unique_indices(rows):
    body = f"""%r = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true)
        ins(%a, %b : $a, $b) outs(%c : $c) {SUM} -> $c"""
    found = _races(body, [integers(3, 5), np.int32(rows), integers(4, 5)], integers(4, 5))
    assert found == ["iree_linalg_ext.scatter"] * (len(set(rows)) < 3)


@pytest.mark.parametrize("mapping", ["gpu.thread", "gpu.warp", None])
@pytest.mark.parametrize(
    ("place", "kept", "collides"),
    [("4 * t + i", 4, False), ("3 * t + i", 4, True), ("3 * t + i", 3, False), ("4 * t + i floordiv 2", 4, True)],
)
def test_map_stores_must_not_collide(mapping, place, kept, collides):
    """All store zeros, and the tensor is no output."""
    body = f"""%scattered = scf.forall (%t) in (2) shared_outs(%out = %b) -> $b {{
          %all = iree_linalg_ext.map_store %a into %out {{
          ^bb0(%i: index):
            %at = affine.apply affine_map<(t, i) -> ({place})>(%t, %i)
            %wanted = arith.cmpi ult, %i, %c{kept} : index
            iree_linalg_ext.yield %at, %wanted : index, i1
          }} : $a into $b -> $b
          scf.forall.in_parallel {{ tensor.parallel_insert_slice %all into %out[0] [8] [1] : $b into $b }}
        }} {f"{{mapping = [#{mapping}<linear_dim_0>]}}" if mapping else ""}
        %r = arith.negf %scattered : $b"""
    a, b, out = (np.zeros(size, np.float32) for size in (4, 8, 8))
    assert _races(body, [a, b], out, block=128) == ["iree_linalg_ext.map_store"] * collides
