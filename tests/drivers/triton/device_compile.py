"""`torch.compile`, against eager torch. This file runs under `simgpu exec`."""

import pytest
import torch
import triton
from torch import nn

from tests.drivers.triton.device_kernels import add_one


@pytest.fixture(autouse=True)
def launches_kernels(monkeypatch):
    launches = []
    monkeypatch.setattr(triton.knobs.runtime, "launch_enter_hook", launches.append)
    yield
    assert launches


def test_a_function():
    def function(x):
        return (x * 3).relu().sum(1)

    x = torch.randint(-9, 9, (3, 20), device="cuda")
    assert torch.equal(torch.compile(function)(x), function(x))
    torch.compiler.reset()


def test_a_models_forward_and_backward_pass():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(9, 16), nn.Linear(16, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 9)).cuda()
    tokens, labels = torch.randint(9, (2, 12), device="cuda")

    def loss():
        return nn.functional.cross_entropy(model(tokens), labels)

    eager, compiled = (
        [value := f(), *torch.autograd.grad(value, model.parameters())] for f in (loss, torch.compile(loss))
    )
    torch.testing.assert_close(compiled, eager)


def test_dynamic_shapes_a_kernel_of_the_users_a_stream_and_a_mode_that_wants_graphs():
    def function(x):
        add_one[(1,)](x, out := torch.empty(4, device="cuda"), 1, BLOCK=4)
        return x.cumsum(0) + out.sum()

    compiled = torch.compile(function, dynamic=True, mode="reduce-overhead")
    for size in (5, 9, 9):
        x = torch.arange(size, device="cuda").float()
        with torch.cuda.stream(torch.cuda.Stream()):
            assert torch.equal(compiled(x), function(x))


def test_matmul_templates():
    a, b = torch.randint(-3, 3, (2, 32, 32), device="cuda").half()
    options = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON", "test_configs.max_mm_configs": 2}
    product = torch.compile(torch.mm, options=options)(a, b)
    torch.testing.assert_close(product, a @ b)  # RDNA3's WMMA is not exact even for small integers
