"""`simgpu.mma` as users call it."""

import os
import subprocess
import sys

import numpy as np
import pytest

import simgpu
from simgpu.machine.matrix import find_instruction
from simgpu.machine.targets import find_target
from simgpu.numerics.matrix.registers import RegisterProduct
from tests.matrix.cases import bits, ordinary
from tests.support import ROOT

F16 = "v_mfma_f32_16x16x16_f16"


def operands(m=16, n=16, k=16, types=("f16", "f16", "f32")):
    rng = np.random.default_rng(0)
    return [ordinary(rng, type, shape) for type, shape in zip(types, [(m, k), (k, n), (m, n)])]


def mma(*arrays, name=F16, target="gfx942", **options):
    return simgpu.mma(name, *arrays, target=target, **options)


@pytest.mark.parametrize("name", ["rocdl.mfma.f32.16x16x16f16", "MFMA_F32_16x16x16_F16", "v_mfma_f32_16x16x16f16"])
def test_any_name_will_do(name):
    assert (mma(*operands(), name=name, target="MI300X") == mma(*operands())).all()


@pytest.mark.parametrize("target", ["gfx90a", "gfx942"])
def test_a_long_k_is_a_chain_of_instructions(target):
    a, b, c = operands(k=64)
    whole = mma(a, b, c, target=target)
    for k in range(0, 64, 16):
        c = mma(a[:, k : k + 16], b[k : k + 16], c, target=target)
    np.testing.assert_array_equal(bits(whole), bits(c))


def test_gfx90a_clears_a_negative_zero_between_chained_instructions():
    """The first instruction flushes a tiny negative sum to -0. Only a second one, which sees +0, can end on +0."""
    a, b = np.full((1, 16), -(2.0**-100), "bfloat16"), np.full((16, 1), 2.0**-100, "bfloat16")
    a[0, 0], b[0, 0], c = -1.5 * 2.0**-126, 1, np.float32([[2.0**-126]])
    once, twice = (mma(a[:, :k], b[:k], c, name="v_mfma_f32_16x16x8bf16", target="gfx90a") for k in (8, 16))
    assert (bits(once).item(), bits(twice).item()) == (0x80000000, 0)


def test_each_output_is_alone_whatever_the_tiles_and_threads():
    a, b, c = operands(203, 150, 320)
    a[5, 7], b[9, 100], c[100, 3] = np.nan, np.inf, -np.inf
    d = mma(a, b, c, threads=2)
    np.testing.assert_array_equal(bits(d), bits(mma(a, b, c, threads=1)))
    for rows in (slice(0, 7), slice(99, 203, 17)):
        alone = mma(a[rows, None, None, :], b.T[:, :, None], c[rows, :, None, None])
        np.testing.assert_array_equal(bits(d[rows]), bits(alone[..., 0, 0]))


def test_inputs_come_as_users_hold_them():
    a, b, c = operands()
    d = mma(a, b, c)
    assert (mma(bits(a), np.asfortranarray(b).astype(">f2"), bits(c)) == d).all()
    assert (mma(a, b) == mma(a, b, np.zeros_like(c))).all()
    assert mma(a[None][:0], b, c).shape == (0, 16, 16)


def test_registers_are_read_in_place_whatever_their_strides():
    product, rng = RegisterProduct(find_instruction(F16, find_target("gfx942")), 64), np.random.default_rng(0)
    a = ordinary(rng, "f16", (3, 1, 64, 8))[..., ::-2]
    b, c = ordinary(rng, "f16", (1, 2, 64, 12))[..., 4:8], ordinary(rng, "f32", (1, 1, 1, 4))
    whole = [np.broadcast_to(each, (3, 2, 64, 4)).copy() for each in (a, b, c)]
    np.testing.assert_array_equal(product(a, b, c), product(*whole))


def test_a_host_with_no_vector_extensions_gives_the_same_bits():
    script = (
        "from tests.matrix.test_mma import *; "
        "print(mma(*operands()).tobytes().hex(), mma(*operands(types=['f32'] * 3), name=F32).tobytes().hex())"
    ).replace("F32", "'v_mfma_f32_16x16x4_f32'")
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    done = subprocess.run([sys.executable, "-c", script], env=environment, cwd=ROOT, capture_output=True, text=True)
    here = mma(*operands()), mma(*operands(types=["f32"] * 3), name="v_mfma_f32_16x16x4_f32")
    assert done.stdout.split() == [each.tobytes().hex() for each in here], done.stderr


FP8 = {"name": "v_mfma_f32_16x16x32_fp8_fp8"}
SCALED = {"name": "v_mfma_scale_f32_16x16x128_f8f6f4", "target": "gfx950"}


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        (operands(k=24), {}, "24 columns, but .* needs a multiple of 16"),
        (operands(types=["f32"] * 3), {}, "a is float32, but .* takes float16"),
        ([*operands()[:2], operands(m=8)[2]], {}, r"c has the shape \(8, 16\), but must end in \(16, 16\)"),
        ([operands()[0][0], *operands()[1:]], {}, "a must be a matrix"),
        ([np.stack([each] * count) for each, count in zip(operands(), (2, 3, 1))], {}, "do not broadcast"),
        (operands(k=32, types=["f8E4M3FN", "f8E4M3FN", "f32"]), FP8, "gfx950, gfx1200 and gfx1201 do"),
        (operands(k=128, types=["f4E2M1FN", "f8E5M2", "f32"]), SCALED, "both a_scale and b_scale"),
        (operands(types=["i8", "i8", "i32"]), {"name": "v_wmma_i32_16x16x16_iu4", "target": "gfx1100"}, "fit 4 bits"),
        (operands(), {"clamp": True}, "has no clamp"),
        (operands(), {"target": "gfx1100"}, "gfx1100 does not have .*gfx942 and gfx950 do"),
        (operands(), {"name": "v_mfma_f32_16x16x16_f61"}, f"did you mean {F16}"),
        (operands(), {"name": "v_smfmac_f32_16x16x32_f16"}, "an index for each"),
    ],
)
def test_mistakes_are_named(arrays, options, message):
    with pytest.raises(simgpu.InputError, match=message):
        mma(*arrays, **options)
