"""Sparse MFMAs against dense NumPy products. The layouts are written out from AMD's own descriptions."""

import numpy as np
import pytest

import simgpu
from tests.matrix.kernels import function, launch, vector

LANES = np.arange(64)[:, None]
DTYPES = {"f16": np.float16, "i8": np.int8, "f32": np.float32, "i32": np.int32}


def b_rows(m, k, element):
    """[lane, slot] = k. Four registers hold a run; gfx950's next four, one that is K/2 further on."""
    run = 8 if element == "f16" else 16
    first = LANES // m * run + np.arange(run)
    return first if k * m == 64 * run else np.hstack([first, first + k // 2])


@pytest.mark.parametrize(
    ("target", "m", "k", "element", "index_set"),
    [
        ("gfx942", 16, 32, "f16", 3),
        ("gfx942", 32, 16, "f16", 0),
        ("gfx942", 16, 64, "i8", 1),
        ("gfx950", 16, 64, "f16", 1),
        ("gfx950", 32, 32, "f16", 0),
        ("gfx950", 32, 64, "i8", 0),
    ],
)
def test_it_multiplies_by_the_matrix_that_the_indices_spread_out(target, m, k, element, index_set):
    rng, total, count = np.random.default_rng(k), "f32" if element == "f16" else "i32", m * k // 128
    kept, b, c = (rng.integers(-4, 5, shape) for shape in ((m, k // 2), (k, m), (m, m)))
    places = np.sort(rng.random((m, k // 4, 4)).argsort(-1)[..., :2]).reshape(m, -1)
    a = np.zeros((m, k), int)
    np.put_along_axis(a, np.arange(k // 2) // 2 * 4 + places, kept, axis=1)

    own, slots = (LANES % m, LANES // m * count + np.arange(count)), np.arange(m * m // 64)
    words = (places[own] << 2 * (np.arange(count) + count * index_set)).sum(1, keepdims=True).astype(np.uint32)
    held = slots // 4 * 8 + LANES // m * 4 + slots % 4, LANES % m
    types = [vector(count, element), vector(2 * count, element), vector(len(slots), total), "i32"]
    operation = f'%d = "rocdl.smfmac.{total}.{m}x{m}x{k}.{element}"(%0, %1, %2, %3) {{cbsz = 0, abid = {index_set}}}'
    text = function(types, types[2], f"{operation} : ({', '.join(types)}) -> {types[2]}")
    inputs = [each.astype(DTYPES[element]) for each in (kept[own], b[b_rows(m, k, element), LANES % m])]
    run, d = launch(text, target, 64, *inputs, c[held].astype(DTYPES[total]), words)
    np.testing.assert_array_equal(d, (a @ b + c)[held])
    assert [each.level for each in run.fidelity] == ["assumed"]


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("smfmac.f32.16x16x64.f16", "gfx942", "gfx942 does not have .*gfx950"),
        ("swmmac.f32.16x16x32.f16", "gfx1201", "sparse WMMA"),
    ],
)
def test_what_is_not_there_is_refused(name, target, message):
    text = function(["f16"], "f16", f'%d = "rocdl.{name}"(%0, %0, %0, %0) : (f16, f16, f16, f16) -> f16')
    with pytest.raises(simgpu.InputError, match=message):
        launch(text, target, 64, np.zeros((64, 1), np.float16))
