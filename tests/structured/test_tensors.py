"""Tensors are values, though they are kept in buffers."""

import numpy as np
import pytest

import simgpu
from tests.kernels import execute
from tests.structured.functions import check, integers, normal, source


def test_an_update_leaves_the_original_for_later_uses():
    a = normal(4)
    body = """%one = arith.constant 1.0 : f32
        %x = arith.negf %a : $a
        %part = tensor.extract_slice %x[0] [2] [1] : $a to tensor<2xf32>
        %y = tensor.insert %one into %x[%c0] : $a
        %r = tensor.insert_slice %part into %y[1] [2] [2] : tensor<2xf32> into $a"""
    check(body, [a], np.array([1, -a[0], -a[2], -a[1]], np.float32))


def test_masked_transfers_keep_the_rest_of_a_tensor_and_its_original():
    a, b = integers(4), integers(4, seed=1)
    body = """%pad = arith.constant 9.0 : f32
        %two = vector.create_mask %c2 : vector<4xi1>
        %three = vector.create_mask %c3 : vector<4xi1>
        %x = arith.negf %a : $a
        %v = vector.mask %two { vector.transfer_read %b[%c0], %pad : $b, vector<4xf32> } : vector<4xi1> -> vector<4xf32>
        %y = vector.mask %three { vector.transfer_write %v, %x[%c0] : vector<4xf32>, $a } : vector<4xi1> -> $a
        %r = arith.addf %x, %y : $a"""
    check(body, [a, b], np.float32([b[0], b[1], 9, -a[3]]) - a)


def test_a_loop_does_not_overwrite_what_it_captures():
    a = integers(3)
    body = """%x = arith.negf %a : $a
        %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%total = %x) -> $a {
          %grown = linalg.map {arith.addf} ins(%total, %x : $a, $a) outs(%x : $a)
          scf.yield %grown : $a
        }"""
    check(body, [a], -4 * a)


def test_a_loop_may_swap_its_tensors():
    a, b = integers(3), integers(3, seed=1)
    body = """%r:2 = scf.for %i = %c0 to %c5 step %c1 iter_args(%x = %a, %y = %b) -> ($a, $a) {
          %sum = arith.addf %x, %y : $a
          scf.yield %sum, %x : $a, $a
        }"""
    check(body, [a, b], 8 * a + 5 * b, 5 * a + 3 * b)


def test_a_call_leaves_its_argument_alone():
    a = integers(3)
    body = """%x = call @cleared(%a) : ($a) -> $a
        %y = call @cleared(%x) : ($a) -> $a
        %r = arith.addf %x, %y : $a"""
    callee = """func.func private @cleared(%t: tensor<3xf32>) -> tensor<3xf32> {
          %r = linalg.map {arith.addf} ins(%t, %t : tensor<3xf32>, tensor<3xf32>) outs(%t : tensor<3xf32>)
          return %r : tensor<3xf32>
        }"""
    (result,) = simgpu.parse(source(body, [a], [a]) + callee, target="gfx942").launch(a).results
    np.testing.assert_array_equal(result, 6 * a)


def test_sizes_that_change_from_trip_to_trip():
    a = normal(7)
    body = """%e = tensor.empty() : $r0
        %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%rows = %e) -> $r0 {
          %start = arith.muli %i, %c3 : index
          %size = affine.min affine_map<(d) -> (3, 7 - d)>(%start)
          %part = tensor.extract_slice %a[%start] [%size] [1] : $a to tensor<?xf32>
          %odd = arith.cmpi eq, %i, %c1 : index
          %chosen = scf.if %odd -> tensor<?xf32> {
            %short = tensor.extract_slice %part[0] [%c2] [1] : tensor<?xf32> to tensor<?xf32>
            scf.yield %short : tensor<?xf32>
          } else {
            %negated = arith.negf %part : tensor<?xf32>
            scf.yield %negated : tensor<?xf32>
          }
          %length = tensor.dim %chosen, %c0 : tensor<?xf32>
          %rest = arith.subi %c3, %length : index
          %row = tensor.pad %chosen low[1] high[%rest] {
          ^bb0(%at: index):
            %zero = arith.constant 0.0 : f32
            tensor.yield %zero : f32
          } : tensor<?xf32> to tensor<4xf32>
          %next = tensor.insert_slice %row into %rows[%i, 0] [1, 4] [1, 1] : tensor<4xf32> into $r0
          scf.yield %next : $r0
        }"""
    check(body, [a], np.array([[0, *-a[:3]], [0, *a[3:5], 0], [0, -a[6], 0, 0]], np.float32))


def test_reshaping_a_slice_and_joining():
    a = normal(4, 6)
    body = """%part = tensor.extract_slice %a[1, 0] [3, 2] [1, 3] : $a to tensor<3x2xf32>
        %flat = tensor.collapse_shape %part [[0, 1]] : tensor<3x2xf32> into tensor<6xf32>
        %wide = tensor.expand_shape %flat [[0, 1]] output_shape [2, 3] : tensor<6xf32> into tensor<2x3xf32>
        %more = arith.constant dense<[[1.0], [2.0]]> : tensor<2x1xf32>
        %r = tensor.concat dim(1) %wide, %more : (tensor<2x3xf32>, tensor<2x1xf32>) -> $r0"""
    check(body, [a], np.hstack([a[1:, ::3].reshape(2, 3), np.float32([[1], [2]])]))


DOUBLE = """func.func @f(%a: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %r = arith.addf %a, %a : tensor<?x2xf32>
  return %r : tensor<?x2xf32>
}"""


def test_results_come_back_or_go_to_trailing_arguments():
    kernel, a, out = simgpu.parse(DOUBLE, target="gfx942"), normal(5, 2), np.zeros((5, 2), np.float32)
    np.testing.assert_array_equal(kernel.launch(a).results[0], 2 * a)
    assert kernel.launch(a, out, grid=4, block=64).results == []
    np.testing.assert_array_equal(out, 2 * a)
    with pytest.raises(simgpu.InputError, match=r"shape \[5, 2\] takes 40 bytes, but arg1 has 32"):
        kernel.launch(a, out[:4])


def transposition(mapping, row="%i"):
    return f"""%e = tensor.empty() : $r0
        %r = scf.forall (%i, %j) in (12, 20) shared_outs(%out = %e) -> $r0 {{
          %half = arith.divui %i, %c2 : index
          %x = tensor.extract_slice %a[%j, %i] [1, 1] [1, 1] : $a to tensor<1xf32>
          %y = arith.negf %x : tensor<1xf32>
          scf.forall.in_parallel {{
            tensor.parallel_insert_slice %y into %out[{row}, %j] [1, 1] [1, 1] : tensor<1xf32> into $r0
          }}
        }} {{mapping = [#{mapping}<linear_dim_1>, #{mapping}<linear_dim_0>]}}"""


@pytest.mark.parametrize("mapping", ["gpu.thread", "gpu.warp", "gpu.block"])
def test_workers_share_their_outputs(mapping):
    a = normal(20, 12)
    out = np.zeros((12, 20), np.float32)
    simgpu.parse(source(transposition(mapping), [a], [out]), target="gfx942").launch(a, out, block=128)
    np.testing.assert_array_equal(out, -a.T)
    check(transposition(mapping), [a], -a.T, block=128)


def test_an_element_that_no_thread_writes_is_a_fault():
    a = normal(20, 12)
    with pytest.raises(simgpu.KernelFault, match="uninitiali"):
        check(transposition("gpu.thread", "%half"), [a], -a.T, block=128)


def test_accumulating_into_an_empty_tensor_is_a_fault():
    a = integers(2, 2)
    with pytest.raises(simgpu.KernelFault, match="uninitiali"):
        check("%e = tensor.empty() : $a\n%r = linalg.matmul ins(%a, %a : $a, $a) outs(%e : $a) -> $a", [a], a @ a)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            """%n = tensor.extract %b[%c0] : $b
            %size = arith.index_cast %n : i32 to index
            %one = arith.constant 1.0 : f32
            %t = tensor.splat %one[%size] : tensor<?xf32>
            %r = tensor.cast %t : tensor<?xf32> to $a""",
            "line 14: tensor.splat: a tensor whose size has no bound",
        ),
        (
            """%d = tensor.cast %a : $a to tensor<?xf32>
            %t = scf.for %i = %c1 to %c3 step %c1 iter_args(%x = %d) -> tensor<?xf32> {
              %y = tensor.extract_slice %a[0] [%i] [1] : $a to tensor<?xf32>
              scf.yield %y : tensor<?xf32>
            }
            %r = tensor.cast %t : tensor<?xf32> to $a""",
            "line 12: scf.for: a tensor does not have the size of the one that it replaces",
        ),
        (
            """%n = tensor.extract %b[%c0] : $b
            %size = arith.index_cast %n : i32 to index
            %short = tensor.extract_slice %a[0] [2] [1] : $a to tensor<2xf32>
            %small = arith.cmpi ule, %size, %c2 : index
            scf.if %small {
              %part = tensor.extract_slice %short[0] [%size] [1] : tensor<2xf32> to tensor<?xf32>
            }
            %all = tensor.extract_slice %a[0] [%size] [1] : $a to tensor<?xf32>
            %t = arith.negf %all : tensor<?xf32>
            %r = tensor.cast %t : tensor<?xf32> to $a""",
            "line 19: arith.negf: a tensor's size is past 2",
        ),
    ],
)
def test_refusals(body, cause):
    a = normal(4)
    with pytest.raises(simgpu.InputError, match=cause):
        check(body, [a, np.array([4], np.int32)], a)


@pytest.mark.parametrize("grid", [None, 2, 5])
def test_a_split_reduction_and_the_loop_inside_it_share_the_workgroups(grid):
    text = """func.func @f(%out: memref<2x3xindex>) {
      scf.forall (%split) in (2) {
        scf.forall (%tile) in (3) {
          %id = gpu.block_id x
          memref.store %id, %out[%split, %tile] : memref<2x3xindex>
        } {mapping = [#iree_codegen.workgroup_mapping<x>]}
      } {mapping = [#iree_linalg_ext.split_reduction_mapping<0>]}
      return
    }"""
    out = np.full((2, 3), -1)
    simgpu.parse(text, target="gfx942").launch(out, grid=grid)
    assert out.tolist() == ([[0, 0, 0], [1, 1, 1]] if grid else [[0, 1, 2], [3, 4, 5]])


@pytest.mark.parametrize("mapping", ["gpu.thread", "gpu.warp", "gpu.block", None])
@pytest.mark.parametrize(("step", "rows"), [(2, 2), (2, 3), (3, 2)])
def test_iterations_must_not_insert_into_the_same_element(mapping, step, rows):
    """All give zeros, and the last tile is cut short."""
    body = f"""%r = scf.forall (%i) = (0) to (11) step ({step}) shared_outs(%out = %a) -> $a {{
          %n = affine.min affine_map<(i) -> (11 - i, {rows})>(%i)
          %x = tensor.extract_slice %b[0, 0] [%n, 5] [1, 1] : $b to tensor<?x5xf32>
          scf.forall.in_parallel {{
            tensor.parallel_insert_slice %x into %out[%i, 0] [%n, 5] [1, 1] : tensor<?x5xf32> into $a
          }}
        }} {f"{{mapping = [#{mapping}<linear_dim_0>]}}" if mapping else ""}"""
    a, b, out = np.zeros((3, 11, 5), np.float32)
    text = source(body, [a, b], [out])
    findings = execute(text, [a, b, out], block=128).findings
    lines = [(each.kind, "parallel_insert_slice" in text.splitlines()[each.line - 1]) for each in findings]
    assert lines == [("race", True)] * (rows > step)


@pytest.mark.parametrize("barrier", ["iree_gpu.value_barrier", "tensor.cast"])
def test_threads_that_share_a_tensor_need_a_barrier(barrier):
    cast = " to $a" * (barrier == "tensor.cast")
    body = f"""%tid = gpu.thread_id x
        %far = affine.apply affine_map<(t) -> (127 - t)>(%tid)
        %shared = bufferization.alloc_tensor() {{memory_space = #gpu.address_space<workgroup>}} : $a
        %x = tensor.extract %a[%tid] : $a
        %filled = tensor.insert %x into %shared[%tid] : $a
        %whole = {barrier} %filled : $a{cast}
        %y = tensor.extract %whole[%far] : $a
        memref.store %y, %out[%tid] : memref<128xf32>""".replace("$a", "tensor<128xf32>")
    a, out = normal(128), np.zeros(128, np.float32)
    text = f"func.func @f(%a: tensor<128xf32>, %out: memref<128xf32>) {{\n{body}\nreturn }}"
    assert [each.kind for each in execute(text, [a, out], block=128).findings] == ["race"] * bool(cast)
    np.testing.assert_array_equal(out, a[::-1])
