import math

import ml_dtypes
import numpy as np
import pytest

from simgpu.numerics import codegen
from simgpu.numerics import convert as conversions
from simgpu.numerics.convert import convert
from simgpu.numerics.dtypes import FLOAT_DTYPES
from simgpu.numerics.rounding import Rounding
from tests.numerics.rational import MODES, SIGNED_FORMATS, assert_same_values, awkward, bits, floats, round_exactly

NARROW = [name for name, dtype in FLOAT_DTYPES.items() if dtype.itemsize < 4]


def every_value(dtype):
    return np.arange(1 << ml_dtypes.finfo(dtype).bits).astype(f"u{dtype.itemsize}").view(dtype)


def around_midpoints(dtype, source):
    """Values of `dtype` and the midpoints above them, each with its neighbours in `source`."""
    info = ml_dtypes.finfo(dtype)
    points = np.array([x for x in [*floats(awkward(dtype, 120)), float(info.max)] if math.isfinite(x)])
    exponents = np.frexp(np.maximum(abs(points), float(info.smallest_normal)))[1]
    points = np.concatenate([points, points + np.copysign(np.ldexp(1.0, exponents - info.nmant - 2), points)])
    points = points.astype(source)
    return np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, -np.inf)])


@pytest.mark.parametrize("name", NARROW)
def test_every_code_widens_to_its_value(name):
    values = every_value(FLOAT_DTYPES[name])
    for dtype in (np.float32, np.float64):
        assert_same_values(convert(values, dtype), floats(values))


@pytest.mark.parametrize("name", SIGNED_FORMATS[1:])
@pytest.mark.parametrize("mode", MODES)
def test_narrowing_rounds_once(name, mode):
    dtype = FLOAT_DTYPES[name]
    for source in (np.float64, np.float32)[: 1 + (name != "f32")]:
        values = np.concatenate([around_midpoints(dtype, source), awkward(source, 60)])
        values = values[~np.isnan(values)]
        expected = [round_exactly(x, dtype, mode) if x and math.isfinite(x) else x for x in floats(values)]
        assert_same_values(convert(values, dtype, Rounding[mode.upper()]), expected)


@pytest.mark.parametrize("name", SIGNED_FORMATS)
@pytest.mark.parametrize("host_converts_f16", {False, codegen.host_converts_f16()})
def test_large_and_small_arrays_convert_alike(name, host_converts_f16, monkeypatch):
    monkeypatch.setattr("simgpu.numerics.convert.host_converts_f16", lambda: host_converts_f16)
    for source in (np.float64, np.float32, np.float16, ml_dtypes.bfloat16):
        values = awkward(source, 256)
        pieces = [convert(piece, FLOAT_DTYPES[name]) for piece in values.reshape(-1, 32)]
        assert (bits(convert(values, FLOAT_DTYPES[name])) == bits(np.concatenate(pieces))).all()


@pytest.mark.parametrize(
    ("source", "code", "target", "expected"),
    [
        ("f32", 0xFFA12345, "f16", 0xFF09),
        ("f32", 0x7F800001, "bf16", 0x7FC0),
        ("f16", 0x7C01, "f32", 0x7FC02000),
        ("bf16", 0x7F81, "f32", 0x7F810000),
        ("f32", 0x7FC00000, "f8E4M3FN", 0xFF),
        ("f32", 0x7FC00000, "f8E5M2", 0xFE),
        ("f32", 0x7FC00000, "f8E5M2FNUZ", 0x80),
        ("f32", 0xFFC00000, "f4E2M1FN", 0xF),
        ("f8E5M2", 0x7D, "f32", 0xFFC00000),
        ("f8E4M3FNUZ", 0x80, "f32", 0xFFC00000),
    ],
)
@pytest.mark.parametrize("shape", [(), (100,)])
def test_nan_bits(source, code, target, expected, shape):
    values = np.full(shape, code, f"u{FLOAT_DTYPES[source].itemsize}").view(FLOAT_DTYPES[source])
    assert (bits(convert(values, FLOAT_DTYPES[target])) == expected).all()


def test_powers_of_two_become_scales():
    scales = every_value(FLOAT_DTYPES["f8E8M0FNU"])
    assert (bits(convert(convert(scales, np.float32), scales.dtype)) == bits(scales)).all()


@pytest.mark.parametrize("name", ["f64", "f32", "bf16", "f16"])
@pytest.mark.parametrize("source", [np.int64, np.uint64, np.int32])
def test_integers_round_once(name, source):
    info, dtype = np.iinfo(source), FLOAT_DTYPES[name]
    precision = ml_dtypes.finfo(dtype).nmant + 1
    ties = [(1 << top) + (1 << top - precision) + step for top in range(precision, 64) for step in (-1, 0, 1)]
    values = [x for x in [info.max, info.min, *ties, *(-x for x in ties)] if x and info.min <= x <= info.max]
    assert_same_values(convert(np.array(values, source), dtype), [round_exactly(x, dtype) for x in values])


@pytest.mark.parametrize("width", [1, 4, 8, 32, 53, 54, 64])
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floats_become_integers_and_saturate(width, signed, dtype):
    low, high = (-(2 ** (width - 1)), 2 ** (width - 1) - 1) if signed else (0, 2**width - 1)
    with np.errstate(over="ignore"):
        edges = np.array([low, low - 1, low - 0.5, high, high + 1, high + 0.5], np.float64).astype(dtype)
    values = np.concatenate([awkward(dtype, 60), edges])
    whole = [math.trunc(x) if math.isfinite(x) else x for x in floats(values)]
    assert conversions.to_integer(values, width, signed).tolist() == [
        0 if x != x else min(max(x, low), high) % 2**width for x in whole
    ]
    assert conversions.outside_integers(values, width, signed).tolist() == [not low <= x <= high for x in whole]


def test_stochastic_rounding_goes_up_as_often_as_the_fraction_says():
    seeds = np.arange(1024, dtype=np.uint32) << 22
    results = convert(np.full(1024, -(1 + 3 / 64), np.float32), FLOAT_DTYPES["f8E4M3FN"], seeds)
    assert floats(results) == [-1.0] * 640 + [-1.125] * 384
