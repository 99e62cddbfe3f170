"""Sparse MFMAs and WMMAs against dense NumPy products. The layouts are written out from AMD's own descriptions."""

import numpy as np
import pytest

import simgpu
from simgpu.machine.matrix import all_instructions_of, find_instruction
from simgpu.machine.targets import find_target
from simgpu.numerics.matrix.plans import dtype_of
from tests.matrix.kernels import function, launch, to_registers, vector

LANES = np.arange(64)[:, None]
DTYPES = {"f16": np.float16, "i8": np.int8, "f32": np.float32, "i32": np.int32}


def spread_out(rng, kept):
    """Random indices, and the whole A that they make of what is kept."""
    m, count = kept.shape
    places = np.sort(rng.random((m, count // 2, 4)).argsort(-1)[..., :2]).reshape(m, -1)
    a = np.zeros((m, 2 * count), kept.dtype)
    np.put_along_axis(a, np.arange(count) // 2 * 4 + places, kept, axis=1)
    return places, a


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
    places, a = spread_out(rng, kept)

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
        ("swmmac.f32.16x16x32.f16", "gfx1100", "gfx1100 does not have .*gfx1201"),
        ("swmmac.f32.16x16x32.f16", "gfx1201", "A of v_swmmac_f32_16x16x32_f16 is vector<4xf16>, not f16"),
    ],
)
def test_what_is_not_there_is_refused(name, target, message):
    text = function(["f16"], "f16", f'%d = "rocdl.{name}"(%0, %0, %0, %0) : (f16, f16, f16, f16) -> f16')
    with pytest.raises(simgpu.InputError, match=message):
        launch(text, target, 64, np.zeros((64, 1), np.float16))


@pytest.mark.parametrize("target", ["gfx950", "gfx1201"])
def test_mma_takes_what_is_kept_and_its_places(target):
    rng = np.random.default_rng(0)
    for each in filter(lambda each: each.sparse, all_instructions_of(find_target(target))):
        kept, b, c = (rng.integers(-2, 3, shape) for shape in ((5, each.k), (2 * each.k, 3), (5, 3)))
        places, a = spread_out(rng, kept)
        types = [np.dtype(DTYPES.get(name.replace("i4", "i8")) or dtype_of(name)) for name in (each.a, each.b, each.c)]
        operands = (array.astype(type) for array, type in zip((kept, b, c), types))
        assert (simgpu.mma(each.mnemonic, *operands, index=places, target=target) == a @ b + c).all(), each


def test_mma_refuses_a_place_past_the_four():
    a, b = np.zeros((16, 16), np.float16), np.zeros((32, 16), np.float16)
    with pytest.raises(simgpu.InputError, match="from 0 to 3"):
        simgpu.mma("v_smfmac_f32_16x16x32_f16", a, b, index=np.full((16, 16), 4), target="gfx942")


@pytest.mark.parametrize("wave", [32, 64])
@pytest.mark.parametrize(
    "operation",
    [
        "amdgpu.sparse_wmma 16x16x32 %0 * %1 + %2 sparse(%3 : i32) {{unsignedB}} : {}, {}, {}",
        "rocdl.swmmac.i32.16x16x32.iu8 %0, %1, %2, %3 {{signA = true}} : ({0}, {1}, {2}, i32) -> {2}",
    ],
)
def test_sparse_wmma_obeys_its_signs_and_can_be_traced(operation, wave, tmp_path):
    rng, each = np.random.default_rng(1), find_instruction("v_swmmac_i32_16x16x32_iu8", find_target("gfx1201"))
    kept, b, c = rng.integers(-128, 128, (16, 16)), rng.integers(256, size=(32, 16)), rng.integers(99, size=(16, 16))
    places, a = spread_out(rng, kept)
    arrays = kept.astype(np.int8), b.astype(np.uint8), c.astype(np.int32), places.astype(np.uint32)
    *held, index = (to_registers(each, name, wave, array[None, None]) for name, array in zip(each.operands, arrays))
    words = (index << 2 * np.arange(index.shape[1])).sum(1, keepdims=True).astype(np.uint32)
    types = [vector(registers.shape[1], element) for registers, element in zip(held, ("i8", "i8", "i32"))]
    text = function([*types, "i32"], types[2], "%d = " + operation.format(*types))
    _, d = launch(text, "gfx1201", wave, *held, words, trace=tmp_path / "sparse.trace")
    wanted = to_registers(each, "D", wave, (a @ b + c).astype(np.int32)[None, None])
    np.testing.assert_array_equal(d.view(np.uint32), wanted)


def test_lanes_that_hold_nothing_of_a_need_not_agree():
    types = ["i32", "i32", "vector<4xi32>", "i32"]
    operation = f"%d = rocdl.swmmac.i32.16x16x32.iu4 %0, %1, %2, %3 : ({', '.join(types)}) -> {types[2]}"
    a = np.where(LANES < 32, 0x11111111, LANES).astype(np.int32)
    b, index = (np.full((64, 1), word, np.int32) for word in (0x22222222, 0x4444))
    _, d = launch(function(types, types[2], operation), "gfx1201", 64, a, b, np.zeros((64, 4), np.int32), index)
    assert (d == 32).all()
