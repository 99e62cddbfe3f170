"""The transcendental instructions, against the true functions and against published captures from hardware."""

import gzip
import json
from functools import cache

import numba
import numpy as np
import pytest

from simgpu.numerics.transcendentals import evaluate
from simgpu.program.arithmetic import function_of
from simgpu.program.floats import FloatMode, Flushing, Nans
from simgpu.program.opcodes import Opcode
from simgpu.program.ssa import Value
from simgpu.program.types import F16
from tests.support import SHARED

WITNESSES = SHARED / "conformance/machine-code"
TRUE = {
    "rcp": np.reciprocal,
    "rsq": lambda x: 1 / np.sqrt(x),
    "sqrt": np.sqrt,
    "exp2": np.exp2,
    "log": np.log2,
    "sin": lambda x: np.sin(2 * np.pi * x),
    "cos": lambda x: np.cos(2 * np.pi * x),
}
RANDOM = np.random.default_rng(0)
NORMALS = RANDOM.integers(2 << 23, 252 << 23, 50_000, np.uint32).view(np.float32)
NEAR_ONE = (0x3F800000 + RANDOM.integers(-(1 << 19), 1 << 19, 50_000)).astype(np.uint32).view(np.float32)


def bits(instruction, codes, size=4):
    return evaluate(instruction, np.asarray(codes, f"u{size}").view(f"f{size}")).view(f"u{size}")


@pytest.mark.parametrize("instruction", ["rcp", "rsq", "sqrt", "exp2", "log"])
def test_f32_is_within_an_ulp_but_not_always_the_nearest(instruction):
    x = np.concatenate([NEAR_ONE, RANDOM.uniform(-126, 127, 50_000).astype("f") if instruction == "exp2" else NORMALS])
    got, true = evaluate(instruction, x), TRUE[instruction](x.astype(float))
    assert 0.6 < (np.abs(got - true) / np.spacing(np.abs(got))).max() < 1.01


@pytest.mark.parametrize("instruction", ["sin", "cos"])
def test_sines_are_close(instruction):
    x = (RANDOM.uniform(-1, 1, 100_000) * 2.0 ** RANDOM.integers(-20, 12, 100_000)).astype("f")
    assert np.abs(evaluate(instruction, x) - TRUE[instruction](x.astype(float))).max() < 2**-22


@pytest.mark.parametrize("instruction", ["rcp", "rsq", "sqrt"])
def test_f64_has_only_the_precision_of_f32(instruction):
    x = RANDOM.uniform(1, 4, 50_000) * 4.0 ** RANDOM.integers(-500, 500, 50_000)
    assert 2**-27 < np.abs(evaluate(instruction, x) / TRUE[instruction](x) - 1).max() < 2**-23


@pytest.mark.parametrize(
    ("instruction", "given", "expected"),
    [
        ("rcp", [0x3FC00000, 0x80000001, 0x7F000000, 0xFF800000], [0x3F2AAAAA, 0xFF800000, 0, 0x80000000]),
        ("rsq", [0x40800000, 0x80000000, 0xBF800000, 0x7F800001], [0x3F000000, 0xFF800000, 0xFFC00000, 0x7FC00001]),
        ("sqrt", [0x40800000, 0x80000001, 0xFF800000], [0x40000000, 0x80000000, 0xFFC00000]),
        ("exp2", [0x40400000, 0x43000000, 0xC2FE0000, 0xFF800000], [0x41000000, 0x7F800000, 0, 0]),
        ("log", [0x3F800000, 0x3E800000, 0x80000001, 0xBF800000], [0, 0xC0000000, 0xFF800000, 0xFFC00000]),
        ("sin", [0x3E800000, 0xBF000000, 1, 0x7F800000], [0x3F800000, 0, 6, 0xFFC00000]),
        ("cos", [0x3F000000, 0x3E800000, 0x7F000000], [0xBF800000, 0, 0x3F800000]),
    ],
)
def test_edges(instruction, given, expected):
    assert bits(instruction, given).tolist() == expected


@cache
def captures():
    return json.loads(gzip.decompress((WITNESSES / "transcendental-captures.json.gz").read_bytes()))


def parts_of(mnemonic):
    _, name, type = mnemonic.split("_")
    return name.replace("exp", "exp2"), int(type[1:]) // 8


@pytest.mark.conformance
def test_captured_and_modelled_rows():
    captured = {name: [[int(x, 16) for x in row] for row in rows] for name, rows in captures()["rows"].items()}
    del captured["v_fract_f32"], captured["v_frexp_mant_f32"]
    assert sum(map(len, captured.values())) == 415
    with np.load(WITNESSES / "transcendental-model.npz") as modelled:
        for mnemonic, rows in (*captured.items(), *modelled.items()):
            (instruction, size), (given, expected) = parts_of(mnemonic), np.array(rows, np.uint64).T
            np.testing.assert_array_equal(bits(instruction, given, size), expected, mnemonic)


@numba.njit
def fnv(codes):
    digest = np.uint64(14695981039346656037)
    for code in codes:
        digest = (digest ^ np.uint64(code)) * np.uint64(1099511628211)
    return digest


def results_of(digest):
    (instruction, size), inputs = parts_of(digest["op"]), digest["inputs"]
    index = np.arange(digest["count"], dtype=np.uint32)
    if size == 2:
        flushing = Flushing(results=not digest["denorm_mode"] & 2, operands=not digest["denorm_mode"] & 1)
        mode = FloatMode(flushing=flushing, saturating=digest["fp16_ovfl"], nans=Nans(not digest["quiet_snan"]))
        compute = function_of(Opcode.TRANSCENDENTAL, [Value(0, F16)], F16, instruction, mode)
        return compute(index.astype(np.uint16).view(np.float16)).view(np.uint16).astype(np.uint32)
    if inputs.startswith("bits"):
        return bits(instruction, index + int(inputs.split()[1], 16))
    return evaluate(instruction, index.astype("f") * np.float32(-(2**-24) if "-(" in inputs else 2**-24)).view("u4")


@pytest.mark.conformance
def test_hashes_of_exhaustive_captures():
    digests = captures()["digests"]
    assert len(digests) == 38
    assert [each for each in digests if f"{fnv(results_of(each)):016x}" != each["digest"]] == []
