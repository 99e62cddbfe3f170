"""The options of convert-arith-to-amdgpu change exactly the bits that they should."""

import ml_dtypes
import numpy as np
import pytest

import simgpu
from simgpu.ir.mlir import print_mlir, read_mlir
from simgpu.lowering.passes import parse_pipeline
from tests.lowering import sources
from tests.support import iree

FP8 = [
    ("gfx942", "f8E4M3FNUZ", ml_dtypes.float8_e4m3fnuz),
    ("gfx942", "f8E5M2FNUZ", ml_dtypes.float8_e5m2fnuz),
    ("gfx950", "f8E4M3FN", ml_dtypes.float8_e4m3fn),
    ("gfx1201", "f8E5M2", ml_dtypes.float8_e5m2),
]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def around(dtype):
    """Every value of a format, the ties between them and their neighbours, and what lies beyond; an odd number."""
    grid = np.arange(2 ** (8 * np.dtype(dtype).itemsize)).astype(f"u{np.dtype(dtype).itemsize}").view(dtype)
    grid = np.unique(grid.astype(np.float32)[np.isfinite(grid.astype(np.float32))])
    ties = np.concatenate([(grid[1:] + grid[:-1]) / 2, grid[-1:] + (grid[-1] - grid[-2]) / 2])
    beyond = np.array([1e-45, 1e-30, 2 * grid[-1], 3e38, np.inf, np.nan], np.float32)
    values = np.concatenate([grid, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), beyond])
    return np.concatenate([values, -values, [np.float32(1)]])


def narrowed(values, name, dtype, target, **options):
    out = np.empty(values.shape, dtype)
    simgpu.compile(sources.truncation(values.shape, name), target=target, **options).launch(values, out)
    return out


def assert_same(got, expected):
    nan = np.isnan(expected.astype(np.float32))
    bits = f"u{got.itemsize}"
    np.testing.assert_array_equal(np.isnan(got.astype(np.float32)), nan)
    np.testing.assert_array_equal(got.view(bits)[~nan], expected.view(bits)[~nan])


def test_round_to_zero_steps_back_from_whatever_was_rounded_away():
    values = around(np.float16)
    values = values[(np.arange(len(values)) % 101 == 0) | ~(np.abs(values) < 65400) | (np.abs(values) < 2**-20)]
    nearest = narrowed(values, "f16", np.float16, "gfx942")
    to_zero = narrowed(values, "f16", np.float16, "gfx942", allow_packed_f16_round_to_zero=True)
    assert_same(nearest, values.astype(np.float16))
    away = np.abs(nearest.astype(np.float32)) > np.abs(values)
    assert_same(to_zero, (nearest.view(np.uint16) - away).view(np.float16))
    for value, before, after in [(3e38, np.inf, 65504), (-65520, -np.inf, -65504), (1.5 * 2**-24, 2**-23, 2**-24)]:
        at = np.flatnonzero(values == np.float32(value))[0]
        assert (nearest[at], to_zero[at]) == (before, after)


@pytest.mark.parametrize(("target", "name", "dtype"), [*FP8, ("gfx1100", *FP8[2][1:])])
def test_saturation_changes_finite_overflow_alone(target, name, dtype):
    values, largest = around(dtype), float(ml_dtypes.finfo(dtype).max)
    plain = narrowed(values, name, dtype, target)
    saturated = narrowed(values, name, dtype, target, saturate_fp8_truncf=True)
    assert_same(plain, values.astype(dtype))
    overflowed = np.isfinite(values) & ~np.isfinite(plain.astype(np.float32))
    assert overflowed.sum() >= 6
    np.testing.assert_array_equal(saturated.view(np.uint8) != plain.view(np.uint8), overflowed)
    np.testing.assert_array_equal(saturated[overflowed].astype(np.float32), np.copysign(largest, values[overflowed]))


def cast(name, shape, source, result):
    source, result = (f"vector<{shape}{element}>" if shape else element for element in (source, result))
    return f"""func.func @f(%x: {source}) -> {result} {{
      %y = arith.{name} %x : {source} to {result}
      return %y : {result}
    }}"""


def test_scalars_odd_lengths_and_several_dimensions():
    casts = [
        ("truncf", "f32", np.float32, "f8E4M3FNUZ", "cvt.pk.fp8.f32"),
        ("truncf", "f16", np.float16, "f8E5M2FNUZ", "cvt.pk.bf8.f32"),
        ("truncf", "f32", np.float32, "f16", "cvt.pkrtz"),
        ("extf", "f8E4M3FNUZ", ml_dtypes.float8_e4m3fnuz, "f16", "f32.fp8"),
        ("extf", "f8E5M2FNUZ", ml_dtypes.float8_e5m2fnuz, "f64", "f32.bf8"),
    ]
    options = "chipset=gfx942 saturate-fp8-truncf allow-packed-f16-round-to-zero"
    texts = []
    for name, source, dtype, result, intrinsic in casts:
        for shape in [(), (1,), (7,), (3, 1, 2)]:
            module = read_mlir(cast(name, "".join(f"{size}x" for size in shape), source, result))
            values = np.arange(-3, np.prod(shape) - 3).reshape(1, *shape).astype(dtype)
            for step in parse_pipeline(
                f"convert-arith-to-amdgpu{{{options}}},convert-amdgpu-to-rocdl{{chipset=gfx942}}"
            ):
                step.run(module)
                texts.append(print_mlir(module))
                (got,) = simgpu.parse(texts[-1], target="gfx942").launch(values).results
                np.testing.assert_array_equal(got.astype(np.float32), values.astype(np.float32))
            assert intrinsic in texts[-1]
    iree("iree-opt", "--split-input-file", text="// -----\n".join(texts))
