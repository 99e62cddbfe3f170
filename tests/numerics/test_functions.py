"""Our own elementary functions, against the host's."""

import math

import numpy as np
import pytest

from simgpu.numerics import complex as complex_functions
from simgpu.numerics import functions

RANDOM = np.random.default_rng(0)
EDGES = [0.0, 1.0, 2.0, 0.5, 3.0, 710.0, 745.0, math.pi, math.inf, math.nan, 5e-324, 1.7e308, 1 - 2**-53, 1 + 2**-52]
NAMES = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
HOST = {name: getattr(np, name) for name in NAMES.split()} | {"rsqrt": lambda x: 1 / np.sqrt(x)}


def samples(dtype):
    near, wide = (RANDOM.uniform(1, 2, 600) * 2.0 ** RANDOM.integers(-most, most, 600) for most in (7, 1023))
    with np.errstate(all="ignore"):
        return np.concatenate([near, -near, wide, -wide, EDGES, np.negative(EDGES)]).astype(dtype)


@np.errstate(all="ignore")
def assert_close(got, true, ulps):
    nearest = true.astype(got.dtype)
    same = (got == nearest) & (np.signbit(got) == np.signbit(nearest)) | np.isnan(got) & np.isnan(true)
    spacing = np.spacing(np.abs(nearest))
    is_subnormal = (np.abs(nearest) < np.finfo(got.dtype).tiny) & (got != nearest)  # these are rounded twice
    wrong = ~same & ~((np.abs(got - true) <= (ulps + 0.5 * is_subnormal) * spacing) & (got != nearest))
    assert not wrong.any(), (np.flatnonzero(wrong)[:5], got[wrong][:5], true[wrong][:5])


needs_extended = pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="the host has no wider float")


@needs_extended
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", HOST)
def test_results_are_all_but_correctly_rounded(name, dtype):
    x = samples(dtype)
    with np.errstate(all="ignore"):
        assert_close(functions.evaluate(name, x), HOST[name](x.astype(np.longdouble)), 0.51)


@needs_extended
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "host"), [("pow", np.float_power), ("atan2", np.atan2)])
def test_functions_of_two(name, host, dtype):
    x, y = samples(dtype)[:, None][np.r_[:2400:20, -28:0]], samples(dtype)[np.r_[:2400:20, -28:0]]
    with np.errstate(all="ignore"):
        assert_close(functions.evaluate(name, x, y), host(x.astype(np.longdouble), y.astype(np.longdouble)), 0.51)


@pytest.mark.parametrize(("dtype", "ulps"), [(np.float32, 0.51), (np.float64, 4)])  # the host's own error, in f64
@pytest.mark.parametrize("name", ["erf", "erfc"])
def test_error_functions(name, dtype, ulps):
    x = samples(dtype)
    assert_close(functions.evaluate(name, x), np.array([*map(getattr(math, name), x.tolist())]), ulps)


@pytest.mark.parametrize("name", complex_functions.FUNCTIONS)
def test_complex_functions(name):
    z, w = RANDOM.normal(size=(2, 300, 2)).view(complex)[..., 0] * 2.0 ** RANDOM.integers(-3, 3, 300)
    operands = (z, w) if name in ("div", "pow") else (z,)
    host = complex_functions.FUNCTIONS[name][1](*(each.astype(np.clongdouble) for each in operands))
    np.testing.assert_allclose(
        complex_functions.evaluate(name, *operands), host, rtol=1e-14 if name == "pow" else 1e-15
    )
