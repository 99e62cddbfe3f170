"""Has Hypothesis find a real compiler bug, and shrink it: the thread mapping that IREE once had for RDNA3.

Both halves of an RDNA3 wave hold the same operands, so a data-tiled operand has 16 lanes' worth for each wave of 32.
The old mapping cleared that bit of the thread's number and wrapped what was left, which sends a second wave to the
first one's data. A test of one 16x16x16 tile has one wave, and passes.

Run it with `python examples/find_rdna3_bug.py`. It needs `simgpu[testing]`.
"""

import math
from dataclasses import replace
from functools import cache
from unittest import mock

from hypothesis import Phase, find, settings

import simgpu
from simgpu.testing import assert_close, matmul_problems

TARGET = "gfx1100"


def old_thread_indices(build, thread, factors):
    sizes = [factor.size for factor in factors if factor.dim is not None]
    thread = build.binary("arith.andi", thread, ~16)
    return build.delinearize(build.binary("arith.remui", thread, math.prod(sizes)), sizes)


def complaint(problem):
    """What is wrong with the compiled kernel's result, or None."""
    inputs, out = problem.inputs, problem.output()
    simgpu.compile(problem.source, target=TARGET, data_tiled=True).launch(*inputs, out)
    try:
        assert_close(out, problem.source, *inputs, target=TARGET)
    except AssertionError as error:
        return str(error)
    return None


def main():
    problems = matmul_problems(TARGET, types=("f16", "f16", "f32"), max_size=32)
    problems = problems.map(lambda problem: replace(problem, exact=True, seed=0))  # so that only the shape varies
    # This reaches into the included compiler only to plant the bug. With your own compiler, there is no need.
    with mock.patch("simgpu.lowering.distribute_data_tiled.thread_indices", old_thread_indices):
        search = settings(derandomize=True, database=None, deadline=None, phases=[Phase.generate, Phase.shrink])
        smallest = find(problems, cache(complaint), settings=search)
        print(f"The smallest problem that fails: {smallest}\n{complaint(smallest)}")
    print(f"With today's mapping: {complaint(smallest) or 'right'}")


if __name__ == "__main__":
    main()
