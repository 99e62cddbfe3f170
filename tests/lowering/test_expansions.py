"""What expand-arith and expand-math write out, in machine code, against the NumPy reference or ml_dtypes."""

import numpy as np
import pytest

import simgpu
from simgpu.ir.mlir import read_type
from simgpu.numerics.dtypes import FLOAT_DTYPES
from simgpu.testing import assert_close
from simgpu.verify.reference.intervals import dtype_of
from tests.lowering.sources import tensor
from tests.lowering.test_conversions import around, assert_same

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

UNARY = (
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "rsqrt", "cbrt", "sinh", "cosh", "tanh", "asinh", "acosh",
    "atanh", "erf", "erfc", "sin", "cos", "tan", "asin", "acos", "atan",
)  # fmt: skip
BINARY = ("powf", "atan2")
OWN_IN_F32 = ("exp", "exp2", "log", "log2", "log10", "rsqrt", "sin")  # all others go through f64, as the sine does


def source_of(count, types, results):
    """One generic on a column, so that each thread takes one element. A result is a type, and what makes %r of it."""
    ins, outs = ([tensor((count, 1), type) for type in each] for each in (types, [type for type, _ in results]))
    maps = ", ".join(["affine_map<(i, j) -> (i, j)>"] * len(ins + outs))
    empties = "\n".join(f"%e{at} = tensor.empty() : {type}" for at, type in enumerate(outs))
    body = "\n".join(line.replace("%r", f"%r{at}").replace("%t", f"%t{at}") for at, (_, line) in enumerate(results))

    def listed(prefix, types, typed=False):
        return ", ".join(f"%{prefix}{at}" + f": {type}" * typed for at, type in enumerate(types))

    elements = [type for type, _ in results]
    return f"""func.func @f({listed("in", ins, True)}) -> ({", ".join(outs)}) {{
      {empties}
      {listed("all", outs)} = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel"]}}
          ins({listed("in", ins)} : {", ".join(ins)}) outs({listed("e", outs)} : {", ".join(outs)}) {{
      ^bb0({listed("x", types, True)}, {listed("o", elements, True)}):
        {body}
        linalg.yield {listed("r", outs)} : {", ".join(elements)}
      }} -> ({", ".join(outs)})
      return {listed("all", outs)} : {", ".join(outs)}
    }}"""


def computed(types, results, *inputs, target="gfx1100"):
    source, inputs = source_of(len(inputs[0]), types, results), [each.reshape(-1, 1) for each in inputs]
    outputs = [np.empty(inputs[0].shape, dtype_of(read_type(type))) for type, _ in results]
    simgpu.compile(source, target=target).launch(*inputs, *outputs, check=False)
    assert_close(outputs, source, *inputs, target=target)
    return [each.ravel() for each in outputs]


def spread(type, seed):
    """Over the whole range, near 1, and at the special values."""
    random, limits = np.random.default_rng(seed), np.finfo(FLOAT_DTYPES[type])
    anywhere = np.exp2(random.uniform(limits.minexp - limits.nmant, limits.maxexp, 200)) * random.choice([-1, 1], 200)
    near_one = 1 + random.normal(size=200) * np.exp2(random.uniform(-50, 0, 200))
    special = [0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 2, -2, 0.5, 3, -3] * 50
    ordinary = [random.uniform(-most, most, 200) for most in (2, 30, 750)]
    return random.permutation(np.concatenate([anywhere, near_one, special, *ordinary])).astype(limits.dtype)


@pytest.mark.parametrize(("type", "names"), [("f64", UNARY + BINARY), ("f32", OWN_IN_F32)], ids=["f64", "f32"])
def test_functions(type, names):
    results = [(type, f"%r = math.{name} %x0{', %x1' * (name in BINARY)} : {type}") for name in names]
    x = spread(type, 0)
    sine = computed([type] * 2, results, x, spread(type, 1))[names.index("sin")]
    # The reference lets a sine of a large angle be anything.
    np.testing.assert_allclose(sine, np.sin(x.astype(float)), rtol=0, atol=2 * np.finfo(x.dtype).eps)


@pytest.mark.parametrize("name", ["f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ"])
def test_fp8_with_no_instruction(name):
    dtype = FLOAT_DTYPES[name]
    values = around(dtype)
    codes = np.resize(np.arange(256, dtype=np.uint8), values.shape).view(dtype)
    results = [(name, f"%r = arith.truncf %x0 : f32 to {name}"), ("f32", f"%r = arith.extf %x1 : {name} to f32")]
    narrowed, widened, _ = computed(
        ["f32", name], [*results, (name, f"%r = arith.mulf %x1, %x1 : {name}")], values, codes
    )
    assert_same(narrowed, values.astype(dtype))
    assert_same(widened, codes.astype(np.float32))


def test_rounding_modes_and_scales():
    modes = ("downward", "upward", "toward_zero", "to_nearest_away")
    results = [(to, f"%r = arith.truncf %x0 {mode} : f32 to {to}") for mode in modes for to in ("f16", "f8E5M2")]
    results += [
        ("f32", f"%t = arith.truncf %x0 : f32 to {to}\n%r = arith.extf %t : {to} to f32")
        for to in ("f4E2M1FN", "f6E2M3FN", "f6E3M2FN", "f8E8M0FNU")
    ]
    results.append(("f8E5M2", "%r = arith.scaling_truncf %x0, %x1 : f32, f32 to f8E5M2"))
    values = np.concatenate([around(FLOAT_DTYPES["f8E5M2"]), spread("f32", 0)])
    computed(["f32", "f32"], results, values, np.resize(np.float32([0.25, 3, 1, 40]), values.shape))


def test_integers():
    names = ("arith.ceildivsi", "arith.floordivsi", "arith.ceildivui")
    results = [("i8", f"%r = {name} %x0, %x1 : i8") for name in names] + [("i8", "%r = math.absi %x0 : i8")]
    x, y = (each.ravel().astype(np.int8) for each in np.meshgrid(range(-127, 128), [-128, -7, -2, -1, 1, 2, 3, 127]))
    computed(["i8", "i8"], results, x, y)


def test_integers_that_the_reference_lacks():
    x, y = np.int16([[3, -2, 1, -1, -1, 5, 0, -300]]).T, np.int16([[9, 15, -4, -3, -2, -1, 0, 30000]]).T
    signed, unsigned = ([each.astype(type).astype(int) for each in (x, y)] for type in ("i2", "u2"))
    expected = {
        "%r = math.ipowi %x0, %x1 : i16": [19683, -32768, 1, -1, 1, 0, 1, 0],
        "%t, %r = arith.mulsi_extended %x0, %x1 : i16": signed[0] * signed[1] >> 16,
        "%t, %r = arith.mului_extended %x0, %x1 : i16": unsigned[0] * unsigned[1] >> 16,
        "%t, %tc = arith.addui_extended %x0, %x1 : i16, i1\n%r = arith.extui %tc : i1 to i16": sum(unsigned) >> 16,
    }
    outputs = [np.empty_like(x) for _ in expected]
    source = source_of(len(x), ["i16", "i16"], [("i16", line) for line in expected])
    simgpu.compile(source, target="gfx942").launch(x, y, *outputs)
    np.testing.assert_array_equal(np.squeeze(outputs), [np.ravel(each).astype("i2") for each in expected.values()])
