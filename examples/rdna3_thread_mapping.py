"""Hypothesis finds a bug that IREE once had, and shrinks it to the smallest matmul that shows it.

On RDNA3, lanes 16-31 of a wave hold the same rows of A as lanes 0-15. The old mapping cleared that bit of the thread id
and left a hole, so that with two waves or more, some took another's rows. Run: pytest examples/rdna3_thread_mapping.py
"""

from hypothesis import Phase, given, settings

import simgpu
from simgpu.testing import assert_close, matmul_problems

OLD_MAPPING = """%hole = arith.andi %thread, %not16 : index
    %row = arith.remui %hole, %m : index"""
FIXED_MAPPING = "%row = arith.addi %first_row, %column_in_tile : index"


def kernel_for(problem, mapping):
    """A wave for every 16 rows of C, and a workgroup for every 16 columns."""
    m, n, k = problem.shape
    a, b, c = f"memref<{m}x{k}xf16>", f"memref<{k}x{n}xf16>", f"memref<{m}x{n}xf32>"
    sizes = {"c0": 0, "c1": 1, "c2": 2, "c8": 8, "c16": 16, "c32": 32, "not16": ~16, "m": m, "k": k}
    constants = "\n    ".join(f"%{name} = arith.constant {value} : index" for name, value in sizes.items())
    return f"""func.func @matmul(%a: {a}, %b: {b}, %c: {c}) {{
    {constants}
    %pad = arith.constant 0.0 : f16
    %zero = arith.constant dense<0.0> : vector<8xf32>
    %thread = gpu.thread_id x
    %workgroup = gpu.block_id x
    %wave, %half, %column_in_tile = affine.delinearize_index %thread into (%c2, %c16) : index, index, index
    %first_row = arith.muli %wave, %c16 : index
    %column = affine.linearize_index [%workgroup, %column_in_tile] by (16) : index
    {mapping}
    %sum = scf.for %at = %c0 to %k step %c16 iter_args(%acc = %zero) -> vector<8xf32> {{
      %x = vector.load %a[%row, %at] : {a}, vector<16xf16>
      %y = vector.transfer_read %b[%at, %column], %pad
          {{permutation_map = affine_map<(k, n) -> (k)>}} : {b}, vector<16xf16>
      %next = amdgpu.wmma 16x16x16 %x * %y + %acc : vector<16xf16>, vector<16xf16>, vector<8xf32>
      scf.yield %next : vector<8xf32>
    }}
    scf.for %slot = %c0 to %c8 step %c1 {{
      %value = vector.extract %sum[%slot] : f32 from vector<8xf32>
      %out = affine.linearize_index [%wave, %slot, %half] by (8, 2) : index
      memref.store %value, %c[%out, %column] : {c}
    }}
    return
  }}"""


def check(problem, mapping):
    (m, n, _), inputs, result = problem.shape, problem.inputs, problem.output()
    kernel = simgpu.parse(kernel_for(problem, mapping), target=problem.target)
    kernel.launch(*inputs, result, grid=n // 16, block=2 * m)
    assert_close(result, problem.source, *inputs, target=problem.target)


PROBLEMS = matmul_problems("gfx1100", types=("f16", "f16", "f32"), multiple_of=16)
QUICK = settings(deadline=None, max_examples=10, derandomize=True, phases=[Phase.generate, Phase.shrink])


@QUICK
@given(PROBLEMS)
def test_the_fixed_mapping(problem):
    check(problem, FIXED_MAPPING)


@QUICK
@given(PROBLEMS)
def test_the_old_mapping(problem):
    """Fails, with `shape=(32, 16, 16)`: rows 16-31 are a copy of rows 0-15."""
    check(problem, OLD_MAPPING)
