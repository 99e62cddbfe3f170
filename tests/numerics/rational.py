"""A slow, obvious model of rounding, in exact rationals. What it knows of a format comes from ml_dtypes."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

from simgpu.numerics.dtypes import FLOAT_DTYPES

SIGNED_FORMATS = [name for name in FLOAT_DTYPES if name != "f8E8M0FNU"]
MODES = ["nearest_even", "downward", "upward", "toward_zero", "nearest_away"]


def bits(values):
    return values.view(f"u{values.itemsize}")


def floats(values):
    with np.errstate(all="ignore"):
        return values.astype(np.float64).ravel().tolist()


def round_exactly(exact, dtype, mode="nearest_even"):
    """A nonzero rational, rounded, as a Python float. Overflow gives an infinity, whether the format has one or not."""
    info = ml_dtypes.finfo(dtype)
    size, sign = abs(Fraction(exact)), 1.0 if exact > 0 else -1.0
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    spacing = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    inward = mode in ("toward_zero", "downward" if sign > 0 else "upward")
    if mode == "nearest_even":
        units = round(size / spacing)
    elif mode == "nearest_away":
        units = math.floor(size / spacing + Fraction(1, 2))
    else:
        units = math.floor(size / spacing) if inward else math.ceil(size / spacing)
    if units * spacing > Fraction(float(info.max)):
        return sign * (float(info.max) if inward else math.inf)
    return sign * float(units * spacing)


def assert_same_values(got, expected):
    """Signs of zero count, and all NaNs are alike. An infinity means whatever ml_dtypes casts it to."""
    with np.errstate(all="ignore"):
        wanted = np.array(expected, np.float64).astype(got.dtype).reshape(got.shape)
        wrong = (bits(got) != bits(wanted)) & ~(np.isnan(got) & np.isnan(wanted))
    assert not wrong.any(), f"at {np.argwhere(wrong)[:3].tolist()}: {got[wrong][:3]} for {wanted[wrong][:3]}"


def awkward(dtype, count, seed=0):
    """Random codes, many at the ends of the exponent's range or near 1, and many with long runs of equal bits."""
    info, random = ml_dtypes.finfo(dtype), np.random.default_rng(seed)
    top, ones = (1 << info.nexp) - 1, (1 << info.nmant) - 1
    codes = []
    for _ in range(count):
        exponent = random.choice([0, 1, top - 1, top, top // 2, top // 2, top // 2 + 1, random.integers(top + 1)])
        noise, run = int(random.integers(ones + 1)), int(random.integers(info.nmant + 1))
        fraction = [0, noise, noise, noise >> run << run, ones >> run, 1 << run & ones][random.integers(6)]
        codes.append((int(random.integers(2)) << info.nexp | int(exponent)) << info.nmant | fraction)
    return np.array(codes, f"u{np.dtype(dtype).itemsize}").view(dtype)
