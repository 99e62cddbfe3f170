"""Contended atomics give the bits that they would if the lanes came one after another."""

import ml_dtypes
import numpy as np
import pytest

from tests.llvm.support import launch

LANES = 3 * 200
GLOBAL = "ptr addrspace(1)"
RANDOM = np.random.default_rng(0)
PLACES = {
    "one": np.zeros(LANES, np.int32),
    "few": RANDOM.integers(0, 7, LANES, np.int32),
    "skewed": np.minimum(RANDOM.zipf(1.5, LANES) - 1, 99).astype(np.int32),
}


def run(update, type, memory, places, operands):
    """What the lanes found. `update` gives %old from %at and %x."""
    body = f"""%wg = call i32 @llvm.amdgcn.workgroup.id.x()
        %first = mul i32 %wg, 200
        %id = add i32 %first, %tid
        %place.at = getelementptr i32, {GLOBAL} %places, i32 %id
        %place = load i32, {GLOBAL} %place.at
        %x.at = getelementptr {type}, {GLOBAL} %operands, i32 %id
        %x = load {type}, {GLOBAL} %x.at
        %at = getelementptr {type}, {GLOBAL} %memory, i32 %place
        {update}
        %old.at = getelementptr {type}, {GLOBAL} %found, i32 %id
        store {type} %old, {GLOBAL} %old.at"""
    parameters = ", ".join(f"{GLOBAL} %{name}" for name in ("memory", "places", "operands", "found"))
    launch(parameters, body, memory, places, operands, found := np.zeros_like(operands), grid=3, block=200, check=False)
    return found


def assert_in_order(update, type, memory, places, operands, combine):
    expected, found = memory.copy(), np.zeros_like(operands)
    with np.errstate(all="ignore"):
        for lane, place in enumerate(places):
            found[lane] = expected[place]
            expected[place] = combine(expected[place], operands[lane])
    assert run(update, type, memory, places, operands).tobytes() == found.tobytes()
    assert memory.tobytes() == expected.tobytes()


ON_INTEGERS = {
    "add": np.add,
    "sub": np.subtract,
    "xor": np.bitwise_xor,
    "nand": lambda old, x: ~(old & x),
    "umax": max,
    "min": lambda old, x: min(old, x, key=lambda each: each.view(np.int32)),
    "xchg": lambda old, x: x,
    "uinc_wrap": lambda old, x: 0 if old >= x else old + 1,
    "usub_sat": lambda old, x: old - min(old, x),
}


@pytest.mark.parametrize("places", PLACES.values(), ids=PLACES)
@pytest.mark.parametrize("kind", ON_INTEGERS)
def test_integers(kind, places):
    random = np.random.default_rng(1)
    for limit in (40, 2**32):
        memory, operands = (random.integers(0, limit, size, np.uint32) for size in (100, LANES))
        update = f"%old = atomicrmw {kind} {GLOBAL} %at, i32 %x monotonic"
        assert_in_order(update, "i32", memory, places, operands, ON_INTEGERS[kind])


@pytest.mark.parametrize("places", PLACES.values(), ids=PLACES)
def test_compare_and_swap(places):
    update = f"""%new = add i64 %x, 1
        %pair = cmpxchg {GLOBAL} %at, i64 %x, i64 %new monotonic monotonic
        %old = extractvalue {{i64, i1}} %pair, 0"""
    operands = np.random.default_rng(2).integers(0, 20, LANES)
    assert_in_order(update, "i64", np.zeros(100, np.int64), places, operands, lambda old, x: old + (old == x))


FLOATS = {"half": np.float16, "bfloat": ml_dtypes.bfloat16, "float": np.float32, "double": np.float64}


@pytest.mark.parametrize("places", PLACES.values(), ids=PLACES)
@pytest.mark.parametrize(("kind", "combine"), [("fadd", np.add), ("fsub", np.subtract), ("fmax", np.fmax)])
@pytest.mark.parametrize("type", [*FLOATS, "<2 x half>"])
def test_floats_are_rounded_after_every_lane(type, kind, combine, places):
    random, shape = np.random.default_rng(3), () if type in FLOATS else (2,)
    dtype = FLOATS.get(type, np.float16)
    operands = (random.normal(size=(LANES, *shape)) * 2.0 ** random.integers(-20, 6, (LANES, *shape))).astype(dtype)
    update = f"%old = atomicrmw {kind} {GLOBAL} %at, {type} %x monotonic"
    assert_in_order(update, type, np.ones((100, *shape), dtype), places, operands, combine)


def test_the_first_nan_keeps_its_payload_and_a_zero_its_sign():
    operands = np.full(LANES, -0.0, np.float32)
    operands.view(np.uint32)[[100, 101, 300]] = 0x7F800123, 0xFFC00456, 0x7FC00789
    memory = np.float32([-0.0])
    found = run(f"%old = atomicrmw fadd {GLOBAL} %at, float %x monotonic", "float", memory, PLACES["one"], operands)
    assert found.view(np.uint32).tolist() == [0x80000000] * 101 + [0x7FC00123] * (LANES - 101)
    assert memory.view(np.uint32) == 0x7FC00123
