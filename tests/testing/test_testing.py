from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import simgpu
from simgpu import testing
from tests.lowering import sources

pytest_plugins = ["pytester"]

COPY = """func.func @copy(%x: memref<4xf16>, %y: memref<4xf16>) {
  memref.copy %x, %y : memref<4xf16> to memref<4xf16>
  return
}"""


def problems(target):
    return testing.matmul_problems(target, max_size=40) | testing.reduction_problems(target)


@settings(max_examples=10)
@given(testing.targets().flatmap(problems))
def test_the_included_compiler(problem):
    inputs, result = problem.inputs, problem.output()
    simgpu.compile(problem.source, target=problem.target).launch(*inputs, result)
    testing.assert_close(result, problem.source, *inputs, target=problem.target)


def test_assert_close_explains_a_transposition():
    a, b = np.random.default_rng(0).standard_normal((2, 8, 8)).astype(np.float16)
    product = a.astype(np.float32) @ b
    with pytest.raises(AssertionError, match="wrong places: transposed"):
        testing.assert_close(product.T, sources.matmul(8, 8, 8), a, b, target="gfx942")
    with pytest.raises(simgpu.InputError, match="arg2 is 8x8xf32, but is given int32"):
        testing.assert_close(product.astype(np.int32), sources.matmul(8, 8, 8), a, b, target="gfx942")


def test_assert_equal_bits_sees_the_sign_of_a_zero():
    testing.assert_equal_bits(np.float16([1, np.nan]), np.uint16([0x3C00, 0x7E00]))
    with pytest.raises(AssertionError, match=r"\[1\] is -0.0 \(0x8000\)"):
        testing.assert_equal_bits(np.float16([1, -0.0]), np.float16([1, 0]))


@given(testing.kernel_arguments(kernel := simgpu.parse(COPY, target="gfx942")))
def test_kernel_arguments_fit_the_kernel(arguments):
    kernel.launch(*arguments)
    testing.assert_equal_bits(*arguments)


def test_hard_floats_reach_ties_and_the_nan_of_fnuz():
    search = settings(max_examples=2000)
    tie = find(testing.hard_floats("f32"), lambda x: 1 < x < 2 and (x * 1024) % 1 == 0.5, settings=search)
    assert tie == 1 + 2**-11
    assert find(testing.hard_floats(ml_dtypes.float8_e4m3fnuz), np.isnan, settings=search).view(np.uint8) == 0x80


@given(st.data())
def test_a_drawn_instruction_is_the_targets_own(data):
    target = data.draw(testing.targets())
    assert simgpu.layout(data.draw(testing.matrix_instructions(target)), "D", target=target).coords.max() >= 3


def test_verify_on_an_executor():
    with ThreadPoolExecutor(1) as executor:
        testing.verify(sources.matmul(3, 3, 3), ["gfx90a"], executor=executor)
        with pytest.raises(AssertionError, match="sizes above 0"):
            testing.verify(sources.matmul(3, 3, 0), "gfx90a", executor=executor)


def test_the_plugin_runs_over_targets_and_keeps_the_trace_of_a_failure(pytester):
    pytester.makepyfile(
        f"""
        import numpy as np, simgpu

        def test_copy(simgpu_target):
            simgpu.parse({COPY!r}, target=simgpu_target).launch(np.ones(4, "f2"), np.zeros(4, "f2"))
            assert simgpu_target == "gfx942"
        """
    )
    result = pytester.runpytest("--simgpu-target=mi300x,gfx1100")
    result.assert_outcomes(passed=1, failed=1)
    (trace,) = (pytester.path / "simgpu-traces").iterdir()
    assert "gfx1100" in trace.name
    result.stdout.fnmatch_lines([f"*simgpu trace show {trace}"])
    assert pytester.runpytest("--simgpu-target=gfx1").ret == pytest.ExitCode.USAGE_ERROR
