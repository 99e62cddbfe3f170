import hashlib
import math
import operator
import os
import subprocess
import sys
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from simgpu.numerics import arithmetic, dots, functions
from simgpu.numerics.dtypes import FLOAT_DTYPES
from simgpu.numerics.rounding import Rounding
from tests.numerics.rational import MODES, SIGNED_FORMATS, assert_same_values, awkward, bits, floats, round_exactly
from tests.support import ROOT

MODELS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "fma": lambda a, b, c: a * b + c,
}
EXTREMES = ["maximum", "minimum", "maximum_number", "minimum_number"]


def operands_for(operation, dtype, count=300):
    return [awkward(dtype, count, seed) for seed in range(3 if operation == "fma" else 2)]


def expected_of(operation, values, dtype, mode):
    model = MODELS[operation]
    if all(map(math.isfinite, values)) and not (operation == "divide" and values[1] == 0):
        if exact := model(*map(Fraction, values)):
            return round_exactly(exact, dtype, mode)
        if mode == "downward" and operation not in ("multiply", "divide"):
            last = -values[-1] if operation == "subtract" else values[-1]
            first = math.prod(math.copysign(1, x) for x in values[:-1])
            return 0.0 if first > 0 and math.copysign(1, last) > 0 else -0.0
    elif operation == "fma" and all(map(math.isfinite, values[:2])):
        return values[2]
    with np.errstate(all="ignore"):
        return float(model(*map(np.float64, values)))


@pytest.mark.parametrize("name", SIGNED_FORMATS)
@pytest.mark.parametrize("operation", MODELS)
def test_results_are_correctly_rounded(name, operation):
    dtype = FLOAT_DTYPES[name]
    operands = operands_for(operation, dtype)
    if operation == "divide" and name[1] in "46":
        operands = [values[operands[1] != 0] for values in operands]  # these formats cannot say NaN
    rows = list(zip(*map(floats, operands)))
    function = getattr(arithmetic, operation)
    assert_same_values(function(*operands), [expected_of(operation, row, dtype, "nearest_even") for row in rows])
    for mode in MODES[1:] if dtype.itemsize > 1 else []:
        got = arithmetic.rounded(function, Rounding[mode.upper()], *operands)
        assert_same_values(got, [expected_of(operation, row, dtype, mode) for row in rows])


@pytest.mark.parametrize(
    ("name", "a", "b", "c"),
    [("f32", 24929 / 2**14, 673 / 2**10, 2.0**-80), ("f16", 683 / 2**5, 96.0, 2.0**-24), ("bf16", 7.0, 37.0, -1e-30)],
)
def test_fma_sees_an_addend_that_only_breaks_a_tie(name, a, b, c):
    dtype = FLOAT_DTYPES[name]
    operands = [np.array([x], dtype) for x in (a, b, c)]
    expected = round_exactly(Fraction(a) * Fraction(b) + Fraction(c), dtype)
    assert expected != round_exactly(a * b, dtype)
    assert floats(arithmetic.fma(*operands)) == [expected]


@pytest.mark.parametrize("name", SIGNED_FORMATS[:6])
@pytest.mark.parametrize("operation", EXTREMES)
def test_extremes_order_zeros_and_treat_nans_as_named(name, operation):
    a, b = operands_for(operation, FLOAT_DTYPES[name], 600)

    def model(*pair):
        numbers = [x for x in pair if not math.isnan(x)]
        if len(numbers) < (1 if "number" in operation else 2):
            return math.nan
        return (max if "max" in operation else min)(numbers, key=lambda x: (x, math.copysign(1, x)))

    assert_same_values(getattr(arithmetic, operation)(a, b), list(map(model, floats(a), floats(b))))


@pytest.mark.parametrize("name", ["f64", "f32", "f16", "bf16"])
@pytest.mark.parametrize("operation", [*MODELS, *EXTREMES, "remainder"])
def test_bits_do_not_depend_on_shape_or_position(name, operation):
    function = getattr(arithmetic, operation)
    first, *others = operands_for(operation, FLOAT_DTYPES[name], 520)
    pieces = [function(*(v[i : i + 13] for v in (first, *others))) for i in range(0, 520, 13)]
    expected = bits(np.concatenate(pieces))
    assert (bits(function(first, *others)) == expected).all()
    assert (bits(function(first[::-1], *(v[::-1] for v in others))) == expected[::-1]).all()
    assert (bits(function(np.stack([first] * 3), *(v[None] for v in others))) == expected).all()
    assert (bits(function(first[:, None], *(np.stack([v] * 3, 1) for v in others))) == expected[:, None]).all()


def test_a_nan_result_is_the_first_nan_operand_or_the_hardwares_own():
    a = np.array([0x7F800001, 0x3F800000, 0x7F800000], np.uint32).view(np.float32)
    b = np.array([0xFFC00002, 0xFF800003, 0xFF800000], np.uint32).view(np.float32)
    assert bits(arithmetic.add(a, b)).tolist() == [0x7FC00001, 0xFFC00003, 0xFFC00000]


@pytest.mark.parametrize("name", SIGNED_FORMATS[:8])
def test_signs_and_flushing(name):
    values = awkward(FLOAT_DTYPES[name], 200)
    least = float(ml_dtypes.finfo(values.dtype).smallest_normal)
    assert_same_values(arithmetic.negate(values), [-x for x in floats(values)])
    assert_same_values(arithmetic.absolute(values), [abs(x) for x in floats(values)])
    assert_same_values(arithmetic.flush(values), [x * 0 if abs(x) < least else x for x in floats(values)])


@pytest.mark.parametrize(("name", "count", "into"), [("f16", 2, "f32"), ("bf16", 2, "bf16"), ("f8E5M2", 4, "f32")])
def test_a_dot_rounds_its_exact_sum_once(name, count, into):
    a, b = (awkward(FLOAT_DTYPES[name], 500 * count, seed).reshape(-1, count) for seed in (1, 2))
    c = awkward(FLOAT_DTYPES[into], 500)
    a[:100, 1], b[:100, 1] = -a[:100, 0], b[:100, 0]

    def model(x, y, z):
        terms = [z, *map(operator.mul, floats(x), floats(y))]
        if not all(map(math.isfinite, terms)):
            return sum(terms)
        exact = sum(map(Fraction, terms))
        return round_exactly(exact, c.dtype) if exact else -0.0 if all(str(t) == "-0.0" for t in terms) else 0.0

    assert_same_values(dots.exact_dot(a, b, c), list(map(model, a, b, floats(c))))


def digest():
    hashed = hashlib.sha256()
    for dtype in (np.float64, np.float32, np.float16):
        a, b = awkward(dtype, 400), awkward(dtype, 400, 1)
        a[:200] = np.linspace(-5, 5, 200)
        for operation in ["add", "multiply", "divide", "remainder", *EXTREMES]:
            hashed.update(getattr(arithmetic, operation)(a, b).tobytes())
        for function in ("exp", "exp2", "log", "tanh", "sin", "cbrt"):
            hashed.update(functions.evaluate(function, a).tobytes())
    return hashed.hexdigest()


def test_bits_do_not_depend_on_the_cpus_features():
    features = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    script = "from tests.numerics.test_arithmetic import digest; print(digest())"
    environment = os.environ | {"NPY_DISABLE_CPU_FEATURES": features}
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == digest(), done.stderr
