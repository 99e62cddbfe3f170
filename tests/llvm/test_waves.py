"""Intrinsics that HIP's headers and LLVM's own optimiser bring in."""

import numpy as np
import pytest

import simgpu
from tests.llvm.support import evaluate, launch

LANES = np.arange(32)
X = ((LANES * 2654435761) % 2**31).astype(np.int32)
BYTES = X.view(np.uint8).reshape(32, 4).astype(int)
ORDER = [7, 7, 0, 2, 1, 3, 6, 4]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (f"mov.dpp8.i32(i32 %x, i32 {sum(n << 3 * at for at, n in enumerate(ORDER))})", X.reshape(4, 8)[:, ORDER]),
        ("mov.dpp.i32(i32 %x, i32 177, i32 15, i32 15, i1 true)", X[LANES ^ 1]),
        ("writelane.i32(i32 9, i32 35, i32 %x)", np.where(LANES == 3, 9, X)),
        ("wave.reduce.umax.i32(i32 %x, i32 0)", np.full(32, X.max())),
        ("wave.reduce.add.i32(i32 3, i32 0)", np.full(32, 96)),
        ("fcmp.i32.f32(float %f, float 1.0e9, i32 2)", np.full(32, np.int64((X > 1e9) @ 2**LANES).astype(np.int32))),
        ("sad.u8(i32 %x, i32 2314, i32 5)", abs(BYTES - [10, 9, 0, 0]).sum(1) + 5),
        ("msad.u8(i32 %x, i32 2314, i32 5)", abs(BYTES[:, :2] - [10, 9]).sum(1) + 5),
    ],
)
def test_against_numpy(call, expected):
    body = f"%f = sitofp i32 %x to float\n%r = call i32 @llvm.amdgcn.{call}"
    np.testing.assert_array_equal(evaluate("i32 %x", body, "i32", X, target="gfx1100"), expected.ravel())


def test_an_inverse_ballot_gives_each_lane_its_bit():
    body = "%r = call i1 @llvm.amdgcn.inverse.ballot.i32(i32 10)"
    assert np.flatnonzero(evaluate("i32 %x", body, "i1", X, target="gfx1100")).tolist() == [1, 3]


def test_an_older_float_atomic():
    total = np.zeros(1, np.float32)
    body = "%old = call float @llvm.amdgcn.global.atomic.fadd.f32.p1.f32(ptr addrspace(1) %total, float 0.5)"
    launch("ptr addrspace(1) %total", body, total, block=10)
    assert total[0] == 5


def test_a_message_is_refused_only_if_it_is_sent():
    body = """%fails = icmp eq i32 %tid, 5
        br i1 %fails, label %report, label %done
        report:
        call void @llvm.amdgcn.s.sendmsg(i32 1, i32 0)
        br label %done
        done:"""
    launch("", body, block=5)
    with pytest.raises(simgpu.InputError, match="messages are not modelled") as caught:
        launch("", body, block=6)
    assert caught.value.line == 6
