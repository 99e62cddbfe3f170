import json

import numpy as np
import pytest

from simgpu.verify.explain import explain
from simgpu.verify.history import diff
from tests.lowering import sources
from tests.support import simgpu_command

RIGHT = np.random.default_rng(0).standard_normal((32, 32)).astype(np.float32)


def changed(where, values):
    got = RIGHT.copy()
    got[where] = values
    return got


@pytest.mark.parametrize(
    ("got", "phrases"),
    [
        (RIGHT.T.copy(), ["the right values in the wrong places: transposed"]),
        (changed(np.s_[16:], RIGHT[:16]), ["fill rows 16-31", "[16, 0] holds what belongs at [0, 0]"]),
        (changed(np.s_[:, 3::4], 7), ["fill columns 3 of every 4", "never written"]),
        (changed(np.kron(np.eye(4), np.ones((8, 8))) > 0, 0), ["whole 8x8 tiles", "they are all 0"]),
        (np.nextafter(RIGHT, np.float32(99)), ["off by +1 to +1 ULPs"]),
        (changed(np.s_[2, :3], np.nan), ["rows 2 and columns 0-2", "3 of them are, or should be, NaN"]),
    ],
)
def test_a_mismatch_explains_itself(got, phrases):
    text = "\n".join(explain(got, RIGHT, got != RIGHT, before=np.full_like(RIGHT, 7)))
    assert all(phrase in text for phrase in phrases), text


def test_a_diff_leaves_out_renumbering():
    before = "\n".join(f"%{at} = op{at} %{at - 1}" for at in range(9))
    after = "\n".join(["%0 = new", *(f"%{at + 1} = op{at} %{at}" for at in range(1, 9))])
    assert [line for line in diff(before, after, "a", "b").splitlines()[2:] if line[0] == "+"] == ["+%0 = new"]


KERNEL = """func.func @f(%x: memref<64xf32>, %y: memref<64xf32>) {{
  %id = gpu.thread_id x
  %v = memref.load %x[%id] : memref<64xf32>
  %r = {}
  memref.store %r, %y[%id] : memref<64xf32>
  return
}}"""
X = RIGHT.ravel()[:64]
EXP = np.exp(X.astype(np.float64)).astype(np.float32)
DOUBLE, EXPONENTIAL = "arith.addf %v, %v : f32", "math.exp %v : f32"
SUM = "gpu.subgroup_reduce add %v : (f32) -> f32"


@pytest.mark.parametrize(
    ("operation", "from_gpu", "status", "origin", "rounding"),
    [
        (DOUBLE, X + X, 0, "bit for bit", True),
        (DOUBLE, np.nextafter(X + X, 0), 1, "cannot come from this IR", True),
        (DOUBLE, X + X[::-1], 1, "cannot come from this IR", False),
        (DOUBLE, (X + X).astype(np.float64) * 1.01, 1, None, False),
        (EXPONENTIAL, np.nextafter(EXP, 0), 0, "allowed", True),
        (EXPONENTIAL, EXP * np.float32(1.0001), 1, "cannot come from this IR", False),
        (SUM, np.full(64, np.cumsum(np.sort(X))[-1]), 0, "allowed", True),
        (SUM, np.full(64, X[1:].sum()), 1, "cannot come from this IR", False),
    ],
)
def test_my_pass_or_the_backend(tmp_path, operation, from_gpu, status, origin, rounding):
    (tmp_path / "kernel.mlir").write_text(KERNEL.format(operation))
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "gpu.npy", from_gpu)
    launch = "--target=gfx942", "--block=64", f"--arg={tmp_path}/x.npy", "--arg=zeros", f"--expect=1={tmp_path}/gpu.npy"
    outcome = simgpu_command("run", tmp_path / "kernel.mlir", *launch, "--json")
    backend = json.loads(outcome.out)["backend"]
    assert (outcome.status, backend["origin"], backend["rounding_accounts"]) == (status, origin, rounding)


LONG_SUM = sources.reduction("mk->m", (4, 600), element="f16")
TERMS = np.random.default_rng(0).standard_normal((4, 600)).astype(np.float16)
SUMS = TERMS.sum(1, np.float32).astype(np.float16)
STALLING = np.pad(np.ones((4, 599), np.float16), ((0, 0), (1, 0)), constant_values=2048)  # 2048 + 1 is 2048 in f16


@pytest.mark.parametrize(
    ("terms", "from_gpu", "status"),
    [
        (TERMS, SUMS, 0),
        (TERMS, 0 * SUMS, 1),
        (TERMS, -SUMS, 1),
        (TERMS, SUMS * np.float16(1.25), 1),
        (STALLING, np.full(4, 2648, np.float16), 0),
    ],
    ids=["a tree of sums", "zeros", "negated", "a quarter more", "a tree does not stall"],
)
def test_a_long_narrow_sum_does_not_allow_anything(tmp_path, terms, from_gpu, status):
    (tmp_path / "sum.mlir").write_text(LONG_SUM)
    np.save(tmp_path / "x.npy", terms)
    np.save(tmp_path / "gpu.npy", from_gpu)
    launch = "--target=gfx942", f"--arg={tmp_path}/x.npy", "--arg=zeros", f"--expect=1={tmp_path}/gpu.npy"
    assert simgpu_command("run", tmp_path / "sum.mlir", *launch).status == status
